"""Pictures for the report, as data URLs within a budget of bytes."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.training.types import Map

#: Bytes for all of a report's pictures together, so that it can still be sent by email.
BUDGET = 10_000_000
#: The most pictures that the budget holds legibly.
MOST_PICTURES = 12_000
_FEWEST_PIXELS, _MOST_PIXELS = 4 * 4, 250 * 250
#: Pictures that the encoding is chosen on, and that a task encodes.
_SAMPLE, _PER_TASK = 32, 128
#: WebP takes longer than JPEG, so it is used only where its smaller files are needed.
_FORMATS: dict[str, dict[str, Any]] = {
    "jpeg": {"quality": 78},
    "webp": {"quality": 70, "method": 1},
}
#: From faint to strong: amber to red, as (share, red, green, blue, opacity).
_HEAT = np.array(
    [(0, 255, 200, 0, 0), (0.35, 255, 190, 0, 0.1), (0.7, 255, 120, 0, 0.6), (1, 230, 20, 20, 0.85)]
)


class _Encoding(NamedTuple):
    format: str
    pixels: float  # of a picture, at most


def data_urls[Items: Sequence[Any] | NDArray[Any]](
    read: Callable[[Items], Sequence[Image.Image]], items: Items, budget: float, run: Map
) -> list[str]:
    """Encode pictures, as large as a budget allows.

    Parameters
    ----------
    read
        Gives the pictures of a slice of the items. Tasks call it.
    items
        Stand for the pictures, such as by their indices.
    budget
        Bytes for all the URLs together.
    run
        Maps a function over tasks.

    Returns
    -------
    list of str
        A data URL for each item, all in one format and at most one size.
    """
    if not len(items):
        return []
    sliced: Any = items
    sample = read(sliced[:: math.ceil(len(items) / _SAMPLE)])
    encoding = _fitting(sample, budget / len(items))
    batches = [sliced[at : at + _PER_TASK] for at in range(0, len(items), _PER_TASK)]
    encoded = run("report", partial(_encode_all, read, encoding), batches)
    return [url for urls in encoded for url in urls]


def data_url(picture: Image.Image, budget: float) -> str:
    """Encode one picture, as large as so many bytes allow."""
    return _encode(_fitting([picture], budget), picture)


def tinted(grey: NDArray[Any], field: NDArray[np.floating]) -> Image.Image:
    """Lay a map, scaled to its own peak, over a picture."""
    scaled = Image.fromarray((field / (field.max() or 1)).astype(np.float32))
    share = np.asarray(scaled.resize(grey.shape[::-1], Image.Resampling.BILINEAR))
    *colour, opacity = (np.interp(share, _HEAT[:, 0], column) for column in _HEAT.T[1:])
    blended = [grey * (1 - opacity) + part * opacity for part in colour]
    return Image.fromarray(np.stack(blended, axis=-1).astype(np.uint8))


def _fitting(sample: Sequence[Image.Image], budget: float) -> _Encoding:
    """Find the best encoding in which some pictures take at most so many bytes on average."""
    pixels = min(_MOST_PIXELS, max(math.prod(picture.size) for picture in sample))
    encoding = _Encoding("jpeg", pixels)
    while encoding.pixels > _FEWEST_PIXELS:
        room = budget / fmean(len(_encode(encoding, picture)) for picture in sample)
        if room >= 1:
            break
        # Bytes fall no faster than pixels, so shrinking by `room` does not overshoot.
        factor = 1 if encoding.format == "jpeg" else min(room, 0.85)
        encoding = _Encoding("webp", max(factor * encoding.pixels, _FEWEST_PIXELS))
    return encoding


def _encode_all[Items: Sequence[Any] | NDArray[Any]](
    read: Callable[[Items], Sequence[Image.Image]], encoding: _Encoding, items: Items
) -> list[str]:
    return [_encode(encoding, picture) for picture in read(items)]


def _encode(encoding: _Encoding, picture: Image.Image) -> str:
    scale = min(1, math.sqrt(encoding.pixels / math.prod(picture.size)))
    size = math.ceil(picture.width * scale), math.ceil(picture.height * scale)
    small = picture.resize(size, Image.Resampling.LANCZOS) if scale < 1 else picture
    file = io.BytesIO()
    small.save(file, encoding.format, **_FORMATS[encoding.format])
    return f"data:image/{encoding.format};base64,{base64.b64encode(file.getvalue()).decode()}"
