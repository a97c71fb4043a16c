"""Folds within the training images, which choose the tuning and calibrate the scores.

A fold redoes thresholds and selection from the matrix. Leaving an image or a class out of the
regression alone would flatter, since it has supplied fragments and steered their selection.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.families import Entries, contests, winners
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES, best_detectors
from distfrag.images.channels import mirrored
from distfrag.model.binary import fit_binary
from distfrag.model.calibration import fit_sharpness
from distfrag.model.graded import TUNINGS, Tuning, fit_graded
from distfrag.model.training import Fragments, Lesson, Levels, Training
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
    """Held-out images' class scores."""

    held: NDArray[np.int64]  # columns of the matrix
    scores: NDArray[np.float32]  # (tuning, held image, class)


@dataclass(frozen=True)
class Verdict:
    """The best tuning, and what the folds measured under it."""

    tuning: Tuning
    sharpness: float
    held: NDArray[np.int64]
    scores: NDArray[np.float32]


def learn(lesson: Lesson, tunings: Sequence[Tuning], settings: Settings) -> Iterable[Votes]:
    """Weigh fragments under each tuning. The paper's recogniser has nothing to tune."""
    return fit_graded(lesson, tunings) if settings.graded else [fit_binary(lesson)]


def fold_counts(images: int, classes: int) -> tuple[int, int]:
    """Say how many folds of images, and of classes, are worth running."""
    of_images = math.ceil(FOLDS * _ENOUGH_IMAGES / images)
    of_classes = min(math.ceil(FOLDS * _ENOUGH_CLASSES / classes), classes) * (classes > 2)
    return min(of_images, FOLDS), min(of_classes, FOLDS)


def strangers_in(training: Training, fold: int) -> NDArray[np.bool_]:
    """Choose the images of the classes that a fold leaves out."""
    return np.asarray(training.labels % FOLDS == fold)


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


def try_images(fold: Fold, settings: Settings) -> Trial:
    """Score the images that a fold leaves out, under every tuning."""
    if (taught := _teach(fold, ~fold.seen, settings)) is None:
        tunings = len(TUNINGS) if settings.graded else 1
        return Trial(
            np.empty(0, np.int64), np.empty((tunings, 0, len(fold.training.classes)), np.float32)
        )
    lesson, levels = taught
    votes = list(learn(lesson, TUNINGS, settings))
    evidence = votes[0].evidence(levels)  # the same under every tuning
    return Trial(np.flatnonzero(~fold.seen), np.stack([each.scores(evidence) for each in votes]))


def try_strangers(fold: Fold, settings: Settings, tuning: Tuning) -> NDArray[np.floating]:
    """Say how much the images of the classes that a fold leaves out resemble the others."""
    if (taught := _teach(fold, ~fold.seen & fold.training.original, settings)) is None:
        return np.empty(0, np.float32)
    lesson, levels = taught
    (votes,) = learn(lesson, [tuning], settings)
    evidence = votes.evidence(levels)
    return votes.resemblance(evidence, votes.scores(evidence))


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
    return Verdict(TUNINGS[best], sharpness, held[order], scores[best, order])


def _teach(
    fold: Fold, asked: NDArray[np.bool_], settings: Settings
) -> tuple[Lesson, Levels] | None:
    """Select fragments within a fold. Give its lesson and the scores in the images `asked`."""
    if not (asked.any() and len(fold.candidates)):
        return None
    training, seen = fold.training, fold.seen
    labels = np.unique(training.labels[seen], return_inverse=True)[1]
    position = np.cumsum(seen, dtype=np.int32) - 1
    fragments, plain = _select(fold, labels, position[fold.candidates.source], settings)
    if not len(fragments):
        return None
    views = [plain]
    if settings.graded:
        matcher = Matcher(training.pixels, fragments, fragments.window[:, np.newaxis], signed=True)
        views.append(matcher(mirrored(training.pixels, training.framing.channels))[:, 0])
    levels, fragments = np.stack(views), replace(fragments, source=position[fragments.source])
    return Lesson(
        fragments, levels.compress(seen, axis=2), labels, training.original[seen]
    ), levels.compress(asked, axis=2)


def _select(
    fold: Fold, labels: NDArray[np.int64], sources: NDArray[np.int32], settings: Settings
) -> tuple[Fragments, NDArray[np.uint16]]:
    """Redo steps T2 and T3 with centred windows. Give the fragments and their scores."""
    both = best_detectors(fold.matrix.compress(fold.seen, axis=2), sources, labels)
    entries = Entries(labels[sources], fold.candidates.channel, labels)
    families, levels = [], []
    for family in range(len(FAMILIES)) if settings.graded else [DISTINCTIVE]:
        detectors = both.family(family)
        field = contests(family, entries, (detectors.information, detectors.margin), settings)
        rows = winners(field, detectors, literal=settings.literal_stop).index
        chosen = detectors[rows]
        windows = centred_windows(settings.windows)[chosen.window]
        kind = np.full(len(rows), family, np.uint8)
        families.append(
            Fragments(
                **fold.candidates[rows].columns(),
                family=kind,
                window=windows,
                threshold=chosen.threshold,
            )
        )
        levels.append(fold.matrix[rows, chosen.window])
    return Fragments.concatenate(families), np.concatenate(levels)
