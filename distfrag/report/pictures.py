"""Pictures for the report, as data URLs within a budget of bytes."""

import base64
import io
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.training.types import Map

#: All of a report's pictures together, which keeps it well under 25 MB.
_BUDGET = 15_000_000
#: A picture's most pixels, and the most pictures that the budget holds legibly.
_MOST_PIXELS, MOST_PICTURES = 160 * 160, 12_000
_SAMPLE, _PER_TASK = 64, 256
#: From faint to strong: amber to red, as (share, red, green, blue, opacity).
_HEAT = np.array(
    [(0, 255, 200, 0, 0), (0.35, 255, 190, 0, 0.1), (0.7, 255, 120, 0, 0.6), (1, 230, 20, 20, 0.85)]
)


def data_urls(pictures: Sequence[NDArray[np.uint8]], run: Map) -> list[str]:
    """Encode pictures of one shape, as large as the budget allows."""
    scale = min(1, math.sqrt(_MOST_PIXELS / math.prod(pictures[0].shape[:2])))
    sample = pictures[:: math.ceil(len(pictures) / _SAMPLE)]
    while (
        scale > 0.02
        and np.mean([len(_encode(picture, scale)) for picture in sample]) * len(pictures) > _BUDGET
    ):
        scale *= 0.85
    batches = [pictures[at : at + _PER_TASK] for at in range(0, len(pictures), _PER_TASK)]
    return [url for urls in run("report", partial(_encode_all, scale), batches) for url in urls]


def tinted(grey: NDArray[np.uint8], field: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Lay a map, scaled to its own peak, over a picture."""
    scaled = Image.fromarray((field / (field.max() or 1)).astype(np.float32))
    share = np.asarray(scaled.resize(grey.shape[::-1], Image.Resampling.BILINEAR))
    *colour, opacity = (np.interp(share, _HEAT[:, 0], column) for column in _HEAT.T[1:])
    blended = [grey * (1 - opacity) + part * opacity for part in colour]
    return np.stack(blended, axis=-1).astype(np.uint8)


def _encode_all(scale: float, pictures: Sequence[NDArray[np.uint8]]) -> list[str]:
    return [_encode(picture, scale) for picture in pictures]


def _encode(pixels: NDArray[np.uint8], scale: float) -> str:
    picture, file = Image.fromarray(pixels), io.BytesIO()
    size = math.ceil(picture.width * scale), math.ceil(picture.height * scale)
    picture.resize(size, Image.Resampling.LANCZOS).save(file, "JPEG", quality=80, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
