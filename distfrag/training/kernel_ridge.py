"""The default recogniser's regression in miniature, for samples whose kernels fit in memory.

A fold holds out equally many images of each class. Leaving out one image alone would make its
class the smallest, and so bias every score against it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import log_softmax

from distfrag.model.votes import LEAST_DEVIATION
from distfrag.training.relevance import relevance

_FOLDS, _PENALTY = 6, 0.1
#: The prior variance of an intercept. Without one, centred features would give the left-out image
#: away, as minus the sum of the others.
_INTERCEPT = 100
#: Each outcome gets the best of these. Larger ones would only magnify chance in easy sets.
_INVERSE_TEMPERATURES = (1, 2, 3, 4, 6, 8, 11, 15, 20)

#: Each channel's `(fold, image, image)` inner products.
Kernels = dict[str, NDArray[np.float32]]


class Outcome(NamedTuple):
    """How each image fares when it is held out."""

    loss: NDArray[np.float64]  # cross-entropy

    @property
    def probability(self) -> float:
        """The geometric mean of what the right classes get."""
        return float(np.exp(-self.loss.mean()))


def held_out(labels: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Deal ascending labels out as `(fold, image)`. A class's only image is in no fold.

    >>> held_out(np.array([0, 0, 1, 2, 2])).astype(int).tolist()
    [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1]]
    """
    sizes = np.bincount(labels)
    folds = np.arange(min(_FOLDS, int(sizes.max())))[:, np.newaxis]
    rank = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return np.asarray((rank % _FOLDS == folds) & (sizes[labels] > 1))


def fold_kernels(
    scores: NDArray[np.float32], sources: NDArray[np.integer], labels: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Standardise and weigh log scores as each fold's training images would, and multiply them.

    Parameters
    ----------
    scores : (fragment, image)
        Log scores.
    sources : (fragment,)
        The image that each is cut from. A fold does not use those of its held-out images.
    labels : (image,)
        Ascending classes, numbered from 0.

    Returns
    -------
    ndarray of shape (fold, image, image)
    """
    kernels = []
    for held in held_out(labels):
        values, own = scores[~held[sources]], sources[~held[sources]]
        others = np.not_equal.outer(own, np.arange(len(labels))) & ~held
        mates = others & np.equal.outer(labels[own], labels)
        count, best = mates.sum(axis=1), values.max(axis=1, where=others, initial=0)
        typical = np.sum(values * mates, axis=1) / count.clip(1)
        values[np.arange(len(own)), own] = np.where(count, typical, best)

        values -= values[:, ~held].mean(axis=1, keepdims=True)
        members = np.eye(labels[-1] + 1, dtype=np.float32)[labels] * ~held[:, np.newaxis]
        between = np.square(values @ members) @ (1 / members.sum(axis=0)) / members.sum()
        total = values[:, ~held].var(axis=1)
        values *= (relevance(between, total) / (np.sqrt(total) + LEAST_DEVIATION))[:, np.newaxis]
        kernels.append(values.T @ values)
    return np.array(kernels)


def cross_validate(kernels: Sequence[NDArray[np.float32]], labels: NDArray[np.integer]) -> Outcome:
    """Judge each image that has a classmate, by a ridge regression on the other folds.

    Parameters
    ----------
    kernels : (channel, fold, image, image)
        From `fold_kernels`.
    labels : (image,)
        The same labels.
    """
    targets, folds = np.eye(labels[-1] + 1)[labels], held_out(labels)
    scores = np.zeros_like(targets)
    for held, kernel in zip(folds, np.sum(kernels, axis=0), strict=True):
        scaled = kernel[:, ~held] / (kernel.diagonal()[~held].mean() or 1)
        system = scaled[~held] + _PENALTY * np.eye(scaled.shape[1])
        centred = targets[~held] - targets[~held].mean(axis=0)
        scores[held] = scaled[held] @ np.linalg.solve(system, centred)
    judged = np.flatnonzero(folds.any(axis=0))
    losses = (
        -log_softmax(factor * scores, axis=1)[judged, labels[judged]]
        for factor in _INVERSE_TEMPERATURES
    )
    return Outcome(min(losses, key=np.sum))


def dual_ridge(
    kernel: NDArray[np.floating], targets: NDArray[np.floating]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Fit `targets[image, output]` with an intercept. Give the duals, and leave-one-out scores."""
    inverse = np.linalg.inv(kernel + _PENALTY * np.eye(len(kernel)) + _INTERCEPT)
    duals = inverse @ targets
    return duals, targets - duals / np.diag(inverse)[:, np.newaxis]
