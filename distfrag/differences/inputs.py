"""Bring pictures of any size and colour mode to one working size and one set of planes."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from distfrag.differences.retina import Planes
from distfrag.errors import InputError
from distfrag.images.channels import resized

#: The shortest side that can be aligned and compared.
SHORTEST_SIDE = 8
#: A picture has colour if some of it lies this many levels from grey.
_VISIBLE_CHROMA = 6


def working_shape(shapes: Sequence[tuple[int, ...]], pixels: int) -> tuple[int, int]:
    """Take the first image's proportions and the smallest one's area, up to `pixels`."""
    scale = math.sqrt(min(pixels, *map(math.prod, shapes)) / math.prod(shapes[0]))
    height, width = (round(side * scale) for side in shapes[0])
    if min(height, width) < SHORTEST_SIDE:
        raise InputError(
            f"The images would be compared at {width} x {height} pixels; "
            f"each side needs at least {SHORTEST_SIDE}."
        )
    return height, width


def to_planes(
    pictures: Sequence[Image.Image], shape: tuple[int, int], *, colour: bool
) -> list[Planes]:
    """Give each picture's brightness and, if wanted and all have it, its two chroma planes."""
    planes = [
        resized(picture.convert("L").convert("F"), *shape)[np.newaxis] for picture in pictures
    ]
    if colour and all(picture.mode == "RGB" for picture in pictures):
        chroma = [
            resized(picture.convert("YCbCr"), *shape).transpose(2, 0, 1)[1:] - np.float32(128)
            for picture in pictures
        ]
        if all(np.abs(own).max() >= _VISIBLE_CHROMA for own in chroma):
            return [np.concatenate(both) for both in zip(planes, chroma, strict=True)]
    return planes
