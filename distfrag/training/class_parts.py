"""A class's parts: its best boxes, and how well a discriminant in each holds in held-out images.

A fold chooses boxes, fragments, weights and thresholds anew. Checking only the weights would
flatter, since the best of hundreds of boxes looks good even where nothing tells the class.
"""

from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from distfrag.fragments.places import Place, best_places
from distfrag.model.parts import PARTS_PER_CLASS, Part
from distfrag.training.discriminant import Sample, discriminants, moments

#: A class with fewer candidates borrows the rest, to find where others' fragments fail to match.
_FRAGMENTS_FOR_PLACES = 1200
#: Boxes are compared against about so many images of other classes.
_OTHERS_FOR_PLACES = 64
#: Of the t-test against chance. It is strict because a class has several parts, and because folds
#: share most of their images, so that held-out scores are not independent.
_LEVEL = 0.002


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
    if not final:
        return []
    # An image is judged by the part that stands for each final one in the fold that held it out.
    counterparts = [
        (index, fold, place)
        for fold, places in enumerate(folds, 1)
        for index, place in _counterparts(final, places)
    ]
    cases = [(0, place) for place in final] + [(fold, place) for _, fold, place in counterparts]
    fitted, all_scores = discriminants(sample, cases, merits)
    parts = [
        replace(part, source=place.best_source(own, merits[0, : len(own)]))
        for part, place in zip(fitted, final, strict=False)
    ]
    if not folds:
        return parts

    scores = np.zeros((len(final), len(sample.inside)), np.float32)
    found, support = np.zeros(scores.shape, np.bool_), np.zeros(len(final))
    shares = {place: place.shares(guides) for place in {place for *_, place in counterparts}}
    confirmed = merits.clip(0) * held_out_merits
    for case, (index, fold, place) in enumerate(counterparts, len(final)):
        unseen = ~sample.seen[fold]
        support[index] += shares[place] @ confirmed[fold]
        scores[index, unseen] = all_scores[case, unseen]
        found[index, unseen] = all_scores[case, unseen] >= fitted[case].threshold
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
    own, seen = np.flatnonzero(sample.inside), sample.seen
    mean, deviation = _moments(sample, rows, others, seen)
    typical, _ = _moments(sample, rows, own, np.vstack([seen, ~seen]))
    typical = typical.reshape(2, *mean.shape)
    signs = np.pad(
        sample.usable.astype(np.int8),
        [(0, 0), (0, len(rows) - sample.usable.shape[1])],
        constant_values=-1,
    )
    merits = (typical - mean) / deviation * signs
    return np.where(np.isnan(merits), np.float32(0), merits)


def _moments(
    sample: Sample, rows: NDArray[np.intp], images: NDArray[np.intp], sets: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give some rows' means and deviations, over those of `images` that are in each set."""
    mean, deviation = moments(sample.table(rows[np.newaxis], images), sets[:, np.newaxis, images])
    return mean[:, 0], deviation[:, 0]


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
    sizes = np.array([inside.shape[1], outside.shape[1]])
    freedom = sizes.sum() - 2
    variance = sizes @ [inside.var(axis=1), outside.var(axis=1)] / freedom
    t = (inside.mean(axis=1) - outside.mean(axis=1)) / np.sqrt(variance * np.sum(1 / sizes) + 1e-12)
    return np.asarray(t > stdtrit(freedom, 1 - _LEVEL))
