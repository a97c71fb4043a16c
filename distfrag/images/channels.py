"""The views of a picture that fragments are cut from.

NCC compares one plane of numbers, and ignores their offset and gain. To compare a vector at each
place instead (a gradient, a colour), a channel lays its components out as a *mosaic* over each
2 x 2 block. Shifts are even, so like components always meet.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

GREY, FINE, GRADIENT, EDGES, COLOUR = CHANNELS = ("grey", "fine", "gradient", "edges", "colour")

Plane = NDArray[np.floating[Any]]

#: Added to a local contrast, in units of log intensity, so that noise is not stretched.
_NOISE = 0.02
#: Added to R + G + B, so that the hue of near-black pixels counts for little.
_DARK = 30
#: The saturation that lies on the colour sphere's equator, and the sphere's radius in levels.
_EQUATOR, _RADIUS = 0.3, 40
#: A block has colour if it is this many levels from grey, and an image if this share of it has.
_VISIBLE_TINT, _VISIBLE_SHARE = 2, 0.002


def resized(picture: Image.Image, height: int, width: int) -> NDArray[Any]:
    """Resize a picture, in its own mode."""
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3))


class Shrunk(NamedTuple):
    """What the channels need of a picture."""

    grey: NDArray[Any]  # (y, x)
    rgb: NDArray[np.uint8] | None  # (y / 2, x / 2, 3), if colour is wanted


def shrink(picture: Image.Image, names: Sequence[str], height: int, width: int) -> Shrunk:
    """Resize an `L` or `RGB` picture for the named channels."""
    if tuple(names) == (GREY,):
        return Shrunk(resized(picture.convert("L"), height, width), None)
    # In floats, because the logarithm finds detail in shadows that rounding would lose.
    grey = resized(picture.convert("L").convert("F"), height, width)
    if COLOUR not in names:
        return Shrunk(grey, None)
    half = -(-height // 2), -(-width // 2)
    rgb = resized(picture, *half) if picture.mode == "RGB" else np.zeros((*half, 3), np.uint8)
    return Shrunk(grey, rgb)


def channels(pictures: Sequence[Shrunk], names: Sequence[str]) -> NDArray[np.uint8]:
    """Compute the named channels, as `(image, channel, y, x)`."""
    grey = np.stack([picture.grey for picture in pictures])
    if tuple(names) == (GREY,):
        return grey[:, np.newaxis]
    grey = grey.clip(0, 255)
    planes = {GREY: grey, **_lighting_free(np.log1p(grey))}
    if COLOUR in names:
        planes[COLOUR] = _colour(np.array([p.rgb for p in pictures], np.float32), *grey.shape[1:])
    stacked = np.stack([planes[name] for name in names], axis=1)
    return np.asarray(np.rint(stacked, out=stacked).clip(0, 255, out=stacked), np.uint8)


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


def _corners(height: int, width: int) -> tuple[Plane, Plane]:
    """Give -1 or 1 for each pixel: whether it is at the bottom, and at the right, of its block."""
    down, right = (np.resize(np.array([-1, 1], np.float32), size) for size in (height, width))
    return down[:, np.newaxis], right


def _lighting_free(log: Plane) -> dict[str, Plane]:
    """Describe log intensities by their local differences, each divided by their size nearby.

    The blur radii, in pixels, were chosen by validation. The gains fill the range of a byte.
    """
    from scipy.ndimage import gaussian_filter

    def blurred(plane: Plane, radius: float) -> Any:
        return gaussian_filter(plane, radius, mode="nearest", truncate=3, axes=(1, 2))

    fine = log - blurred(log, 1)
    dy, dx = np.gradient(log, axis=(1, 2))
    strength = np.sqrt(dy * dy + dx * dx)
    down, right = _corners(*log.shape[1:])
    # Each corner of a block holds the block's edge energy in the direction of that corner.
    edges = np.zeros_like(log)
    rows, columns = (side // 2 * 2 for side in log.shape[1:])
    weight = 1 / ((2 * strength + 1e-9) * (blurred(strength, 4) + _NOISE))
    for y, x in np.ndindex(2, 2):
        energy = (np.maximum(down[y] * dy + right[x] * dx, 0) ** 2 * weight)[:, :rows, :columns]
        energy = energy[:, 0::2] + energy[:, 1::2]
        edges[:, y:rows:2, x:columns:2] = energy[..., 0::2] + energy[..., 1::2]
    return {
        FINE: 128 + 50 * fine / (blurred(np.abs(fine), 1) + _NOISE),
        GRADIENT: 128 + 32 * (down * dy + right * dx) / (blurred(strength, 1.5) + _NOISE),
        EDGES: 32 * edges,
    }


def _colour(rgb: Plane, height: int, width: int) -> Plane:
    """Map each block's colour to a point on a sphere, and lay that out as three patterns.

    Grey is the pole, hue the longitude and saturation the distance from the pole, so the NCC of
    two plain colours is the cosine of the angle between them.
    """
    red, green, blue = np.moveaxis(rgb, 3, 0)
    opponents = np.stack([red - green, (red + green - 2 * blue) / 3**0.5]) / (
        red + green + blue + _DARK
    )
    saturation = np.hypot(*opponents) + 1e-9
    angle = 2 * np.arctan(saturation / _EQUATOR)
    point = np.stack([*(opponents * np.sin(angle) / saturation), np.cos(angle)])
    first, second, third = point.repeat(2, axis=2).repeat(2, axis=3)[..., :height, :width]
    down, right = _corners(height, width)
    pattern: Plane = 128 + _RADIUS * (down * first + right * second + down * right * third)
    return pattern
