"""The channels of a picture that fragments are cut from.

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

lazy from distfrag.images.lanczos import resize  # numba is slow to import
lazy from distfrag.images.lighting import lighting_free  # numba is slow to import

GREY, FINE, GRADIENT, EDGES, COLOUR = CHANNELS = ("grey", "fine", "gradient", "edges", "colour")
BRIGHTNESS, SIZE = "brightness", "size"
#: These channels restore what NCC ignores. They follow the others, in this order, if they count.
#: Each block holds a point on a sphere, so the NCC of two plain areas is the cosine of an angle.
QUALITIES = (COLOUR, BRIGHTNESS, SIZE)

#: A large picture is first reduced by a whole factor, to at least so many times the size wanted.
_REDUCING_GAP = 3
#: Added to R + G + B, so that the hue of near-black pixels counts for little.
_DARK = 30
#: The saturation that lies on the colour sphere's equator, and the sphere's radius in levels.
_EQUATOR, _RADIUS = 0.3, 40
#: Radians on the sphere: from black to white, for a unit of log contrast, and of log size.
_BLACK_TO_WHITE, _PER_LOG_CONTRAST, _PER_LOG_SIZE = 3, 0.6, 1.5
#: The log contrast on the equator, and the radius of the spheres of brightness and size.
_USUAL_LOG_CONTRAST, _WIDE_RADIUS = 1.8, 70
#: Pixels that are worked on in floats at a time.
_AT_ONCE = 2**16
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
    size: float = 1  # the length that the size channel shows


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

    return Shrunk(resize(np.asarray(grey), height, width), rgb)


def channels(pictures: Sequence[Shrunk], names: Sequence[str]) -> NDArray[np.uint8]:
    """Compute the channels of working images.

    Parameters
    ----------
    pictures
        From `shrink`, for the same names.
    names
        Grey alone or the first four of `CHANNELS`, and then any of `QUALITIES`.

    Returns
    -------
    ndarray of shape (image, channel, y, x)
    """
    grey = np.stack([picture.grey for picture in pictures])
    count, height, width = grey.shape
    out = np.empty((count, len(names), height, width), np.uint8)
    redraw(out, names, grey)
    if COLOUR in names:
        colour = out[:, names.index(COLOUR)]
        tinted = [index for index, picture in enumerate(pictures) if picture.rgb is not None]
        colour[...] = _colour(np.zeros((1, -(-height // 2), -(-width // 2), 3)))[:, :height, :width]
        if tinted:
            colour[tinted] = _colour([pictures[i].rgb for i in tinted])[:, :height, :width]
    if SIZE in names:
        out[:, names.index(SIZE)] = _size([picture.size for picture in pictures], height, width)
    return out


def redraw(pixels: NDArray[np.uint8], names: Sequence[str], grey: NDArray[Any]) -> None:
    """Fill the channels of working images that follow from `grey[image, y, x]`, and use that up."""
    pixels[:, 0] = np.rint(grey.clip(0, 255, out=grey))
    if FINE in names:
        lighting_free(np.log1p(grey, out=grey), pixels)
    if BRIGHTNESS in names:
        pixels[:, names.index(BRIGHTNESS)] = _brightness(pixels[:, 0])


def rechannelled(
    pixels: NDArray[np.uint8], names: Sequence[str], wanted: Sequence[str], sizes: Sequence[float]
) -> NDArray[np.uint8]:
    """Drop channels of working images, or add brightness and size, without their pictures."""
    if tuple(names[: len(wanted)]) == tuple(wanted):
        return pixels[:, : len(wanted)]
    planes = dict(zip(names, pixels.swapaxes(0, 1), strict=True))
    if BRIGHTNESS in wanted:
        batches = np.array_split(pixels[:, 0], min(len(pixels), 1 + pixels[:, 0].size // _AT_ONCE))
        planes[BRIGHTNESS] = np.concatenate([*map(_brightness, batches)])
    if SIZE in wanted:
        planes[SIZE] = _size(sizes, *pixels.shape[2:])
    return np.stack([planes[name] for name in wanted], axis=1)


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
    return _mosaic(first, second, third, _RADIUS)


def _brightness(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Take each block's grey level as a longitude, and its contrast as a latitude."""
    _, height, width = grey.shape
    even = np.pad(grey, [(0, 0), (0, height % 2), (0, width % 2)], "edge").astype(np.float32)
    dy, dx = np.gradient(even, axis=(1, 2))
    level, contrast = (
        sum(plane[:, y::2, x::2] for y, x in np.ndindex(2, 2)) / 4
        for plane in (even, np.sqrt(dy * dy + dx * dx))
    )
    longitude = _BLACK_TO_WHITE / 255 * level
    latitude = _PER_LOG_CONTRAST * (np.log1p(contrast) - _USUAL_LOG_CONTRAST)
    ring = np.cos(latitude)
    point = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
    return _mosaic(*point, _WIDE_RADIUS)[:, :height, :width]


def _size(sizes: Sequence[float], height: int, width: int) -> NDArray[np.uint8]:
    """Take each image's log size as a longitude, in all of its blocks."""
    longitude = _PER_LOG_SIZE * np.log(sizes).reshape(-1, 1, 1)
    block = _mosaic(np.cos(longitude), np.sin(longitude), 0, _WIDE_RADIUS)
    return np.tile(block, (-(-height // 2), -(-width // 2)))[:, :height, :width]


def _mosaic(first: Any, second: Any, third: Any, radius: int) -> NDArray[np.uint8]:
    """Lay out three coordinates, each `(image, row, column)`, as orthogonal patterns of a block."""
    mosaic = np.empty((len(first), 2 * first.shape[1], 2 * first.shape[2]), np.uint8)
    for (y, down), (x, right) in product(enumerate((-1, 1)), repeat=2):
        corner = down * first + right * second + down * right * third
        mosaic[:, y::2, x::2] = np.rint(128 + radius * corner)
    return mosaic
