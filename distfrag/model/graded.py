"""The default recogniser: graded scores, in an image and its mirror image, under ridge weights.

The two views' mean is the same for an image and its mirror image, and their difference changes
sign. A face's identity lies almost wholly in the mean, and an arrow's in the difference. Giving
the difference a small weight, rather than none, gains what mirroring gains on faces, and still
tells left from right when nothing else does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.templates import TOP_LEVEL
from distfrag.model.training import Lesson, Levels
from distfrag.model.votes import Evidence, Votes

#: A grade is -log(_CEILING - NCC), which spreads out the good matches but stays finite.
_CEILING = 1.05
#: Added to a fragment's spread of grades, so that a nearly constant one is not magnified.
_LEAST_SPREAD = 0.01


class Tuning(NamedTuple):
    """What validation chooses."""

    penalty: float  # of the ridge, where a typical image's kernel with itself is 1
    handedness: float  # the weight of the views' difference, where their mean has 1


#: The first is used where there is nothing to validate on.
TUNINGS = tuple(
    Tuning(penalty, handedness) for handedness in (0.15, 1.0) for penalty in (0.1, 0.02, 0.5)
)


@dataclass(frozen=True)
class GradedVotes(Votes):
    """Weights on how much better or worse than usual each fragment matches."""

    usual: NDArray[np.float32]  # (view, fragment): mean grade in the training images
    spread: NDArray[np.float32]  # (fragment,)
    stand_in: NDArray[np.float32]  # (view, fragment): mean grade in its own class
    handedness: float

    @property
    def tallies(self) -> dict[str, slice]:
        """Both families together."""
        return {"mixed": slice(None)}

    def evidence(self, levels: Levels) -> Evidence:
        """Give standardised grades."""
        return _standardised(grades(levels), self.usual, self.spread)

    def resemblance(self, evidence: Evidence, scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Give the best score, against how far the image is from a usual one in any direction."""
        distance = np.sqrt(np.square(evidence.mean(axis=0)).mean(axis=0))
        return np.asarray(scores.max(axis=1) / (distance + _LEAST_SPREAD))

    def features(self, levels: Levels) -> NDArray[np.float32]:
        """Blend the two views as the tuning weighs them.

        A fragment's perfect match with its own source is replaced, as it is in training.
        """
        values = np.where(levels[0] == TOP_LEVEL, self.stand_in[..., np.newaxis], grades(levels))
        plain, mirror = _standardised(values, self.usual, self.spread)
        return np.asarray(
            (plain + mirror + np.sqrt(self.handedness, dtype=np.float32) * (plain - mirror)).T / 2
        )


def grades(levels: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Grade scores.

    >>> grades(np.array([0, TOP_LEVEL], np.uint16)).round(2)
    array([-0.05,  3.  ], dtype=float32)
    """
    values = np.multiply(levels, np.float32(-1 / TOP_LEVEL), order="C")
    values += _CEILING
    graded: NDArray[np.float32] = np.negative(np.log(values, out=values), out=values)
    return graded


def _stand_ins(lesson: Lesson, values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give each fragment's mean of `values` over the other images of its source's class.

    Where there is no other, as in a fold of a small class, its best value elsewhere serves.
    """
    rows, source = np.arange(len(lesson.fragments)), lesson.fragments.source
    own = lesson.labels[source]
    others = np.bincount(lesson.labels)[own] - 1
    sums = (
        np.add.reduceat(values, lesson.class_starts, axis=2)[:, rows, own] - values[:, rows, source]
    )
    means: NDArray[np.float32] = (sums / np.maximum(others, 1)).astype(np.float32)
    elsewhere = source[others == 0, np.newaxis] != np.arange(values.shape[2])
    means[:, others == 0] = values[:, others == 0].max(axis=2, where=elsewhere, initial=0)
    return means


def fit_graded(lesson: Lesson, tunings: Sequence[Tuning]) -> Iterator[GradedVotes]:
    """Regress the classes on the fragments' grades, once for each tuning."""
    values, count = grades(lesson.levels), len(lesson.fragments)
    values[:, np.arange(count), lesson.fragments.source] = stand_in = _stand_ins(lesson, values)
    usual, spread = values.mean(axis=2), values.mean(axis=0).std(axis=1) + np.float32(_LEAST_SPREAD)
    # In place, the views become their mean and half their difference.
    mean, difference = parts = _standardised(values, usual, spread)
    difference -= mean
    difference *= -0.5
    mean -= difference
    mean -= mean.mean(axis=0)  # how well an image matches everything says nothing of its class

    sizes = np.bincount(lesson.labels[lesson.original])
    targets = np.eye(len(sizes), dtype=np.float32)[lesson.labels]
    ridge = _Ridge(parts, targets - targets.mean(axis=0))
    for tuning in tunings:
        on_mean, on_difference = ridge.solve(
            np.array([1 / count, tuning.handedness / count], np.float32), tuning.penalty
        )
        weights = np.stack([on_mean + on_difference, on_mean - on_difference]) / 2
        yield GradedVotes(_evened(weights, sizes), usual, spread, stand_in, tuning.handedness)


def _evened(weights: NDArray[np.float32], sizes: NDArray[np.int64]) -> NDArray[np.float32]:
    """Give classes of each size the same mean norm of weights: ridge mutes the small ones."""
    norms = np.sqrt(np.einsum("vfc,vfc->c", weights, weights)) + 1e-12
    typical = np.bincount(sizes, norms)[sizes] / np.bincount(sizes)[sizes]
    weights *= (norms.mean() / typical).astype(np.float32)
    return weights


def _standardised(
    values: NDArray[np.float32], usual: NDArray[np.float32], spread: NDArray[np.float32]
) -> Evidence:
    values -= usual[..., np.newaxis]
    values /= spread[:, np.newaxis]
    return values


class _Ridge:
    """Ridge regression on `parts[part, feature, image]`, through the smaller Gram matrix."""

    def __init__(self, parts: NDArray[np.float32], targets: NDArray[np.float32]) -> None:
        self._parts, self._targets = parts, targets
        self._features = parts.reshape(-1, parts.shape[2])
        self._dual = len(targets) <= len(self._features)
        self._grams = (
            [part.T @ part for part in parts] if self._dual else [self._features @ self._features.T]
        )

    def solve(self, variances: NDArray[np.float32], penalty: float) -> Any:
        """Give weights `(part, feature, class)`, each part's having its own prior variance."""
        if self._dual:
            system = sum(
                variance * gram for variance, gram in zip(variances, self._grams, strict=True)
            )
            duals = _solve(system, penalty, self._targets)
            return variances[:, np.newaxis, np.newaxis] * (self._parts @ duals)
        penalties = np.repeat(penalty / variances, self._parts.shape[1])
        return _solve(self._grams[0], penalties, self._features @ self._targets).reshape(
            *self._parts.shape[:2], -1
        )


def _solve(gram: Any, penalties: Any, right: NDArray[np.float32]) -> NDArray[np.float32]:
    system = gram.astype(np.float64)
    system[np.diag_indices_from(system)] += penalties
    return np.linalg.solve(system, right).astype(np.float32)
