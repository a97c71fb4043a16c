"""Working images as they would be if their pictures were mirrored or turned."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.images import geometry
from distfrag.images.channels import COLOUR, QUALITIES, redraw

#: A turned search tries so many angles. No match is then more than 15 degrees off.
TURNS = 12
ANGLES = tuple(range(0, 360, 360 // TURNS))

Pixels = NDArray[np.uint8]  # (image, channel, y, x)
#: Interpolated views, by their angle and the digest of their image, up to so many bytes.
Memo = dict[tuple[int, bytes], Pixels]
_MEMO_BYTES = 2**27


def mirrored(pixels: Pixels, names: Sequence[str]) -> Pixels:
    """Give the channels `(..., channel, y, x)` that the mirror image would have."""
    return _rearranged(pixels, names, lambda planes: planes[..., ::-1])


def turned(pixels: Pixels, names: Sequence[str], degrees: int) -> Pixels:
    """Turn working images anticlockwise about their centres.

    Parameters
    ----------
    pixels : (image, channel, y, x) uint8
    names
        The names of the channels.
    degrees
        A half turn is exact, and so is a quarter turn of a square. Others are interpolated.
    """
    quarters, rest = _split(degrees, pixels.shape)
    pixels = _oblique(pixels, names, rest) if rest else pixels
    if not quarters:
        return pixels
    return _rearranged(pixels, names, lambda planes: np.rot90(planes, quarters, axes=(-2, -1)))


def turns(
    pixels: Pixels, names: Sequence[str], memo: Memo | None = None, angles: Sequence[int] = ANGLES
) -> Iterator[Pixels]:
    """Yield working images turned by each angle, interpolating as seldom as possible.

    Training turns the same images in many tasks, so it passes a `memo` that they share.
    """
    oblique = {0: pixels}
    for degrees in angles:
        rest = _split(degrees, pixels.shape)[1]
        if rest not in oblique:
            oblique[rest] = _remembered(pixels, names, rest, {} if memo is None else memo)
        yield turned(oblique[rest], names, degrees - rest)


def _remembered(pixels: Pixels, names: Sequence[str], degrees: int, memo: Memo) -> Pixels:
    keys = [(degrees, hashlib.sha256(image.tobytes()).digest()) for image in pixels]
    new, result = np.array([key not in memo for key in keys]), np.empty_like(pixels)
    if new.any():
        result[new] = _oblique(pixels[new], names, degrees)
    for key, image, is_new in zip(keys, result, new, strict=True):
        if not is_new:
            image[...] = memo[key]
        elif len(memo) * image.nbytes < _MEMO_BYTES:
            memo[key] = image.copy()
    return result


def whole_blocks(shape: Sequence[int]) -> tuple[int, int]:
    """Give the height and width that views move. No fragment reaches an odd last row or column."""
    return shape[-2] // 2 * 2, shape[-1] // 2 * 2


def _split(degrees: int, shape: Sequence[int]) -> tuple[int, int]:
    """Divide an angle into the quarter turns that are exact, and the degrees that are left."""
    height, width = whole_blocks(shape)
    rest = degrees % (90 if height == width else 180)
    return (degrees - rest) // 90, rest


def _rearranged(pixels: Pixels, names: Sequence[str], move: Callable[[Any], Any]) -> Pixels:
    """Move pixels. Mosaics that are laid out by direction follow; the others move by the block."""
    height, width = whole_blocks(pixels.shape)
    pixels = np.ascontiguousarray(pixels)
    moved = pixels.copy()
    for index, name in enumerate(names):
        before, after = (each[..., index, :height, :width] for each in (pixels, moved))
        if name in QUALITIES:
            for y in (0, 1):  # the two pixels of a block's row move as one number
                after[..., y::2, :].view(np.uint16)[...] = move(
                    before[..., y::2, :].view(np.uint16)
                )
        else:
            after[...] = move(before)
    return moved


def _oblique(pixels: Pixels, names: Sequence[str], degrees: int) -> Pixels:
    """Interpolate grey and colour, and compute the other channels anew."""
    height, width = whole_blocks(pixels.shape)
    size = np.array([width, height])
    grey = geometry.warp(pixels[:, 0], geometry.turn((size - 1) / 2, degrees))
    redraw(result := pixels.copy(), names, grey)
    if COLOUR in names:
        origin = geometry.turn((size / 2 - 1) / 2, degrees)
        for y, x in np.ndindex(2, 2):
            corner = np.s_[:, names.index(COLOUR), y:height:2, x:width:2]
            result[corner] = np.rint(geometry.warp(pixels[corner], origin, order=1))
    return result
