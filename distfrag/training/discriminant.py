"""Weigh the fragments in one box by Fisher's linear discriminant, for a class against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg.lapack import sposv

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.places import Place
from distfrag.host.compiled import kernel
from distfrag.model.parts import Part
from distfrag.model.votes import LEAST_DEVIATION

Floats = NDArray[np.float32]

#: A part has at most so many fragments from its own class, and so many from others.
_OWN_FRAGMENTS, _OTHER_FRAGMENTS = 32, 96
#: Added to the diagonal of the fragments' correlation matrix.
_SHRINKAGE = 1.0
#: A part is found from this share of its class's mean score, but never below so many deviations.
#: The share is under a half, since new images score less than those that chose the part.
_THRESHOLD_SHARE, _LEAST_THRESHOLD = 0.4, 1.0


@dataclass(frozen=True)
class Sample:
    """Log scores of candidates in some images of one class, and in some of others."""

    candidates: Candidates
    own: slice  # the class's candidates
    #: `(candidate, column)`: NaN where a score says nothing, as in the candidate's own source.
    scores: NDArray[np.float32]
    columns: NDArray[np.intp]  # (image,): those of `scores` that this class uses
    inside: NDArray[np.bool_]  # (image,): whether it is of the class
    #: `(fold, image)`: whether the fold learns from it. The first fold learns from all.
    seen: NDArray[np.bool_]
    usable: NDArray[np.bool_]  # (fold, own candidate): whether the fold sees its source
    #: The candidates in each box so far, the largest first. Folds and classes often share a box.
    contents: dict[Place, NDArray[np.intp]] = field(default_factory=dict)

    def table(self, rows: NDArray[np.intp], images: NDArray[np.intp]) -> Floats:
        """Give the scores of `rows[case, candidate]`, as `(case, image, candidate)`."""
        table = np.empty((len(rows), len(images), rows.shape[1]), np.float32)
        _gather(self.scores, rows, self.columns[images], table)
        return table

    def within(self, place: Place) -> NDArray[np.intp]:
        """Give the candidates that are cut from inside a box, the largest first."""
        if place not in self.contents:
            rows = np.flatnonzero(place.contains(self.candidates))
            areas = self.candidates.height[rows] * self.candidates.width[rows]
            self.contents[place] = rows[np.argsort(-areas, kind="stable")]
        return self.contents[place]


def discriminants(
    sample: Sample, cases: Sequence[tuple[int, Place]], merits: Floats
) -> tuple[list[Part], Floats]:
    """Make a part of the fragments in each of some boxes.

    They are worked on together, since threads are slower than one on calls as short as one box's.

    Parameters
    ----------
    sample
        The class's scores.
    cases
        Each box, after the fold whose images it learns from.
    merits : (fold, candidate)
        Start with those of the class's own candidates. One of 0 is not used.

    Returns
    -------
    parts : list of Part
        Without their sources.
    scores : (case, image)
        Their scores in each of the sample's images, seen or not.
    """
    members = [_members(sample, place, merits[fold]) for fold, place in cases]
    rows = np.zeros((len(cases), max(map(len, members))), np.intp)  # the padding gets no weight
    for padded, own in zip(rows, members, strict=True):
        padded[: len(own)] = own
    seen = sample.seen[[fold for fold, _ in cases]]
    outside = seen & ~sample.inside
    z = sample.table(rows, np.arange(seen.shape[1]))
    (mean, typical), (deviation, _) = moments(z, np.array([outside, seen & sample.inside]))
    _standardise(z, mean, deviation)
    gaps, weights = _or_zero((typical - mean) / deviation), np.zeros_like(mean)
    background = z * outside[..., np.newaxis]
    for case, scatter in enumerate(background.mT @ background):
        # Both sides of the equation are multiplied by the number of images.
        used, images = len(members[case]), np.count_nonzero(outside[case])
        scatter.flat[:: len(scatter) + 1] += _SHRINKAGE * images
        weights[case, :used] = sposv(scatter[:used, :used].T, gaps[case, :used] * images, True)[1]
    separations = np.sqrt(np.vecdot(weights, gaps))
    separations[separations == 0] = 1
    weights /= separations[:, np.newaxis]  # so that other classes' scores deviate by 1 at most

    thresholds = (_THRESHOLD_SHARE * separations).clip(_LEAST_THRESHOLD)
    on_scores, centres = _or_zero(weights / deviation), _or_zero(mean)
    terms = zip(cases, members, on_scores, centres, thresholds, strict=True)
    parts = [
        Part(place.box, -1, own, weight[: len(own)], centre[: len(own)], threshold)
        for (_, place), own, weight, centre, threshold in terms
    ]
    return parts, np.matvec(z, weights)


def moments(scores: Floats, sets: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Give the mean and deviation of `scores[case, image, candidate]` in `sets[set, case, image]`.

    Both are `(set, case, candidate)`. NaN scores are left out, and a set with no other gives NaN.
    """
    sums = np.zeros((3, *sets.shape[:2], scores.shape[2]), np.float32)
    _accumulate(scores, np.ascontiguousarray(sets), sums)
    sums[0, sums[0] == 0] = np.nan
    mean, square = sums[1:] / sums[0]
    return mean, np.sqrt(np.abs(square - mean * mean)) + LEAST_DEVIATION


def load_kernels() -> None:
    """Call each kernel on a toy, which compiles it if this machine has never done so."""
    scores, rows = np.zeros((1, 1, 1), np.float32), np.zeros((1, 1), np.intp)
    _gather(scores[0], rows, rows[0], scores)
    _standardise(scores, *(each[0] for each in moments(scores, np.ones((1, 1, 1), np.bool_))))


def _members(sample: Sample, place: Place, merits: Floats) -> NDArray[np.intp]:
    """Choose the fragments in a box: the class's own of most merit, and the largest of others'.

    Other classes' fragments take part, mostly with negative weights. They cancel what raises all
    scores in a box alike, such as pose and sharpness.
    """
    rows, start = sample.within(place), sample.own.start
    is_own = (start <= rows) & (rows < sample.own.stop)
    own = rows[is_own]
    own = own[merits[own - start] != 0]
    own = own[np.argsort(-merits[own - start], kind="stable")[:_OWN_FRAGMENTS]]
    return np.concatenate([own, rows[~is_own][:_OTHER_FRAGMENTS]])


def _or_zero(values: Floats) -> Floats:
    """Replace NaN in place. `nan_to_num` takes several times as long."""
    values[np.isnan(values)] = 0
    return values


@kernel
def _gather(scores: Floats, rows: NDArray[np.intp], columns: NDArray[np.intp], out: Floats) -> None:
    for case, own in enumerate(rows):
        for image in range(len(columns)):
            column, row = scores[:, columns[image]], out[case, image]
            for at in range(len(own)):
                row[at] = column[np.uintp(own[at])]


@kernel
def _accumulate(scores: Floats, sets: NDArray[np.bool_], sums: Floats) -> None:
    """Add the count, the sum and the sum of squares of each set's scores that are not NaN."""
    for index, case, image in np.ndindex(sets.shape):
        if sets[index, case, image]:
            count, total, square = sums[0, index, case], sums[1, index, case], sums[2, index, case]
            row = scores[case, image]
            for at in range(len(row)):
                known = not np.isnan(row[at])
                value = row[at] if known else np.float32(0)
                count[at] += np.float32(known)
                total[at] += value
                square[at] += value * value


@kernel
def _standardise(scores: Floats, means: Floats, deviations: Floats) -> None:
    """Turn scores into z-scores, and NaN into 0."""
    for case in range(len(scores)):
        mean, deviation = means[case], deviations[case]
        for image in range(scores.shape[1]):
            row = scores[case, image]
            for at in range(len(row)):
                z = (row[at] - mean[at]) / deviation[at]
                row[at] = np.float32(0) if np.isnan(z) else z
