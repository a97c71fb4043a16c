"""Imitate photographing a part again, to learn what is normal from a single good picture."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageChops, ImageFilter

#: Edges may grow or shrink by this share of a pixel, and the light change by this share.
_GROWTH, _SHADING = 0.25, 0.04
#: Noise is at least so many grey levels, which compression and resampling may add. Each
#: colour gets some of its own.
_LEAST_NOISE, _COLOUR_NOISE = 2, 1
#: Noise is measured, and made, in a square of this side.
_SQUARE = 256


def retakes(picture: Image.Image) -> Iterator[Image.Image]:
    """Give noisy copies whose edges have grown, shrunk, blurred, and moved half a pixel."""
    random, noise = np.random.default_rng(0), math.hypot(_noise(picture), _LEAST_NOISE)
    for index, copy in enumerate(_with_other_edges(picture)):
        shaded = copy.point(
            [round(v * (1 + (-1) ** index * _SHADING)) for v in range(256)] * len(copy.mode)
        )
        grain = random.normal(128.5, noise, (_SQUARE, _SQUARE, 1))
        grain = random.normal(grain, _COLOUR_NOISE, (*grain.shape[:2], len(copy.mode))).clip(0, 255)
        square, field = Image.fromarray(grain.astype(np.uint8).squeeze()), copy.copy()
        for left, top in itertools.product(*(range(0, side, _SQUARE) for side in copy.size)):
            field.paste(square, (left, top))
        yield ImageChops.add(shaded, field, offset=-128)


def _with_other_edges(picture: Image.Image) -> Iterator[Image.Image]:
    for extreme in (ImageChops.lighter, ImageChops.darker):
        grown = picture
        for step in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            grown = extreme(grown, ImageChops.offset(grown, *step))
        yield Image.blend(picture, grown, _GROWTH)
    yield picture.filter(ImageFilter.SMOOTH)
    yield Image.blend(picture, ImageChops.offset(picture, 1, 1), 0.5)


def _noise(picture: Image.Image) -> float:
    """Estimate the standard deviation of white noise from diagonal detail (Donoho's rule)."""
    rows = np.asarray(picture.convert("L"))
    step = max(len(rows) // _SQUARE, 1)
    down = np.subtract(rows[:-1:step], rows[1::step], dtype=np.float32)
    return float(np.median(np.abs(np.diff(down))) / 2 / 0.6745)
