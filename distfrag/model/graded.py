"""The default recogniser: graded scores, in an image and its mirror image, under ridge weights.

The two views' mean is the same for an image and its mirror image, and their difference changes
sign. A face's identity lies almost wholly in the mean, and an arrow's in the difference. Giving
the difference a small weight, rather than none, gains what mirroring gains on faces, and still
tells left from right when nothing else does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.templates import TOP_LEVEL
from distfrag.model.ridge import Parts, Ridge
from distfrag.model.training import Lesson, Levels
from distfrag.model.votes import Evidence, Votes

#: A grade is -log(_CEILING - NCC), which spreads out the good matches but stays finite.
_CEILING = 1.05
#: Added to a fragment's spread of grades, so that a nearly constant one is not magnified.
_LEAST_SPREAD = 0.01
#: So many grades are kept between the passes of a fit.
KEPT_GRADES = 2**26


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


class _Features:
    """Lessons' standardised grades, worked out again a lesson at a time if they are many."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._lessons, self._scales = lessons, []
        self._kept: list[Parts] = []
        self.count = sum(len(lesson.fragments) for lesson in lessons)
        self._overall = np.zeros(len(lessons[0].labels), np.float32)
        for lesson in lessons:
            values = grades(lesson.levels)
            values[_own_sources(lesson)] = stand_in = _stand_ins(lesson, values)
            usual = values.mean(axis=2)
            spread = values.mean(axis=0).std(axis=1) + np.float32(_LEAST_SPREAD)
            self._scales.append((usual, spread, stand_in))
            parts = _parts(_standardised(values, usual, spread))
            self._overall += parts[0].sum(axis=0) / self.count
            if 2 * self.count * len(self._overall) <= KEPT_GRADES:
                self._kept.append(parts)
        for parts in self._kept:
            self._centre(parts)
        self.usual, self.spread, self.stand_in = (
            np.concatenate(each, axis=-1) for each in zip(*self._scales, strict=True)
        )

    def batches(self) -> Iterable[Parts]:
        """Give each lesson's `(part, fragment, image)`."""
        return self._kept or map(self._again, self._lessons, self._scales)

    def _again(self, lesson: Lesson, scale: tuple[NDArray[np.float32], ...]) -> Parts:
        (usual, spread, stand_in), values = scale, grades(lesson.levels)
        values[_own_sources(lesson)] = stand_in
        return self._centre(_parts(_standardised(values, usual, spread)))

    def _centre(self, parts: Parts) -> Parts:
        parts[0] -= self._overall  # how well an image matches everything says nothing of its class
        return parts


def _own_sources(lesson: Lesson) -> tuple[Any, ...]:
    return slice(None), np.arange(len(lesson.fragments)), lesson.fragments.source


def _parts(views: Evidence) -> Parts:
    """Turn the two views, in place, into their mean and half their difference."""
    mean, difference = views
    difference -= mean
    difference *= -0.5
    mean -= difference
    return views


def fit_graded(lessons: Sequence[Lesson], tunings: Sequence[Tuning]) -> Iterator[GradedVotes]:
    """Regress the classes on the fragments' grades, once for each tuning.

    The lessons have the same images, and a batch of the fragments each.
    """
    features, labels = _Features(lessons), lessons[0].labels
    sizes = np.bincount(labels[lessons[0].original])
    targets = np.eye(len(sizes), dtype=np.float32)[labels]
    ridge = Ridge(features.batches, 2 * features.count, targets - targets.mean(axis=0))
    for tuning in tunings:
        variances = np.divide([1, tuning.handedness], features.count, dtype=np.float32)
        by_view = [
            np.stack([on_mean + on_difference, on_mean - on_difference]) / 2
            for on_mean, on_difference in ridge.solve(variances, tuning.penalty)
        ]
        weights = _evened(np.concatenate(by_view, axis=1), sizes)
        del by_view
        yield GradedVotes(
            weights, features.usual, features.spread, features.stand_in, tuning.handedness
        )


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
