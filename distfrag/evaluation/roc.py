"""Receiver operating characteristics: hits against false alarms as a class's threshold falls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

#: The false-alarm rates at which curves are stored, so that they can be averaged over classes.
FALSE_ALARM_RATES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Curves:
    """One ROC a class, against all the others. NaN where the images lack either side."""

    hit_rate: NDArray[np.float64]  # (class, false-alarm rate)
    area: NDArray[np.float64]  # (class,): of the exact curve


def class_curves(scores: NDArray[np.floating], labels: NDArray[np.integer]) -> Curves:
    """Trace each class's ROC against all the others.

    Parameters
    ----------
    scores : ndarray of shape (image, class)
        Higher for a likelier class.
    labels : ndarray of shape (image,)
        Each image's class, as a column of `scores`.

    Returns
    -------
    Curves
        Hit rates at `FALSE_ALARM_RATES`, and areas.
    """
    images, classes = scores.shape
    curves = Curves(np.full((classes, len(FALSE_ALARM_RATES)), np.nan), np.full(classes, np.nan))
    sizes = np.bincount(labels, minlength=classes)
    members = np.split(np.argsort(labels), sizes.cumsum())
    for label in np.flatnonzero((sizes > 0) & (sizes < images)).tolist():
        every, own = np.sort(-scores[:, label]), np.sort(-scores[members[label], label])
        # The curve is flat but for a step at each score of the class's own, so only those count.
        steps = np.unique(own)
        right, passed = (_around(steps, some) for some in (own, every))
        alarms, hits = (passed - right) / (images - len(own)), right / len(own)
        curves.hit_rate[label] = np.interp(FALSE_ALARM_RATES, alarms, hits)
        curves.area[label] = np.trapezoid(hits, alarms)
    return curves


def _around(steps: NDArray[np.floating], ordered: NDArray[np.floating]) -> NDArray[np.int64]:
    """Count the values under each step and up to it, in turn, between none and all."""
    counts = np.zeros(2 * len(steps) + 2, np.int64)
    counts[1:-1:2] = ordered.searchsorted(steps)
    counts[2::2] = ordered.searchsorted(steps, "right")
    counts[-1] = len(ordered)
    return counts
