"""What it takes to say where, within a search, something matched."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP
from distfrag.fragments.correlation import Windows
from distfrag.images import geometry
from distfrag.images.views import whole_blocks


def single_shifts(reach: int) -> Windows:
    """Give a window for each shift alone. The nearest come first, so that they win ties.

    >>> single_shifts(2)[:2].tolist()
    [[0, 0, 0, 0], [-2, 0, -2, 0]]
    """
    steps = range(-reach, reach + 1, STEP)
    shifts = ((y, x, y, x) for y in steps for x in steps)
    return np.array(sorted(shifts, key=lambda shift: shift[0] ** 2 + shift[1] ** 2), np.int8)


def allowed_shifts(windows: Windows, shifts: Windows) -> NDArray[np.bool_]:
    """Say which single shifts lie in each of `windows[fragment, 4]`, as `(fragment, shift)`."""
    low, high = windows[:, np.newaxis, :2], windows[:, np.newaxis, 2:]
    return np.asarray(np.all((low <= shifts[:, :2]) & (shifts[:, :2] <= high), axis=2))


def turned_back(
    boxes: NDArray[np.int64], degrees: NDArray[np.int64], shape: Sequence[int]
) -> NDArray[np.int64]:
    """Carry the centres of boxes from turned views to the image, keeping the boxes' sizes."""
    centres, boxes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes.copy()
    middle = np.array(whole_blocks(shape)[::-1]) / 2
    for angle in np.unique(degrees[degrees != 0]):
        own = degrees == angle
        shifts = np.rint(geometry.turn(middle, angle)(centres[own]) - centres[own])
        boxes[own] += np.tile(shifts.astype(np.int64), 2)
    return boxes
