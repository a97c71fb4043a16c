"""The pieces of its training images that a model keeps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates, Columns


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
    for source, channel, left, top, right, bottom in table.tolist():
        mask[source, channel, top:bottom, left:right] = True
        mask[source, 0, top:bottom, left:right] = True
    return mask
