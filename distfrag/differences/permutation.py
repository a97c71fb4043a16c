"""Test where two sets of images differ, by dealing whole images to the sides at random."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.differences.warping import Plane

#: Sets differ if their p-value is at most this.
LEVEL = 0.05
#: The expected share of marked pixels at which the sets do not really differ.
_FALSE_DISCOVERIES = 0.2
#: The images are dealt in so many ways, the true one included, or in all if those are few.
_ARRANGEMENTS = 200
#: Lowers a value just enough that rounding breaks no tie.
_TIED = 1 - 1e-5


def can_test(sides: Sequence[int]) -> bool:
    """Say whether the sides have enough images for a permutation test to reach `LEVEL`.

    >>> can_test([0] * 3 + [1] * 3), can_test([0] * 4 + [1] * 4)
    (False, True)
    """
    first, second = np.bincount(sides, minlength=2).tolist()
    ways = math.comb(first + second, first) // (2 if first == second else 1)
    return min(first, second) >= 2 and ways * LEVEL >= 1


def permutation_test(
    features: NDArray[np.float32], second: NDArray[np.bool_], seed: int, caution: Any = 1
) -> tuple[Plane, float]:
    """Test whether two sides' features differ, and where.

    Parameters
    ----------
    features : (image, feature, y, x)
        Smooth enough that every second pixel stands for all.
    second : (image,)
        Which images are of the second side.
    seed
        Chooses the arrangements.
    caution : (feature,)
        A small sample's variance may be near 0 by chance, so this many times the feature's mean
        variance is added to it.

    Returns
    -------
    statistic : (y, x)
        The size of a moderated t, pooled over the features, or 0 where it is not significant.
    p_value
        For the strongest place or the map as a whole, allowing for having tried both.

    References
    ----------
    T. Nichols and A. Holmes, "Nonparametric permutation tests for functional neuroimaging", 2002.
    Y. Benjamini and Y. Hochberg, "Controlling the false discovery rate", 1995.
    """
    centred = features - features.mean(axis=0)
    # No arrangement changes the total sum of squares, so only that between the sides is redone.
    total = np.einsum("ifyx,ifyx->fyx", centred, centred)
    total += (caution * total.mean(axis=(1, 2)) + 1e-4)[:, np.newaxis, np.newaxis]
    centred /= np.sqrt(len(total) * total)
    arrangements = _arrangements(second, seed)
    sampled = _explained(arrangements, centred[..., ::2, ::2]).reshape(len(arrangements), -1)

    overall = np.stack([sampled.max(axis=1), np.einsum("ap,ap->a", sampled, sampled)])
    ranks = (overall[:, np.newaxis] >= _TIED * overall[..., np.newaxis]).sum(axis=2).min(axis=0)
    p_value = float(np.mean(ranks <= ranks[0]))
    share = _explained(arrangements[:1], centred)[0]
    statistic = np.sqrt(2 * (len(features) - 2) * share / np.maximum(1 - share, 1e-3))
    least = _least_significant(sampled) if p_value <= LEVEL else np.inf
    return statistic * (share >= _TIED * least), p_value


def _arrangements(second: NDArray[np.bool_], seed: int) -> NDArray[np.float32]:
    """Give `(arrangement, image)` weights of mean 0 and length 1. The true one comes first."""
    count, size = len(second), int(second.sum())
    if math.comb(count, size) <= 2 * _ARRANGEMENTS:
        every = (np.isin(range(count), some) for some in itertools.combinations(range(count), size))
        others: Any = [dealt for dealt in every if (dealt != second).any()]
    else:
        others = np.random.default_rng(seed).permuted([second] * (_ARRANGEMENTS - 1), axis=1)
    centred = np.vstack([second, others]) - size / count
    return np.asarray(centred / np.linalg.norm(centred[0]), np.float32)


def _explained(arrangements: NDArray[np.float32], standardised: NDArray[np.float32]) -> Any:
    """Give the share of each pixel's variance that lies between each arrangement's sides."""
    sums = np.tensordot(arrangements, standardised, 1)
    return np.einsum("afyx,afyx->ayx", sums, sums)


def _least_significant(shares: NDArray[np.float32]) -> float:
    """Find the lowest of the true arrangement's values above which false discoveries are few."""
    observed, chance = np.sort(shares[0]), np.sort(shares[1:], axis=None)
    expected = (len(chance) - np.searchsorted(chance, observed)) / (len(shares) - 1)
    holds = expected <= _FALSE_DISCOVERIES * np.arange(len(observed), 0, -1)
    return float(observed[holds.argmax()]) if holds.any() else np.inf
