"""Working images: the small, uniform arrays that fragments are cut from and matched in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.entries import Box

#: `(turn in degrees, zoom, shift down, shift right)` of the copies that stand in for other
#: photographs of a class that has only one. Odd shifts fall between the search's steps.
_WARPS = ((4, 1.0, 1, 0), (-4, 1.0, 0, 1), (0, 1.05, -1, 0), (0, 0.95, 0, -1))
COPIES = len(_WARPS)


@dataclass(frozen=True)
class Framing:
    """How a picture becomes a working image."""

    crop: Box  # for pictures without a box of their own; empty for none
    height: int
    width: int

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Rebuild a framing from its fields as JSON holds them."""
        return replace(cls(**saved), crop=tuple(saved["crop"]))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The `(channel, y, x)` sizes of a working image."""
        return 1, self.height, self.width

    def working(self, picture: Image.Image) -> NDArray[np.uint8]:
        """Resize a cropped picture to `shape`."""
        return grey(picture, self.height, self.width)[np.newaxis]


def grey(picture: Image.Image, height: int, width: int) -> NDArray[np.uint8]:
    """Resize a picture's brightness."""
    return np.asarray(
        picture.convert("L").resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
    )


def warped_copies(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Make `COPIES` slightly turned, zoomed and shifted copies of a working image."""
    from scipy.ndimage import affine_transform

    centre = (np.array(pixels.shape[1:]) - 1) / 2
    copies = np.empty((COPIES, *pixels.shape), np.uint8)
    for copy, (degrees, zoom, *shift) in zip(copies, _WARPS, strict=True):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        matrix = np.array([[cos, -sin], [sin, cos]]) / zoom
        for channel, plane in enumerate(pixels):
            copy[channel] = affine_transform(
                plane, matrix, centre - matrix @ centre - shift, order=1, mode="nearest"
            )
    return copies
