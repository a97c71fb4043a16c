"""Bring pictures of any size and colour mode to one working size and one set of planes."""

import math
from collections.abc import Sequence
from statistics import median_high

import numpy as np
from PIL import Image

from distfrag.differences.retina import Planes
from distfrag.errors import InputError
from distfrag.images.channels import resized

#: The shortest side that can be aligned and compared.
SHORTEST_SIDE = 8
#: A pixel has colour if its channels are this many levels apart, and a picture is a colour
#: photograph, not a grey one with a coloured mark, if this share of its pixels has.
_VISIBLE_CHROMA, _WIDESPREAD = 8, 0.3


def working_shape(
    shapes: Sequence[tuple[int, ...]], sides: Sequence[int], pixels: int
) -> tuple[int, int]:
    """Take the first image's proportions, and the smaller side's typical area, up to `pixels`."""
    areas = (
        median_high(
            math.prod(shape) for shape, own in zip(shapes, sides, strict=True) if own == side
        )
        for side in (0, 1)
    )
    scale = math.sqrt(min(pixels, *areas) / math.prod(shapes[0]))
    height, width = (round(side * scale) for side in shapes[0])
    if min(height, width) < SHORTEST_SIDE:
        raise InputError(
            f"The images would be compared at {width} x {height} pixels; "
            f"each side needs at least {SHORTEST_SIDE}."
        )
    return height, width


def to_planes(
    pictures: Sequence[Image.Image], shape: tuple[int, int], *, colour: bool
) -> tuple[list[Planes], str]:
    """Resize pictures, and choose whether their colour is compared.

    Parameters
    ----------
    pictures
        In mode `L` or `RGB`.
    shape
        The working height and width.
    colour
        Whether colour may count. It does not where grey pictures stand beside colour photographs.

    Returns
    -------
    planes : (picture, channel, y, x)
        Red, green and blue if colour counts and shows at this size, or else brightness alone.
    mode
        `RGB` if colour counts, since a speck of it may show at full size, or else `L`.
    """
    if colour := colour and any(picture.mode == "RGB" for picture in pictures):
        planes = [
            resized(picture.convert("RGB"), *shape).transpose(2, 0, 1).astype(np.float32, order="C")
            for picture in pictures
        ]
        shares = [np.mean(np.ptp(own, axis=0) >= _VISIBLE_CHROMA) for own in planes]
        colour = not (min(shares) == 0 and max(shares) > _WIDESPREAD)
        if colour and max(shares) > 0:
            return planes, "RGB"
    grey = (picture.convert("L").convert("F") for picture in pictures)
    return [resized(picture, *shape)[np.newaxis] for picture in grey], "RGB" if colour else "L"
