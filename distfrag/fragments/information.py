"""Eq. 2 in integers.

For `n` images, `n * I(C; F)` is a signed sum of terms `k log k`, one for each count `k` in the
table of C against F. Here those terms are fixed-point integers, so sums do not depend on their
order, and two fragments that are equally informative tie exactly instead of by rounding.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: One bit in fixed point. `k log k` then fits in 63 bits for up to 50 million images.
BIT = 2**32


@lru_cache(maxsize=4)
def k_log_k(images: int) -> NDArray[np.int64]:
    """Tabulate `k * log2(k) * BIT` for `k` up to `images`.

    Only the logarithms of primes are rounded, so `log(ab) == log(a) + log(b)` holds exactly.

    >>> table = k_log_k(6)
    >>> bool(table[6] == 3 * table[2] + 2 * table[3])
    True
    """
    logs = np.zeros(images + 1, np.int64)
    for prime in range(2, images + 1):
        if logs[prime] == 0:
            power = prime
            while power <= images:
                logs[power::power] += round(np.log2(prime) * BIT)
                power *= prime
    return logs * np.arange(images + 1)


def to_bits(total: Any, images: int) -> Any:
    """Convert a sum of `k_log_k` terms to bits an image."""
    return total / (images * BIT)


def entropy(labels: NDArray[np.integer]) -> int:
    """Give H(C), the most that any fragment can tell, as a sum of `k_log_k` terms."""
    table = k_log_k(len(labels))
    return int(table[-1] - table[np.bincount(labels)].sum())
