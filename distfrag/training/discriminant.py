"""One class's parts: a linear discriminant in each of its best boxes, and how well that holds.

A fold chooses boxes, fragments, weights and thresholds anew. Checking only the weights would
flatter, since the best of hundreds of boxes looks good even where nothing tells the class.
"""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.places import Place, best_places
from distfrag.model.parts import PARTS_PER_CLASS, Part
from distfrag.model.votes import LEAST_DEVIATION

#: A part has at most so many fragments from its own class, and so many from others.
_OWN_FRAGMENTS, _OTHER_FRAGMENTS = 32, 96
#: A class with fewer candidates borrows the rest, to find where others' fragments fail to match.
_FRAGMENTS_FOR_PLACES = 1200
#: Boxes are compared against about so many images of other classes.
_OTHERS_FOR_PLACES = 64
#: Added to the diagonal of the fragments' correlation matrix.
_SHRINKAGE = 1.0
#: A part is found from this share of its class's mean score, but never below so many deviations.
#: The share is under a half, since new images score less than those that chose the part.
_THRESHOLD_SHARE, _LEAST_THRESHOLD = 0.4, 1.0
#: Of the t-test against chance. It is strict because a class has several parts, and because folds
#: share most of their images, so that held-out scores are not independent.
_LEVEL = 0.002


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


def fit_parts(sample: Sample, shape: tuple[int, ...], *, aligned: bool) -> list[Part]:
    """Choose a class's parts, and rank them by the scores of images that did not choose them.

    Parameters
    ----------
    sample
        The parts' `rows` index its candidates.
    shape, aligned
        As for `best_places`.
    """
    own, every = sample.candidates[sample.own], np.arange(len(sample.candidates))
    spare = np.delete(every, sample.own)
    spare = spaced(spare, max(0, _FRAGMENTS_FOR_PLACES - len(own)) * aligned)
    rows = np.append(every[sample.own], spare)
    guides, (merits, held_out_merits) = sample.candidates[rows], _merits(sample, rows)
    final, *folds = best_places(guides, merits, shape, PARTS_PER_CLASS, aligned=aligned)
    parts = [
        replace(
            _discriminant(sample, place, merits[0], sample.seen[0])[0],
            source=place.best_source(own, merits[0, : len(own)]),
        )
        for place in final
    ]
    if not (folds and final):
        return parts

    # An image is judged by the part that stands for each final one in the fold that held it out.
    scores = np.zeros((len(final), len(sample.inside)), np.float32)
    found, support = np.zeros(scores.shape, np.bool_), np.zeros(len(final))
    for fold, places in enumerate(folds, 1):
        merit, seen = merits[fold], sample.seen[fold]
        for index, place in _counterparts(final, places):
            support[index] += place.shares(guides) @ (merit.clip(0) * held_out_merits[fold])
            part, all_scores = _discriminant(sample, place, merit, seen)
            scores[index, ~seen] = all_scores[~seen]
            found[index, ~seen] = all_scores[~seen] >= part.threshold
    judged = ~sample.seen.all(axis=0)
    inside, outside = judged & sample.inside, judged & ~sample.inside
    significant = _t_test(scores[:, inside], scores[:, outside])
    hits, alarms = _hit_rates(found[:, inside]), found[:, outside].mean(axis=1)
    beats_chance = significant & (np.rint(hits * inside.sum()) > alarms * inside.sum())
    return [
        replace(
            parts[index],
            held_out=int(inside.sum()),
            hit_rate=hits[index],
            false_alarm_rate=alarms[index],
            shown=beats_chance[index],
        )
        for index in np.lexsort((-support, ~beats_chance))
    ]


def spaced(values: NDArray[Any], most: int) -> NDArray[Any]:
    """Take at most so many values, evenly spaced."""
    count = min(most, len(values))
    return values[np.arange(count) * len(values) // max(count, 1)]


def _merits(sample: Sample, rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """Give the mean z-scores of the class's images, as `(seen or held out, fold, row)`.

    The rows start with its own candidates. For any others, the merit is in matching badly.
    """
    others = np.flatnonzero(~sample.inside)
    others = others[np.argsort(sample.seen[:, others].argmin(axis=0), kind="stable")]  # by fold
    others = spaced(others, _OTHERS_FOR_PLACES)
    scores, seen = sample.scores[rows], sample.seen[:, sample.inside]
    mean, deviation = _moments(scores.take(sample.columns[others], 1), sample.seen[:, others])
    typical, _ = _moments(scores.take(sample.columns[sample.inside], 1), np.vstack([seen, ~seen]))
    typical = typical.reshape(2, *mean.shape)
    signs = np.pad(
        sample.usable.astype(np.int8),
        [(0, 0), (0, len(rows) - sample.usable.shape[1])],
        constant_values=-1,
    )
    return _or_zero(((typical - mean) / deviation * signs).astype(np.float32))


def _moments(
    scores: NDArray[np.float32], seen: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give the mean and deviation of `scores[row, image]` in each fold. Without any, give NaN."""
    weights, values = seen.astype(np.float32), _or_zero(scores.copy()).T
    counts = weights @ (values == scores.T).astype(np.float32)
    counts[counts == 0] = np.nan
    mean = weights @ values / counts
    return mean, np.sqrt(np.abs(weights @ np.square(values) / counts - mean**2)) + LEAST_DEVIATION


def _discriminant(
    sample: Sample, place: Place, merits: NDArray[np.float32], seen: NDArray[np.bool_]
) -> tuple[Part, NDArray[np.float32]]:
    """Weigh the fragments in a box by Fisher's discriminant, and score all the sample's images."""
    from scipy.linalg.lapack import sposv

    rows = _members(sample, place, merits)
    scores = sample.scores[rows].take(sample.columns, axis=1)
    inside, outside = seen & sample.inside, seen & ~sample.inside
    (mean, typical), (deviation, _) = _moments(scores, np.array([outside, inside]))
    scores -= mean[:, np.newaxis]
    z = _or_zero(np.divide(scores, deviation[:, np.newaxis], out=scores))
    gap, background = _or_zero((typical - mean) / deviation), z.compress(outside, axis=1)
    covariance = background @ background.T
    covariance /= background.shape[1]
    covariance.flat[:: len(rows) + 1] += _SHRINKAGE
    weights = sposv(covariance.T, gap, lower=True, overwrite_a=True)[1]
    separation = np.sqrt(weights @ gap) or 1
    weights /= separation  # so that other classes' scores deviate by 1 at most

    threshold = max(_THRESHOLD_SHARE * separation, _LEAST_THRESHOLD)
    part = Part(place.box, -1, rows, _or_zero(weights / deviation), _or_zero(mean), threshold)
    return part, weights @ z


def _or_zero(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Replace NaN in place. `nan_to_num` takes several times as long."""
    values[np.isnan(values)] = 0
    return values


def _members(sample: Sample, place: Place, merits: NDArray[np.float32]) -> NDArray[np.intp]:
    """Choose the fragments in a box: the class's own of most merit, and the largest of others'.

    Other classes' fragments take part, mostly with negative weights. They cancel what raises all
    scores in a box alike, such as pose and sharpness.
    """
    candidates, contained = sample.candidates, place.contains(sample.candidates)
    merits = merits[: sample.own.stop - sample.own.start]
    own = np.flatnonzero(contained[sample.own] & (merits != 0))
    own = sample.own.start + own[np.argsort(-merits[own], kind="stable")[:_OWN_FRAGMENTS]]
    contained[sample.own] = False
    others = np.flatnonzero(contained)
    areas = candidates.height[others] * candidates.width[others]
    return np.append(own, others[np.argsort(-areas, kind="stable")[:_OTHER_FRAGMENTS]])


def _counterparts(final: list[Place], places: list[Place]) -> list[tuple[int, Place]]:
    """Pair a fold's boxes one to one with the final ones, so that they overlap most.

    Each is used, however badly it fits: keeping only those that the held-out images have helped
    to confirm would flatter.
    """
    count = min(len(final), len(places))
    shared = [[one.shared(place) for place in places] for one in final]
    order = max(
        permutations(range(len(final)), count),
        key=lambda order: sum(shared[one][place] for place, one in enumerate(order)),
    )
    return list(zip(order, places, strict=False))


def _hit_rates(found: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Estimate hit rates from `found[part, image]`, shrunk towards their mean as James-Stein's are.

    The best of several counts is partly luck, and would not repeat on new images.
    """
    images = found.shape[1]
    rates = found.mean(axis=1)
    leads = rates - rates.mean()
    if not leads.any():
        return np.asarray(rates)
    residuals = found - found.mean(axis=0) - leads[:, np.newaxis]
    noise = np.square(residuals).sum() / (images * (images - 1))
    return np.asarray(rates - leads * min(1, noise / np.square(leads).sum()))


def _t_test(inside: NDArray[np.float32], outside: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Say for each row of two samples whether the first is significantly the higher."""
    from scipy.special import stdtrit

    sizes = np.array([inside.shape[1], outside.shape[1]])
    freedom = sizes.sum() - 2
    variance = sizes @ [inside.var(axis=1), outside.var(axis=1)] / freedom
    t = (inside.mean(axis=1) - outside.mean(axis=1)) / np.sqrt(variance * np.sum(1 / sizes) + 1e-12)
    return np.asarray(t > stdtrit(freedom, 1 - _LEVEL))
