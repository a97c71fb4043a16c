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


def roc(
    scores: NDArray[np.floating], inside: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the false-alarm and hit rates at each distinct score, from the highest down.

    >>> roc(np.array([3.0, 2.0, 2.0, 1.0]), np.array([True, True, False, False]))
    (array([0. , 0. , 0.5, 1. ]), array([0. , 0.5, 1. , 1. ]))
    """
    order = np.argsort(-scores)
    last_of_tie = np.flatnonzero(np.diff(scores[order], append=np.inf))
    hits = np.append(0, np.cumsum(inside[order])[last_of_tie])
    alarms = np.append(0, last_of_tie + 1) - hits
    return alarms / alarms[-1], hits / hits[-1]


def class_curves(scores: NDArray[np.floating], labels: NDArray[np.integer]) -> Curves:
    """Trace each class's ROC from `scores[image, class]`."""
    classes = scores.shape[1]
    curves = Curves(np.full((classes, len(FALSE_ALARM_RATES)), np.nan), np.full(classes, np.nan))
    for label in range(classes):
        inside = labels == label
        if inside.any() and not inside.all():
            alarms, hits = roc(scores[:, label], inside)
            curves.hit_rate[label] = np.interp(FALSE_ALARM_RATES, alarms, hits)
            curves.area[label] = np.trapezoid(hits, alarms)
    return curves
