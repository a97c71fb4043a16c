"""Weigh the fragments in one box by Fisher's linear discriminant, for a class against the rest."""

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
        """Give some of the scores, as `(image, candidate)`."""
        table = np.empty((len(images), len(rows)), np.float32)
        _gather(self.scores, rows, self.columns[images], table)
        return table

    def within(self, place: Place) -> NDArray[np.intp]:
        """Give the candidates that are cut from inside a box, the largest first."""
        if place not in self.contents:
            rows = np.flatnonzero(place.contains(self.candidates))
            areas = self.candidates.height[rows] * self.candidates.width[rows]
            self.contents[place] = rows[np.argsort(-areas, kind="stable")]
        return self.contents[place]


def discriminant(
    sample: Sample, place: Place, merits: Floats, seen: NDArray[np.bool_]
) -> tuple[Part, Floats]:
    """Make a part of the fragments in a box.

    Parameters
    ----------
    sample, place
        The class's scores, and the box.
    merits
        Start with those of the class's own candidates. One of 0 is not used.
    seen : (image,)
        The images to learn from.

    Returns
    -------
    part : Part
        Without its source.
    scores : (image,)
        Its score in each of the sample's images, seen or not.
    """
    rows, outside = _members(sample, place, merits), seen & ~sample.inside
    z = sample.table(rows, np.arange(len(seen)))
    (mean, typical), (deviation, _) = moments(z, np.array([outside, seen & sample.inside]))
    _standardise(z, mean, deviation)
    gap, background = _or_zero((typical - mean) / deviation), z.compress(outside, axis=0)
    # Both sides of the equation are multiplied by the number of images.
    scatter = background.T @ background
    scatter.flat[:: len(rows) + 1] += _SHRINKAGE * len(background)
    weights = sposv(scatter.T, gap * len(background), lower=True, overwrite_a=True)[1]
    separation = np.sqrt(weights @ gap) or 1
    weights /= separation  # so that other classes' scores deviate by 1 at most

    threshold = max(_THRESHOLD_SHARE * separation, _LEAST_THRESHOLD)
    part = Part(place.box, -1, rows, _or_zero(weights / deviation), _or_zero(mean), threshold)
    return part, z @ weights


def moments(scores: Floats, sets: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Give the mean and deviation of `scores[image, candidate]` in each of `sets[set, image]`.

    NaN scores are left out, and a set with no other gives NaN.
    """
    sums = np.zeros((3, len(sets), scores.shape[1]), np.float32)
    _accumulate(scores, np.ascontiguousarray(sets), sums)
    sums[0, sums[0] == 0] = np.nan
    mean, square = sums[1:] / sums[0]
    return mean, np.sqrt(np.abs(square - mean * mean)) + LEAST_DEVIATION


def load_kernels() -> None:
    """Call each kernel on a toy, which compiles it if this machine has never done so."""
    scores, index = np.zeros((1, 1), np.float32), np.zeros(1, np.intp)
    _gather(scores, index, index, scores)
    _standardise(scores, *(each[0] for each in moments(scores, np.ones((1, 1), np.bool_))))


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
    for image in range(len(columns)):
        column, row = scores[:, columns[image]], out[image]
        for at in range(len(rows)):
            row[at] = column[np.uintp(rows[at])]


@kernel
def _accumulate(scores: Floats, sets: NDArray[np.bool_], sums: Floats) -> None:
    """Add the count, the sum and the sum of squares of each set's scores that are not NaN."""
    for index in range(len(sets)):
        count, total, square = sums[0, index], sums[1, index], sums[2, index]
        for image in range(len(scores)):
            if sets[index, image]:
                row = scores[image]
                for at in range(len(row)):
                    known = not np.isnan(row[at])
                    value = row[at] if known else np.float32(0)
                    count[at] += np.float32(known)
                    total[at] += value
                    square[at] += value * value


@kernel
def _standardise(scores: Floats, mean: Floats, deviation: Floats) -> None:
    """Turn scores into z-scores, and NaN into 0."""
    for image in range(len(scores)):
        row = scores[image]
        for at in range(len(row)):
            z = (row[at] - mean[at]) / deviation[at]
            row[at] = np.float32(0) if np.isnan(z) else z
