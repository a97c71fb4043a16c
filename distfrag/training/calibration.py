"""Fit, on held-out images, what turns scores into decisions, probabilities and rejections."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtri, stdtrit

from distfrag.model.calibration import FEWEST_CLASSES, STEPS_PER_CLASS
from distfrag.training.folds import FOLDS

#: These find the inverse temperature to one part in ten thousand.
_HALVINGS = 17
#: The logit adjustments that are tried, in units of a ridge's targets.
_ADJUSTMENTS = np.linspace(0, 0.3, 31)
#: Over the number of classes, the least adjustment where a class has under so many images
#: held out, which are too few to place its boundary by.
_UNVALIDATED_ADJUSTMENT, _FEWEST_JUDGED = 0.3, 4


@dataclass(frozen=True)
class Scaling:
    """What is done to class scores: each gets `adjustment * rarity`, and all go through a softmax.

    Fragments that were selected on a class's few images match its new ones less well, so a small
    class's scores fall short by more than a large one's. Logit adjustment (Menon et al. 2021)
    makes up for that.
    """

    inverse_temperature: float
    adjustment: float
    loss: float = np.inf  # the held-out labels' cross-entropy under these


def rarity(class_sizes: NDArray[np.number]) -> NDArray[np.float32]:
    """Give minus the logarithm of each class's size, centred.

    >>> rarity(np.array([100, 1])).round(1)
    array([-2.3,  2.3], dtype=float32)
    """
    logs = np.log(class_sizes / class_sizes.max())
    return np.asarray(logs.mean() - logs, np.float32)


def fold_rarity(class_sizes: NDArray[np.integer]) -> NDArray[np.float32]:
    """Give the rarities in a typical fold. Its true sizes would betray what it holds out."""
    return rarity(np.maximum(class_sizes - np.maximum(class_sizes / FOLDS, 1), 1))


def adjustments(class_sizes: NDArray[np.integer], held_out: NDArray[np.integer]) -> list[float]:
    """List the logit adjustments worth trying, given the labels of the held-out images."""
    least = _UNVALIDATED_ADJUSTMENT / len(class_sizes)
    if np.ptp(class_sizes) == 0:
        return [0.0]
    if len(np.unique(fold_rarity(class_sizes)[held_out])) < 2:  # they cannot tell
        return [least]
    all_judged = np.bincount(held_out, minlength=len(class_sizes)).min() >= _FEWEST_JUDGED
    return [value for value in _ADJUSTMENTS.tolist() if all_judged or value >= least]


def fit_scaling(
    scores: NDArray[np.floating],
    labels: NDArray[np.integer],
    rarities: NDArray[np.float32],
    tried: list[float],
) -> Scaling:
    """Find the scaling under which held-out labels are likeliest, with all classes equally so."""
    fits = ((value, *fit_temperature(scores + value * rarities, labels)) for value in tried)
    adjustment, inverse_temperature, loss = min(fits, key=lambda fit: round(fit[2], 4))
    return Scaling(inverse_temperature, adjustment, loss)


def fit_temperature(
    scores: NDArray[np.floating], labels: NDArray[np.integer]
) -> tuple[float, float]:
    """Find the inverse temperature that minimises the balanced cross-entropy, and that loss.

    One image's worth of doubt goes to each image's best wrong class (as in Platt scaling), so
    a few flawless images do not make for certainty.
    """
    rows, weights = np.arange(len(labels)), 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    behind = scores - scores.max(axis=1, keepdims=True)
    wrong = behind.copy()
    wrong[rows, labels] = -np.inf
    doubt = 1 / (1 / np.sum(weights**2) + 2)
    aim = weights @ ((1 - doubt) * behind[rows, labels] + doubt * wrong.max(axis=1))
    low, high = np.log([1e-3, 1e3]) - np.log(scores.std() or 1)
    for _ in range(_HALVINGS):  # the loss is convex, so bisect on its slope
        factor = float(np.exp(middle := (low + high) / 2))
        odds = np.exp(np.maximum(factor * behind, -60))  # denormal numbers are slow
        expected = np.vecdot(odds, behind) / (total := odds.sum(axis=1))
        low, high = (low, middle) if weights @ expected > aim else (middle, high)
    return factor, float(weights @ np.log(total) - factor * aim)


def impostor_quantiles(
    open_set_scores: NDArray[np.floating], labels: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Predict the quantiles of new strangers' scores from those of the classes left out.

    Images of one class score alike, so the evidence is the classes, not the images. As in a
    prediction interval, the spread is widened from the normal distribution's to Student's.
    """
    classes = len(np.unique(labels))
    if classes < FEWEST_CLASSES:
        return np.empty(0, np.float32)
    steps = min(STEPS_PER_CLASS * classes, len(labels) + 1)
    shares = np.arange(1, steps) / steps
    quantiles = np.quantile(open_set_scores, shares, method="weibull")
    tail = np.abs(shares - 0.5).clip(1e-3) + 0.5
    widening = stdtrit(classes - 1, tail) / ndtri(tail) * np.sqrt((classes + 1) / (classes - 1))
    median = np.median(open_set_scores)
    return np.asarray(median + (quantiles - median) * widening, np.float32)


def growth(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float32]:
    """Say by what factor each row's median has grown, or 1 if it has not.

    >>> growth(np.array([[1.0, 2, 9], [0, 0, 0]]), np.array([[3.0], [1]]))
    array([1.5, 1. ], dtype=float32)
    """
    old, new = np.median(before, axis=1), np.median(after, axis=1)
    return np.divide(new, old, out=np.ones(len(old), np.float32), where=(new > old) & (old > 0))
