"""An exact test of whether one classifier beats another on the same images."""

from collections import Counter

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.stats import binom


def paired_p_value(gains: ArrayLike) -> float:
    """Give the chance of so large a total gain, either way, if two classifiers are equally good.

    Each unit's gain is then as likely to have the other sign. Where the units are single images,
    this is McNemar's exact test.

    Parameters
    ----------
    gains
        For each independent unit, such as an image or a group of images, how many more of its
        images the first classifier gets right than the second.

    Returns
    -------
    float
        The two-sided p-value.

    Examples
    --------
    >>> round(paired_p_value([1, 1, 1, 1, 1, 0]), 4), round(paired_p_value([5, 0]), 4)
    (0.0625, 1.0)
    """
    gains = np.asarray(gains, np.int64)
    chances = np.ones(1)  # of each sum of the gains that turn out positive
    for size, count in Counter(np.abs(gains[gains != 0]).tolist()).items():
        own = np.zeros(size * count + 1)
        own[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, own)
    totals = 2 * np.arange(len(chances)) - np.abs(gains).sum()
    return min(1.0, float(chances[np.abs(totals) >= abs(gains.sum())].sum()))
