"""Bring any pixels to 8 bits of grey or RGB, as a viewer would show them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

#: White, at the depths that cameras and scanners put into 16-bit files.
_TOPS = tuple(2**depth - 1 for depth in (8, 10, 12, 14, 16))
_FEW_LEVELS = 32
#: Interpolation and noise take floats this far outside their range; they are clipped to it.
_OVERSHOOT = 0.2
#: From this level up, a picture would be all but invisible on white.
_WHITE = 240
_BAND_PIXELS = 2**20


def eight_bit(image: Image.Image) -> Image.Image:
    """Convert any of Pillow's modes to `L` or `RGB`, as a viewer would show it."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        # On white, unless the picture is white too and only its outline would be lost.
        for backdrop in ("white", "black"):
            behind = Image.new("RGBA", layer.size, backdrop)
            image = Image.alpha_composite(behind, layer).convert("RGB")
            if np.asarray(image).min() < _WHITE or not np.asarray(layer)[..., 3].any():
                break
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_uint8(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale deep or floating-point pixels from the narrowest usual range that holds them.

    >>> to_uint8(np.array([0, 2048, 4095])), to_uint8(np.array([0.0, 0.5, 1.0]))
    (array([  0, 128, 255], dtype=uint8), array([  0, 128, 255], dtype=uint8))
    """
    if values.dtype == np.uint8:
        return values
    numbers = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high, fractional = float(numbers.min()), float(numbers.max()), values.dtype.kind in "fb"
    slack, tops = (_OVERSHOOT, (1, *_TOPS)) if fractional else (0, _TOPS)
    if low >= -slack * high:
        low, top = 0, next((top for top in tops if high <= top * (1 + slack)), high)
        # Small fractions are not levels out of 255, which would round them all away.
        high = high if top > 1 and high < _FEW_LEVELS and (numbers % 1).any() else top
    return _scaled(numbers, low, high)


def add_low_bytes(picture: Image.Image, low: Image.Image, brightest: int) -> None:
    """Rescale the high bytes of 16-bit colour, the largest of which is `brightest`, in place."""
    top = next(top for top in _TOPS if brightest <= top >> 8)
    rows = max(1, _BAND_PIXELS // picture.width)
    for y in range(0, picture.height, rows):
        box = 0, y, picture.width, min(y + rows, picture.height)
        numbers = np.asarray(picture.crop(box), np.float32) * 256 + np.asarray(low.crop(box))
        picture.paste(Image.fromarray(_scaled(numbers[..., :3], 0, top)), box)


def _scaled(numbers: NDArray[np.float32], low: float, high: float) -> NDArray[np.uint8]:
    numbers -= low
    numbers *= 255 / ((high - low) or 1)
    return np.rint(numbers, out=numbers).clip(0, 255, out=numbers).astype(np.uint8)
