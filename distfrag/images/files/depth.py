"""Bring any pixels to 8 bits of grey or RGB."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.files.intensity import IntensityRange, Range, depth_range, range_for
from distfrag.images.files.limits import BAND_PIXELS
from distfrag.images.sources.entries import Box

#: From this level up, a picture would be all but invisible on white.
_WHITE = 240


@dataclass(frozen=True, eq=False)
class Samples:
    """An image's values as they are stored, in a type that Pillow may not have."""

    values: NDArray[Any]  # (y, x) or (y, x, 3)
    alpha: NDArray[Any] | None = None  # (y, x)
    negative: bool = False  # whether the lowest value is white

    @classmethod
    def of(cls, bands: NDArray[Any]) -> Self:
        """Take an array of grey or RGB, either of which may be followed by alpha."""
        bands = np.atleast_3d(bands)
        count = bands.shape[2]
        values = bands[..., :3] if count > 2 else bands[..., 0]
        return cls(values, alpha=bands[..., -1] if count % 2 == 0 else None)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return self.values.shape[1], self.values.shape[0]

    @property
    def deep(self) -> bool:
        """Whether the values need scaling."""
        return is_deep(self.values.dtype)

    def crop(self, box: Box) -> Self:
        """Give a view of a box."""
        part = np.s_[box[1] : box[3], box[0] : box[2]]
        alpha = None if self.alpha is None else self.alpha[part]
        return replace(self, values=self.values[part], alpha=alpha)

    def transpose(self, turn: Image.Transpose) -> Self:
        """Give a view that is turned as Pillow would turn it."""
        turned = _TURNS[turn]
        alpha = None if self.alpha is None else turned(self.alpha)
        return replace(self, values=turned(self.values), alpha=alpha)

    def digest(self) -> bytes:
        """Hash the content."""
        digest = hashlib.sha256(repr((self.values.shape, self.values.dtype)).encode())
        for values in (self.values, self.alpha):
            digest.update(b"" if values is None else values.tobytes())
        return digest.digest()

    def scaled(self, intensity_range: IntensityRange) -> Image.Image:
        """Convert to 8 bits, keeping any transparency."""
        levels = to_uint8(self.values, intensity_range)
        levels = ~levels if self.negative else levels
        if self.alpha is not None:
            levels = np.dstack([levels, to_uint8(self.alpha, depth_range(self.alpha))])
        return Image.fromarray(levels)


#: An upright image before it is brought to 8 bits.
type Pixels = Image.Image | Samples

_TURNS: dict[Image.Transpose, Callable[[NDArray[Any]], NDArray[Any]]] = {
    Image.Transpose.FLIP_LEFT_RIGHT: np.fliplr,
    Image.Transpose.FLIP_TOP_BOTTOM: np.flipud,
    Image.Transpose.ROTATE_90: np.rot90,
    Image.Transpose.ROTATE_180: lambda values: np.rot90(values, 2),
    Image.Transpose.ROTATE_270: lambda values: np.rot90(values, 3),
    Image.Transpose.TRANSPOSE: lambda values: values.swapaxes(0, 1),
    Image.Transpose.TRANSVERSE: lambda values: np.rot90(values, 2).swapaxes(0, 1),
}


def is_deep(dtype: np.dtype[Any]) -> bool:
    """Say whether values of a type need scaling to become grey levels."""
    return dtype not in (np.uint8, np.bool_)


def opaque(image: Image.Image) -> Image.Image:
    """Convert any of Pillow's 8-bit modes to `L` or `RGB`, as a viewer would show it."""
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        # On white, unless the picture is white too and only its outline would be lost.
        for backdrop in ("white", "black"):
            behind = Image.new("RGBA", layer.size, backdrop)
            image = Image.alpha_composite(behind, layer).convert("RGB")
            if np.asarray(image).min() < _WHITE or not np.asarray(layer)[..., 3].any():
                break
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_uint8(values: NDArray[Any], intensity_range: IntensityRange = "image") -> NDArray[np.uint8]:
    """Scale deep or floating-point pixels to grey levels. NaN becomes black.

    >>> to_uint8(np.array([0, 2048, 4095])), to_uint8(np.array([299.0, 301, 305]), (300, 305))
    (array([  0, 128, 255], dtype=uint8), array([  0,  51, 255], dtype=uint8))
    """
    if not is_deep(values.dtype):
        return values if values.dtype == np.uint8 else values * np.uint8(255)
    black_and_white = range_for(values, intensity_range)
    levels = np.empty(values.shape, np.uint8)
    rows = max(1, BAND_PIXELS * len(values) // values.size)
    for top in range(0, len(values), rows):
        levels[top : top + rows] = _scaled(values[top : top + rows], black_and_white)
    return levels


def _scaled(values: NDArray[Any], black_and_white: Range) -> NDArray[Any]:
    black, white = black_and_white
    numbers = values.astype(np.float64)
    numbers[~np.isfinite(numbers)] = black
    numbers.clip(black, white, out=numbers)
    numbers -= black
    numbers *= 255 / ((white - black) or 1)
    return np.rint(numbers, out=numbers)
