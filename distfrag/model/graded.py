"""The default recogniser: graded scores, in an image and its mirror image, under ridge weights.

The two views' mean is the same for an image and its mirror image, and their difference changes
sign. A face's identity lies almost wholly in the mean, and an arrow's in the difference. Giving
the difference a small weight, rather than none, gains what mirroring gains on faces, and still
tells left from right when nothing else does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.compiled import kernel
from distfrag.fragments.templates import TOP_LEVEL
from distfrag.model.ridge import Parts, Ridge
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


_GRADES = grades(np.arange(2**16).astype(np.uint16))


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


@dataclass(frozen=True)
class Marked:
    """A lesson, and what standardises its grades."""

    lesson: Lesson
    usual: NDArray[np.float32]
    spread: NDArray[np.float32]
    stand_in: NDArray[np.float32]
    total: NDArray[np.float32]  # (image,): the sum over fragments of the views' standardised mean

    def parts(self, overall: NDArray[np.float32]) -> Parts:
        """Give the views' mean, less each image's `overall` one, and half their difference."""
        levels, sources = self.lesson.levels, self.lesson.fragments.source.astype(np.int64)
        parts = np.empty(levels.shape, np.float32)
        scale = self.usual, self.spread, self.stand_in
        _fill_parts(np.ascontiguousarray(levels), _GRADES, sources, scale, overall, parts)
        return parts


def mark(lesson: Lesson) -> Marked:
    """Measure a lesson's grades, with a stand-in for each fragment's match with its own source."""
    values, sources = grades(lesson.levels), lesson.fragments.source
    values[:, np.arange(len(sources)), sources] = stand_in = _stand_ins(lesson, values)
    usual, mean = values.mean(axis=2), values.mean(axis=0)
    spread = mean.std(axis=1) + np.float32(_LEAST_SPREAD)
    total = _standardised(mean, usual.mean(axis=0), spread).sum(axis=0)
    return Marked(lesson, usual, spread, np.ascontiguousarray(stand_in), total)


@kernel
def _fill_parts(
    levels: Levels,
    table: NDArray[np.float32],
    sources: NDArray[np.int64],
    scale: tuple[NDArray[np.float32], ...],
    overall: NDArray[np.float32],
    parts: Parts,
) -> None:
    usual, spread, stand_in = scale
    for row in range(len(sources)):
        plain, mirror, half = parts[0, row], parts[1, row], np.float32(0.5) / spread[row]
        for view in range(2):
            for image in range(len(overall)):
                parts[view, row, image] = table[levels[view, row, image]]
            parts[view, row, sources[row]] = stand_in[view, row]
        for image in range(len(overall)):
            a, b = plain[image] - usual[0, row], mirror[image] - usual[1, row]
            plain[image], mirror[image] = (a + b) * half - overall[image], (a - b) * half


def fit_graded(batches: Sequence[Marked], tunings: Sequence[Tuning]) -> Iterator[GradedVotes]:
    """Regress the classes on the grades of batches of fragments, once for each tuning.

    Grades take twice the memory of scores, so each pass works them out again.
    """
    usual, spread, stand_in = (
        np.concatenate([getattr(batch, name) for batch in batches], axis=-1)
        for name in ("usual", "spread", "stand_in")
    )
    # How well an image matches everything says nothing of its class.
    overall = np.sum([batch.total for batch in batches], axis=0) / np.float32(len(spread))
    labels = batches[0].lesson.labels
    sizes = np.bincount(labels[batches[0].lesson.original])
    targets = np.eye(len(sizes), dtype=np.float32)[labels]
    targets -= targets.mean(axis=0)
    ridge = Ridge(lambda: (batch.parts(overall) for batch in batches), 2 * len(spread), targets)
    for tuning in tunings:
        variances = np.divide([1, tuning.handedness], len(spread), dtype=np.float32)
        weights, done = np.empty((2, len(spread), len(sizes)), np.float32), 0
        for on_mean, on_difference in ridge.solve(variances, tuning.penalty):
            rows = slice(done, done := done + len(on_mean))
            weights[0, rows] = (on_mean + on_difference) / 2
            weights[1, rows] = (on_mean - on_difference) / 2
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
