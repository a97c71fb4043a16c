"""Resize grey pictures to floats as Pillow's Lanczos filter does, several times as fast."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import kernel, step

Floats = NDArray[np.float32]
#: For each new pixel along an axis, the old ones that it is made from and their weights.
Filter = tuple[NDArray[np.intp], Floats]

_LOBES = 3


def resize(picture: NDArray[np.uint8], height: int, width: int) -> Floats:
    """Resize a picture of shape (y, x), without rounding or clipping the result."""
    rows, columns = picture.shape
    out = np.empty((height, width), np.float32)
    work = np.empty((2, height * max(columns, width)), np.float32)
    flat = picture.astype(np.float32).ravel()
    _resize(flat, columns, _filter(rows, height), _filter(columns, width), out, work)
    return out


@lru_cache(maxsize=1024)
def _filter(old: int, new: int) -> Filter:
    centres, stretch = (np.arange(new)[:, np.newaxis] + 0.5) * old / new, max(old / new, 1)
    first = np.floor(centres - _LOBES * stretch + 0.5).astype(np.intp)
    places = first + np.arange(int(np.ceil(2 * _LOBES * stretch)))
    offsets = (places + 0.5 - centres) / stretch
    inside = (places >= 0) & (places < old) & (np.abs(offsets) < _LOBES)
    weights = inside * np.sinc(offsets) * np.sinc(offsets / _LOBES)
    return places.clip(0, old - 1), (weights / weights.sum(axis=1, keepdims=True)).astype(
        np.float32
    )


@kernel
def _resize(
    picture: Floats, columns: int, down: Filter, across: Filter, out: Floats, work: Floats
) -> None:
    """Blend whole rows, which vectorises, and so turn the picture before blending its columns."""
    (height, width), blended, turned = out.shape, work[0], work[1]
    _blend(picture, columns, down, blended)
    for x in range(columns):
        for y in range(height):
            turned[x * height + y] = blended[y * columns + x]
    _blend(turned, height, across, blended)
    for y in range(height):
        for x in range(width):
            out[y, x] = blended[x * height + y]


@step
def _blend(rows: Floats, length: int, taps: Filter, out: Floats) -> None:
    places, weights = taps
    for new in range(len(places)):
        row = out[new * length : (new + 1) * length]
        row[:] = 0
        for tap in range(places.shape[1]):
            old, weight = rows[places[new, tap] * length :], weights[new, tap]
            for i in range(length):
                row[i] += weight * old[i]
