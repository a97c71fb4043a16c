"""Fit a crop to an image."""

from typing import NamedTuple

from distfrag.errors import InputError
from distfrag.images.sources.entries import Box

#: Two sizes have one shape if they differ from it by no more than a pixel, or this share.
_SAME_SHAPE = 0.005
_WAY_OUT = "give it a box of its own in a manifest"


class Crop(NamedTuple):
    """A box that was chosen on images of one size, and is scaled for others of their shape."""

    box: Box
    size: tuple[int, int] | None  # width and height; None if it is for any, unscaled


def box_in(size: tuple[int, int], part: Box | Crop) -> Box:
    """Give the pixels to cut from an image of some width and height.

    Parameters
    ----------
    size
        The upright image's width and height.
    part
        A crop, or a box in the image's own pixels. An empty box is the whole image, and one that
        overhangs it is clipped. A crop must fit.

    Returns
    -------
    Box
        Left, top, right and bottom, inside the image.

    Examples
    --------
    >>> box_in((300, 300), Crop((50, 100, 150, 200), (250, 250)))
    (60, 120, 180, 240)
    """
    if not isinstance(part, Crop):
        return _clipped(size, part) if part else (0, 0, *size)
    box = part.box if part.size in (None, size) else _scaled(part, size)
    if box[2] > size[0] or box[3] > size[1]:
        raise InputError(f"the crop {_typed(box)} reaches outside its {_sides(size)} pixels")
    return box


def _clipped(size: tuple[int, int], box: Box) -> Box:
    """Give the part of a box that lies in an image of some width and height.

    >>> _clipped((92, 112), (5, -2, 100, 108))
    (5, 0, 92, 108)
    """
    left, top, right, bottom = (min(max(edge, 0), size[i % 2]) for i, edge in enumerate(box))
    if left == right or top == bottom:
        raise InputError(f"the box {_typed(box)} lies outside its {_sides(size)} pixels")
    return left, top, right, bottom


def _scaled(crop: Crop, size: tuple[int, int]) -> Box:
    assert crop.size
    left, top, right, bottom = crop.box
    meant = f"the crop {_typed(crop.box)} is for images of {_sides(crop.size)} pixels"
    if size == (right - left, bottom - top):
        raise InputError(f"{meant}, and this one has the crop's own size: {_WAY_OUT}")
    across, down = size[0] / crop.size[0], size[1] / crop.size[1]
    if abs(across / down - 1) > max(_SAME_SHAPE, 1 / min(*size, *crop.size)):
        raise InputError(f"{meant}, and this one has another shape, {_sides(size)}: {_WAY_OUT}")
    left, top = min(round(left * across), size[0] - 1), min(round(top * down), size[1] - 1)
    right, bottom = max(round(right * across), left + 1), max(round(bottom * down), top + 1)
    return left, top, right, bottom


def _typed(box: Box) -> str:
    return ",".join(map(str, box))


def _sides(size: tuple[int, int]) -> str:
    return f"{size[0]} x {size[1]}"
