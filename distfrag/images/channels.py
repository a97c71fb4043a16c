"""The views of a picture that fragments are cut from.

NCC compares one plane of numbers, and ignores their offset and gain. To compare a vector at each
place instead (a gradient, a colour), a channel lays its components out as a *mosaic* over each
2 x 2 block. Shifts are even, so like components always meet.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

GREY, FINE, GRADIENT, EDGES, COLOUR = CHANNELS = ("grey", "fine", "gradient", "edges", "colour")

#: A large picture is first reduced by a whole factor, to at least so many times the size wanted.
_REDUCING_GAP = 3
#: Added to R + G + B, so that the hue of near-black pixels counts for little.
_DARK = 30
#: The saturation that lies on the colour sphere's equator, and the sphere's radius in levels.
_EQUATOR, _RADIUS = 0.3, 40
#: A block has colour if it is this many levels from grey, and an image if this share of it has.
_VISIBLE_TINT, _VISIBLE_SHARE = 2, 0.002


def resized(picture: Image.Image, height: int, width: int) -> NDArray[Any]:
    """Resize a picture, in its own mode."""
    return np.asarray(
        picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=_REDUCING_GAP)
    )


class Shrunk(NamedTuple):
    """What the channels need of a picture."""

    grey: NDArray[Any]  # (y, x)
    rgb: NDArray[np.uint8] | None  # (y / 2, x / 2, 3), if it has colour and that is wanted


def shrink(picture: Image.Image, names: Sequence[str], height: int, width: int) -> Shrunk:
    """Resize an `L` or `RGB` picture for the named channels."""
    grey = picture if picture.mode == "L" else picture.convert("L")
    if tuple(names) == (GREY,):
        return Shrunk(resized(grey, height, width), None)
    half = -(-height // 2), -(-width // 2)
    rgb = resized(picture, *half) if COLOUR in names and picture.mode == "RGB" else None
    # In floats, because the logarithm finds detail in shadows that rounding would lose.
    if grey.height >= 2 * _REDUCING_GAP * height or grey.width >= 2 * _REDUCING_GAP * width:
        return Shrunk(resized(grey.convert("F"), height, width), rgb)
    from distfrag.images.lanczos import resize  # numba is slow to import

    return Shrunk(resize(np.asarray(grey), height, width), rgb)


def channels(pictures: Sequence[Shrunk], names: Sequence[str]) -> NDArray[np.uint8]:
    """Compute the channels of working images.

    Parameters
    ----------
    pictures
        From `shrink`, for the same names.
    names
        `CHANNELS`, those without colour, or grey alone.

    Returns
    -------
    ndarray of shape (image, channel, y, x)
    """
    grey = np.stack([picture.grey for picture in pictures])
    if tuple(names) == (GREY,):
        return grey[:, np.newaxis]
    from distfrag.images.lighting import lighting_free  # numba is slow to import

    count, height, width = grey.shape
    out = np.empty((count, len(names), height, width), np.uint8)
    out[:, 0] = np.rint(grey.clip(0, 255, out=grey))
    lighting_free(np.log1p(grey, out=grey), out)
    if COLOUR in names:
        tinted = [index for index, picture in enumerate(pictures) if picture.rgb is not None]
        out[:, -1] = _colour(np.zeros((1, -(-height // 2), -(-width // 2), 3)))[:, :height, :width]
        if tinted:
            out[tinted, -1] = _colour([pictures[i].rgb for i in tinted])[:, :height, :width]
    return out


def mirrored(pixels: NDArray[np.uint8], names: Sequence[str]) -> NDArray[np.uint8]:
    """Give the channels `(..., channel, y, x)` that the mirror image would have."""
    even = pixels.shape[-1] // 2 * 2
    flipped = pixels.copy()
    flipped[..., :even] = pixels[..., even - 1 :: -1]
    if COLOUR in names:  # the other mosaics are laid out by direction, so they flip as they are
        colour = flipped[..., names.index(COLOUR), :, :even]
        colour[...] = colour[..., np.arange(even) ^ 1]
    return flipped


def tints(colour: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Recover each block's two opponent colours from the channel, as `(..., 2, y / 2, x / 2)`."""
    rows, columns = (side // 2 for side in colour.shape[-2:])
    (a, b), (c, d) = (
        [colour[..., y::2, x::2][..., :rows, :columns].astype(np.float32) for x in (0, 1)]
        for y in (0, 1)
    )
    return np.stack([(c + d - a - b) / 4, (b + d - a - c) / 4], axis=-3, dtype=np.float32)


def has_colour(colour: NDArray[np.uint8]) -> bool:
    """Say whether one image's colour channel shows anything but grey."""
    return bool(np.mean(np.abs(tints(colour)).max(axis=0) >= _VISIBLE_TINT) >= _VISIBLE_SHARE)


def _colour(rgb: Any) -> NDArray[np.uint8]:
    """Map each block's colour to a point on a sphere, and lay that out as three patterns.

    Grey is the pole, hue the longitude and saturation the distance from the pole, so the NCC of
    two plain colours is the cosine of the angle between them.
    """
    red, green, blue = np.moveaxis(np.asarray(rgb), 3, 0).astype(np.float32, order="C")
    opponents = np.stack([red - green, (red + green - 2 * blue) / 3**0.5]) / (
        red + green + blue + _DARK
    )
    saturation = np.sqrt(opponents[0] ** 2 + opponents[1] ** 2) + 1e-9
    angle = 2 * np.arctan(saturation / _EQUATOR)
    (first, second), third = opponents * np.sin(angle) / saturation, np.cos(angle)
    mosaic = np.empty((len(red), 2 * red.shape[1], 2 * red.shape[2]), np.uint8)
    for (y, down), (x, right) in product(enumerate((-1, 1)), repeat=2):
        corner = down * first + right * second + down * right * third
        mosaic[:, y::2, x::2] = np.rint(128 + _RADIUS * corner)
    return mosaic
