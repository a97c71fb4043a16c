"""Folds within the training images, which choose the tuning and calibrate the scores.

A fold redoes thresholds and selection from the matrix. Leaving an image out of the regression
alone would flatter, since that image has supplied fragments and steered their selection.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.families import contests, winners
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES, best_detectors
from distfrag.images.channels import mirrored
from distfrag.model.binary import fit_binary
from distfrag.model.calibration import fit_sharpness
from distfrag.model.graded import TUNINGS, Tuning, fit_graded
from distfrag.model.training import Fragments, Lesson, Training
from distfrag.model.votes import Votes
from distfrag.settings import Settings

FOLDS = 5
#: More folds add little once this many images have been held out.
ENOUGH_IMAGES = 1000
#: Sharpness where every class has one image, so that none can be held out: for the paper's
#: recogniser and the default one. Each is typical of one-image models on held-out faces.
_UNVALIDATED_SHARPNESS = {False: 0.05, True: 20.0}


@dataclass(frozen=True)
class Trial:
    """What a fold measured, under each tuning."""

    held: NDArray[np.int64]  # columns of the matrix
    scores: NDArray[np.float32]  # (tuning, held image, class)
    strangers: NDArray[np.float32]  # (tuning, image): resemblances with their class left out


@dataclass(frozen=True)
class Verdict:
    """The best tuning, and what the folds measured under it."""

    tuning: Tuning
    sharpness: float
    held: NDArray[np.int64]
    scores: NDArray[np.float32]
    strangers: NDArray[np.float32]


def learn(lesson: Lesson, tunings: Sequence[Tuning], settings: Settings) -> Iterable[Votes]:
    """Weigh fragments under each tuning. The paper's recogniser has nothing to tune."""
    return fit_graded(lesson, tunings) if settings.graded else [fit_binary(lesson)]


def fold_count(images: int) -> int:
    """Say how many of the folds are worth running."""
    return min(FOLDS, -(-ENOUGH_IMAGES * FOLDS // images))


def held_out(training: Training, fold: int) -> NDArray[np.bool_]:
    """Choose a fold's images: a share of each class, in whole groups, but never all of a class."""
    groups = np.unique(training.group, return_inverse=True)[1]
    units = np.where(training.group == "", training.origin, len(groups) + groups)
    held, turn = np.zeros(len(units), np.bool_), 0
    for label in range(len(training.classes)):
        members = training.labels == label
        distinct, rank = np.unique(units[members], return_inverse=True)
        if len(distinct) > 1:
            held[members] = (turn + rank) % FOLDS == fold
            turn += len(distinct)
    return held


def try_fold(
    matrix: NDArray[np.uint16],
    candidates: Candidates,
    training: Training,
    settings: Settings,
    fold: int,
) -> Trial:
    """Train without a fold's images and score them; then without a fold's classes, and score those.

    `matrix[candidate, window, image]` must hold only candidates that the fold did not supply.
    """
    held, classes = held_out(training, fold), len(training.classes)
    lesson = _select(matrix, candidates, training, ~held, settings)
    unknown = (training.labels % FOLDS == fold) & (classes > 2)

    def trial(
        seen: NDArray[np.bool_], asked: NDArray[np.bool_]
    ) -> list[tuple[NDArray[np.float32], NDArray[np.floating]]]:
        part, rows = lesson.among(seen)
        if not (asked.any() and rows.any()):
            return []
        results, evidence = [], None
        for votes in learn(part, TUNINGS, settings):
            if evidence is None:  # it is the same under every tuning
                evidence = votes.evidence(
                    lesson.levels.compress(asked, axis=2).compress(rows, axis=1)
                )
            results.append((scores := votes.scores(evidence), votes.resemblance(evidence, scores)))
        return results

    tunings = len(TUNINGS) if settings.graded else 1
    scores = [scores for scores, _ in trial(~held, held)]
    strangers = [
        resemblance for _, resemblance in trial(~held & ~unknown, unknown & training.original)
    ]
    return Trial(
        np.flatnonzero(held & bool(scores)),
        np.array(scores, np.float32).reshape(tunings, -1, classes),
        np.array(strangers, np.float32).reshape(tunings, -1),
    )


def conclude(trials: Sequence[Trial], training: Training, settings: Settings) -> Verdict:
    """Choose the tuning under which the held-out images' labels are likeliest."""
    held = np.concatenate([trial.held for trial in trials])
    scores = np.concatenate([trial.scores for trial in trials], axis=1)
    strangers = np.concatenate([trial.strangers for trial in trials], axis=1)
    best, sharpness = 0, _UNVALIDATED_SHARPNESS[settings.graded]
    if len(held):
        fits = [fit_sharpness(own, training.labels[held]) for own in scores]
        best = int(np.argmin([round(loss, 4) for _, loss in fits]))
        sharpness = fits[best][0]
    order = np.argsort(held)
    return Verdict(
        TUNINGS[best], sharpness, held[order], scores[best, order], np.sort(strangers[best])
    )


def _select(
    matrix: NDArray[np.uint16],
    candidates: Candidates,
    training: Training,
    seen: NDArray[np.bool_],
    settings: Settings,
) -> Lesson:
    """Redo steps T2 and T3 on the images `seen`, with centred windows. Score all the images."""
    labels, sources = training.labels[seen], (np.cumsum(seen) - 1)[candidates.source]
    both = best_detectors(matrix.compress(seen, axis=2), sources, labels)
    families, levels = [], []
    for family in range(len(FAMILIES)) if settings.graded else [DISTINCTIVE]:
        detectors = both.family(family)
        field = contests(
            family, (detectors.information, detectors.margin), labels[sources], labels, settings
        )
        rows = winners(field, detectors, literal=settings.literal_stop).index
        windows = centred_windows(settings.windows)[detectors.window[rows]]
        families.append(
            Fragments(
                **candidates[rows].columns(),
                family=np.full(len(rows), family, np.uint8),
                window=windows,
                threshold=detectors.threshold[rows],
            )
        )
        levels.append(matrix[rows, detectors.window[rows]])
    fragments, views = Fragments.concatenate(families), [np.concatenate(levels)]
    if settings.graded and len(fragments):
        matcher = Matcher(training.pixels, fragments, fragments.window[:, np.newaxis], signed=True)
        views.append(matcher(mirrored(training.pixels, training.framing.channels))[:, 0])
    return Lesson(fragments, np.stack(views), training.labels, training.original)
