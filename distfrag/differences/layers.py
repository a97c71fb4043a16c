"""Describe a picture at every scale by its brightness, its colour and the strength of its edges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from distfrag.differences.nearest import Layer, padded
from distfrag.differences.warping import smoothed

#: The picture is halved while its shorter side keeps this many pixels.
_SMALLEST = 24
#: Edges are compared by ratio between these slopes, in grey levels a pixel. Noise may give the
#: first, and beyond the second an edge is simply sharp.
_FAINT, _SHARP = 1.5, 25
#: Brightness is compared by ratio too, beyond this level, or a glint would outweigh a stain.
_DARK = 40
_COMPRESSED = np.rint(110 * np.log1p(np.arange(256) / _DARK)).astype(np.uint8)
#: A layer's levels for each e-fold of an edge's strength.
_LEVELS = 50
#: An edge's strength is its slope along each of these `(down, across)` steps.
_STEPS = (0, 1), (1, 0), (1, 1), (1, -1)
#: Light and glints change edges' strengths least, so those count this many times.
_EDGE_WEIGHT = 3


class Described(NamedTuple):
    """One layer of a picture."""

    values: Layer  # `padded`
    level: int  # how often the size was halved
    weight: int = 1  # in a map


def layers(picture: Image.Image) -> Iterator[Described]:
    """Give the layers of a grey or RGB picture, the finest first.

    Brightness finds a speck or a missing line, and colour a stain. Edges' strengths do not depend
    on just where an edge lies, so they find what is rough, smooth or crooked in a texture too.
    """
    bands = picture.convert("YCbCr").split() if picture.mode == "RGB" else (picture,)
    level = 0
    while level == 0 or min(bands[0].size) >= _SMALLEST:
        grey = np.asarray(bands[0])
        yield Described(padded(_COMPRESSED[grey[np.newaxis]]), level)
        if level and len(bands) > 1:  # cameras and JPEG record colour at half the size
            yield Described(padded(np.array(bands[1:])), level)
        if level == 0 or min(grey.shape) >= 2 * _SMALLEST:
            yield Described(padded(_edges(grey)), level + 1, _EDGE_WEIGHT)
        bands, level = tuple(map(_halved, bands)), level + 1


def _halved(band: Image.Image) -> Image.Image:
    if band.width % 2 or band.height % 2:
        margins = (0, band.height % 2), (0, band.width % 2)
        band = Image.fromarray(np.pad(np.asarray(band), margins, "edge"))
    return band.resize((band.width // 2, band.height // 2), Image.Resampling.BILINEAR)


def _edges(grey: Layer) -> Layer:
    """Give the logarithm of the mean slope along each step, at half the size."""
    around = np.pad(grey, [(1, 1 + side % 2) for side in grey.shape], "edge").astype(np.int16)
    height, width = (side - 2 for side in around.shape)
    strengths = np.empty((len(_STEPS), height // 2, width // 2), np.uint8)
    for strength, (down, across) in zip(strengths, _STEPS, strict=True):
        ahead, behind = (
            around[1 + sign * down :, 1 + sign * across :][:height, :width] for sign in (1, -1)
        )
        rises = np.abs(ahead - behind)
        rows = rises[::2] + rises[1::2]
        slopes = smoothed((rows[:, ::2] + rows[:, 1::2]).astype(np.float32))
        slopes *= np.float32(1 / (8 * np.hypot(down, across) * _FAINT))
        strength[:] = _LEVELS * np.log(1 + slopes.clip(max=_SHARP / _FAINT)) + 0.5  # log1p is slow
    return strengths
