"""Folds within the training images, which choose the tuning and calibrate the scores.

A fold redoes thresholds and selection from the matrix. Leaving an image or a class out of the
regression alone would flatter, since it has supplied fragments and steered their selection.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.families import Entries, contests, winners
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES, best_detectors
from distfrag.images.channels import mirrored
from distfrag.model.binary import fit_binary, joined
from distfrag.model.calibration import fit_sharpness
from distfrag.model.graded import TUNINGS, Tuning, fit_graded, mark
from distfrag.model.training import Fragments, Lesson, Levels, Training, batch_size
from distfrag.model.votes import Votes
from distfrag.settings import Settings

FOLDS = 5
#: More folds add little once so many images, or so many classes, have been left out.
_ENOUGH_IMAGES, _ENOUGH_CLASSES = 1000, 36
#: Sharpness where the classes are too small for any image to be held out: for the paper's
#: recogniser and the default one. Each is typical of one-image models on held-out faces.
_UNVALIDATED_SHARPNESS = {False: 0.05, True: 20.0}


@dataclass(frozen=True)
class Fold:
    """Some training images to learn from, and the matrix's rows for candidates cut from them."""

    training: Training
    seen: NDArray[np.bool_]
    candidates: Candidates
    matrix: NDArray[np.uint16]  # (candidate, window, image), over all the training images


@dataclass(frozen=True)
class Trial:
    """What a fold says of the images that it leaves out, under each tuning."""

    held: NDArray[np.int64]  # columns of the matrix; none if whole classes are left out
    scores: NDArray[np.float32]  # (tuning, held image, class)
    strangers: NDArray[np.float32]  # (tuning, image): resemblances, if whole classes are


@dataclass(frozen=True)
class Verdict:
    """The best tuning, and what the folds measured under it."""

    tuning: Tuning
    sharpness: float
    held: NDArray[np.int64]
    scores: NDArray[np.float32]
    strangers: NDArray[np.float32]


def study(lesson: Lesson, settings: Settings) -> Any:
    """Do all that can be done with one batch of fragments alone."""
    return mark(lesson) if settings.graded else fit_binary(lesson)


def learn(studied: Sequence[Any], tunings: Sequence[Tuning], settings: Settings) -> Iterable[Votes]:
    """Weigh all the batches under each tuning. The paper's recogniser has nothing to tune."""
    return fit_graded(studied, tunings) if settings.graded else [joined(studied)]


def fold_counts(images: int, classes: int) -> tuple[int, int]:
    """Say how many folds of images, and of classes, are worth running."""
    of_images = math.ceil(FOLDS * _ENOUGH_IMAGES / images)
    of_classes = min(math.ceil(FOLDS * _ENOUGH_CLASSES / classes), classes) * (classes > 2)
    return min(of_images, FOLDS), min(of_classes, FOLDS)


def folds(training: Training, settings: Settings) -> list[NDArray[np.bool_]]:
    """Say which images each fold sees: all but some of each class, or all but some classes."""
    of_images, of_classes = fold_counts(len(training.index), len(training.classes))
    # The paper's recogniser finds no fragment for a class that is left with one image.
    spare = 1 if settings.graded else 2
    return [~held_out(training, fold, spare) for fold in range(of_images)] + [
        training.labels % FOLDS != fold for fold in range(of_classes)
    ]


def held_out(training: Training, fold: int, spare: int = 1) -> NDArray[np.bool_]:
    """Choose a fold's images: a share of each class, in whole groups, sparing `spare` of those."""
    groups = np.unique(training.group, return_inverse=True)[1]
    units = np.where(training.group == "", training.origin, len(groups) + groups)
    held, turn = np.zeros(len(units), np.bool_), 0
    for label in range(len(training.classes)):
        members = training.labels == label
        distinct, rank = np.unique(units[members], return_inverse=True)
        if len(distinct) > spare:
            held[members] = (turn + rank) % FOLDS == fold
            turn += len(distinct)
    return held


def try_fold(fold: Fold, settings: Settings) -> Trial:
    """Learn from the images that a fold sees, and judge the others."""
    training, tunings = fold.training, TUNINGS if settings.graded else TUNINGS[:1]
    asked = np.flatnonzero(~fold.seen & training.original)
    nothing = Trial(
        asked[:0],
        np.empty((len(tunings), 0, len(training.classes)), np.float32),
        np.empty((len(tunings), 0), np.float32),
    )
    if not (len(asked) and len(fold.candidates)):
        return nothing
    studied, levels = [], []
    for lesson, in_asked in _teach(fold, asked, settings):
        studied.append(study(lesson, settings))
        levels.append(in_asked)
    if not studied:
        return nothing
    del fold  # its matrix, before the ridge needs the memory

    evidence, scores, resemblances = None, [], []
    for votes in learn(studied, tunings, settings):
        if evidence is None:  # it is alike under every tuning
            evidence, levels = votes.evidence(np.concatenate(levels, axis=1)), []
        scores.append(votes.scores(evidence))
        resemblances.append(votes.resemblance(evidence, scores[-1]))
    if scores[0].shape[1] < len(training.classes):
        return replace(nothing, strangers=np.array(resemblances, np.float32))
    return replace(nothing, held=asked, scores=np.stack(scores))


def conclude(trials: Sequence[Trial], training: Training, settings: Settings) -> Verdict:
    """Choose the tuning under which the held-out images' labels are likeliest."""
    held = np.concatenate([trial.held for trial in trials])
    scores = np.concatenate([trial.scores for trial in trials], axis=1)
    best, sharpness = 0, _UNVALIDATED_SHARPNESS[settings.graded]
    if len(held):
        fits = [fit_sharpness(own, training.labels[held]) for own in scores]
        best = int(np.argmin([round(loss, 4) for _, loss in fits]))
        sharpness = fits[best][0]
    order = np.argsort(held)
    strangers = np.concatenate([trial.strangers[best] for trial in trials])
    return Verdict(TUNINGS[best], sharpness, held[order], scores[best, order], strangers)


def _teach(
    fold: Fold, asked: NDArray[np.int64], settings: Settings
) -> Iterator[tuple[Lesson, Levels]]:
    """Select fragments within a fold. Give each batch's lesson, and its scores in `asked`."""
    training, seen = fold.training, np.flatnonzero(fold.seen)
    labels = np.unique(training.labels[seen], return_inverse=True)[1]
    position = np.cumsum(fold.seen, dtype=np.int32) - 1
    fragments, rows, windows = _select(fold, labels, position[fold.candidates.source], settings)
    mirrors = mirrored(training.pixels, training.framing.channels) if settings.graded else None
    for start in range(0, len(fragments), size := batch_size(len(seen))):
        batch = fragments[at := slice(start, start + size)]
        views = [fold.matrix[rows[at], windows[at]]]
        if mirrors is not None:
            matcher = Matcher(training.pixels, batch, batch.window[:, np.newaxis], signed=True)
            views.append(matcher(mirrors)[:, 0])
        levels, batch = np.stack(views), replace(batch, source=position[batch.source])
        lesson = Lesson(batch, levels.take(seen, axis=2), labels, training.original[seen])
        yield lesson, levels.take(asked, axis=2)


def _select(
    fold: Fold, labels: NDArray[np.int64], sources: NDArray[np.int32], settings: Settings
) -> tuple[Fragments, NDArray[np.int64], NDArray[np.int16]]:
    """Redo steps T2 and T3 with centred windows. Give the fragments, their rows and windows."""
    both = best_detectors(fold.matrix.compress(fold.seen, axis=2), sources, labels)
    entries = Entries(labels[sources], fold.candidates.channel, labels)
    picks = []
    for family in range(len(FAMILIES)) if settings.graded else [DISTINCTIVE]:
        detectors = both.family(family)
        field = contests(family, entries, (detectors.information, detectors.margin), settings)
        picks.append(winners(field, detectors, literal=settings.literal_stop).index)
    rows = np.concatenate(picks)
    family_of = np.repeat(np.arange(len(picks), dtype=np.uint8), list(map(len, picks)))
    windows = both.window[rows, family_of]
    fragments = Fragments(
        **fold.candidates[rows].columns(),
        family=family_of,
        window=centred_windows(settings.windows)[windows],
        threshold=both.threshold[rows, family_of],
    )
    return fragments, rows, windows
