"""The pieces of its training images that a model keeps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError
from distfrag.fragments.candidates import Candidates, Columns
from distfrag.host.compiled import kernel
from distfrag.images.views import Pixels

_SOURCES_AT_ONCE = 256


@dataclass(frozen=True)
class Sources(Columns):
    """Training images that supply fragments."""

    pixels: NDArray[np.uint8]  # (source, channel, y, x)
    path: NDArray[np.str_]
    label: NDArray[np.int64]  # index into the classes
    box: NDArray[np.int32]  # (source, 4): what was cut from the file


def covered(fragments: Candidates, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Mark each fragment's box in its own channel, and in grey so that it can be shown."""
    mask = np.zeros(shape, np.bool_)
    table = np.column_stack([fragments.source, fragments.channel, fragments.boxes()])
    _mark(table.astype(np.int64), mask)
    return mask


def pack(pixels: Pixels, fragments: Candidates) -> NDArray[np.uint8]:
    """List the pixels that are `covered`, in C order."""
    return np.concatenate([some[mask] for some, mask in _masks(pixels, fragments)])


def unpack(values: NDArray[np.uint8], fragments: Candidates, shape: tuple[int, ...]) -> Pixels:
    """Put what `pack` gave back into black images."""
    pixels, end = np.zeros(shape, np.uint8), 0
    for some, mask in _masks(pixels, fragments):
        start, end = end, end + int(np.count_nonzero(mask))
        if end <= len(values):
            some[mask] = values[start:end]
    if end != len(values):
        raise InputError("its pixels do not fill its fragments")
    return pixels


def _masks(pixels: Pixels, fragments: Candidates) -> Iterator[tuple[Pixels, NDArray[np.bool_]]]:
    """Yield a few sources at a time with what is `covered` of them, to spare a mask of all."""
    for start in range(0, len(pixels), _SOURCES_AT_ONCE):
        some, source = pixels[start : start + _SOURCES_AT_ONCE], fragments.source - start
        own = replace(fragments, source=source)[(source >= 0) & (source < len(some))]
        yield some, covered(own, some.shape)


@kernel
def _mark(table: NDArray[np.int64], mask: NDArray[np.bool_]) -> None:
    for source, channel, left, top, right, bottom in table:
        for plane in (channel, 0):
            mask[source, plane, top:bottom, left:right] = True
