"""Bring two pictures to one exposure, whatever gain, gamma and clipping lie between them."""

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import inlined, kernel

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

#: Grey levels so near a thumbnail's darkest or brightest may have been clipped.
_CLIPPED = 3


def same_exposure(pairs: Bytes) -> Floats:
    """Give two pictures one histogram, midway between theirs, and clip both where either is.

    Parameters
    ----------
    pairs : ndarray of shape (pair, 2, pixel)

    References
    ----------
    Delon (2004), Midway image equalization.
    """
    out = np.empty(pairs.shape, np.float32)
    _same_exposure(pairs, out, np.empty((2, 257), np.int32), np.empty(256, np.float32))
    return out


@kernel
def _same_exposure(pairs: Bytes, out: Floats, under: NDArray[np.int32], table: Floats) -> None:
    area = pairs.shape[2]
    for pair in range(len(pairs)):
        under[:] = 0  # the pixels darker than each level
        for pixel in range(area):
            for side in range(2):
                under[side, pairs[pair, side, pixel] + 1] += 1
        lowest, highest = 0, area - 1  # the ranks that neither has clipped
        for counts in under:
            for level in range(256):
                counts[level + 1] += counts[level]
            darkest, brightest = _level(counts, 0, 0), _level(counts, area - 1, 0)
            lowest = max(lowest, counts[min(darkest + _CLIPPED, 255) + 1] - 1)
            highest = min(highest, counts[max(brightest - _CLIPPED, 0)])
        for side in range(2):
            first = second = 0
            for level in range(256):
                rank = min(max((under[side, level] + under[side, level + 1]) // 2, lowest), highest)
                first, second = _level(under[0], rank, first), _level(under[1], rank, second)
                table[level] = (first + second) / 2
            for pixel in range(area):
                out[pair, side, pixel] = table[pairs[pair, side, pixel]]


@inlined
def _level(under: NDArray[np.int32], rank: int, level: int) -> int:
    """Give the grey level of the pixel of some rank, which is no darker than `level`."""
    while under[level + 1] <= rank:
        level += 1
    return level
