"""Sort 16-bit scores that carry a 16-bit label, in time proportional to their number."""

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.lanes import LANES
from distfrag.host.compiled import inlined, kernel

#: From this length on, a radix sort beats NumPy's quicksort, which gains from wider vectors.
RADIX_FROM = 2500 if LANES == 16 else 300


def sort_by_score(keys: NDArray[np.uint32]) -> None:
    """Sort each row of `keys` in place by its upper 16 bits. Ties come in any order.

    >>> keys = np.array([[3 << 16, 1 << 16 | 7, 2 << 16]], np.uint32)
    >>> sort_by_score(keys)
    >>> (keys >> 16).tolist()
    [[1, 2, 3]]
    """
    if keys.shape[1] < RADIX_FROM:
        keys.sort()
    else:
        _radix_sort(keys, np.empty(keys.shape[1], np.uint32), np.empty((2, 256), np.uint32))


@kernel
def _radix_sort(
    rows: NDArray[np.uint32], spare: NDArray[np.uint32], places: NDArray[np.uint32]
) -> None:
    """Deal the keys out by the score's low byte, and then back by its high byte."""
    low, high = places[0], places[1]
    for row in range(len(rows)):
        keys = rows[row]
        for byte in range(256):
            low[byte] = high[byte] = 0
        for i in range(len(keys)):
            key = keys[i]
            low[np.uint8(key >> 16)] += 1
            high[np.uint8(key >> 24)] += 1
        lower = higher = 0
        for byte in range(256):
            low[byte], lower = lower, lower + low[byte]
            high[byte], higher = higher, higher + high[byte]
        _deal(keys, 16, low, spare)
        _deal(spare, 24, high, keys)


@inlined
def _deal(
    keys: NDArray[np.uint32], shift: int, places: NDArray[np.uint32], out: NDArray[np.uint32]
) -> None:
    for i in range(len(keys)):
        key = keys[i]
        byte = np.uint8(key >> shift)
        place = places[byte]
        places[byte], out[place] = place + 1, key
