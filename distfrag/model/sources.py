"""The pieces of its training images that a model keeps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates, Columns
from distfrag.host.compiled import kernel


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


@kernel
def _mark(table: NDArray[np.int64], mask: NDArray[np.bool_]) -> None:
    for source, channel, left, top, right, bottom in table:
        for plane in (channel, 0):
            mask[source, plane, top:bottom, left:right] = True
