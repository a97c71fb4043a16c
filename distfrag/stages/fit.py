"""Validate within the training images, weigh the selected fragments, and save the model."""

import logging
from dataclasses import fields, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from distfrag.model.calibration import Calibration
from distfrag.model.graded import Tuning
from distfrag.model.recogniser import Recogniser
from distfrag.model.sources import Sources, cut_out
from distfrag.model.training import Finder, Fragments, Lesson, Levels, Training
from distfrag.model.validation import (
    Fold,
    Trial,
    conclude,
    fold_counts,
    held_out,
    learn,
    strangers_in,
    try_images,
    try_strangers,
)
from distfrag.model.votes import Votes
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.store.model_file import decode, encode
from distfrag.store.run_store import RunStore
from distfrag.store.schema import MODEL

log = logging.getLogger(__name__)

#: A fold takes an even sample of the matrix's rows: at most so many, with so many scores in all.
FOLD_CANDIDATES, FOLD_SCORES = 40_000, 2**26
_CELLS_PER_TASK = 2**21
#: Scrambled images that stand in for strangers where no class can be left out.
_SCRAMBLED = 200


def run(context: Context) -> None:
    """Write the model file, and the `validation` group."""
    store, settings, scheduler = context.store, context.settings, context.scheduler
    training = read_training(store)
    of_images, of_classes = fold_counts(len(training.index), len(training.classes))
    trials = scheduler.map("validate", partial(_try_images, store, settings), range(of_images))
    verdict = conclude(trials, training, settings)
    if not len(verdict.held):
        log.warning("Too few images or groups to hold any out, so probabilities are rough.")
    try_unknown = partial(_try_strangers, store, settings, verdict.tuning)
    unknown = scheduler.map("strangers", try_unknown, range(of_classes))

    fragments = read_fragments(store)
    batches = fragments.batches(max(_CELLS_PER_TASK // len(training.index), 1024))
    levels = np.concatenate(scheduler.map("fit", partial(_find, store, settings), batches), axis=1)
    lesson = Lesson(fragments, levels, training.labels, training.original)
    (votes,) = learn(lesson, [verdict.tuning], settings)
    if not sum(map(len, unknown)):
        unknown = [_scrambled(training, fragments, votes, settings)]
    calibration = Calibration(verdict.sharpness, np.sort(np.concatenate(unknown, dtype=np.float32)))

    path, box = (store.read(f"images/{name}")[training.index] for name in ("path", "box"))
    images = Sources(training.pixels, np.array(path.tolist()), training.labels, box)
    sources, fragments = cut_out(images, fragments)
    model = Recogniser(training.classes, training.framing, sources, fragments, votes, calibration)
    store.save(MODEL, encode(model))

    right = verdict.scores.argmax(axis=1) == training.labels[verdict.held]
    summary = {
        "images": len(right),
        "accuracy": float(right.mean()) if len(right) else None,
        "sharpness": round(verdict.sharpness, 3),
        **(verdict.tuning._asdict() if settings.graded else {}),
    }
    store.create("validation", summary)
    store.write("validation", {"image": training.index[verdict.held], "score": verdict.scores})


@lru_cache(maxsize=1)
def saved_model(store: RunStore) -> Recogniser:
    """Load the run's model from its file, as a user would."""
    return decode(store.load(MODEL), MODEL)


@lru_cache(maxsize=1)
def read_fragments(store: RunStore) -> Fragments:
    """Read the selected fragments, with their sources as columns of the matrix."""
    columns = {field.name: store.read(f"fragments/{field.name}") for field in fields(Fragments)}
    return replace(Fragments(**columns), source=read_training(store).column(columns["source"]))


def _try_images(store: RunStore, settings: Settings, fold: int) -> Trial:
    # The paper's recogniser finds no fragment for a class that is left with one image.
    held = held_out(read_training(store), fold, spare=1 if settings.graded else 2)
    return try_images(_read_fold(store, ~held), settings)


def _try_strangers(
    store: RunStore, settings: Settings, tuning: Tuning, fold: int
) -> NDArray[np.floating]:
    return try_strangers(
        _read_fold(store, ~strangers_in(read_training(store), fold)), settings, tuning
    )


def _read_fold(store: RunStore, seen: NDArray[np.bool_]) -> Fold:
    training, ncc = read_training(store), store.tiles("scores/ncc")
    rows = np.flatnonzero(seen[training.column(store.read("candidates/source"))])
    count = min(len(rows), FOLD_CANDIDATES, FOLD_SCORES // (ncc.shape[1] * ncc.shape[2]))
    rows = rows[np.arange(count) * len(rows) // max(count, 1)]
    return Fold(training, seen, read_candidates(store, rows), ncc.take(rows))


def _find(store: RunStore, settings: Settings, fragments: Fragments) -> Levels:
    training = read_training(store)
    return Finder(training.pixels, fragments, training.framing, graded=settings.graded)(
        training.pixels
    )


def _scrambled(
    training: Training, fragments: Fragments, votes: Votes, settings: Settings
) -> NDArray[np.floating]:
    """Give the resemblances of training images, rolled so that their parts are misplaced."""
    random = np.random.default_rng(settings.seed)
    shifts = 2 * (
        random.uniform(0.25, 0.75, (_SCRAMBLED, 2)) * training.pixels.shape[2:] // 2
    ).astype(int)
    images = random.choice(len(training.pixels), _SCRAMBLED)
    pixels = np.stack(
        [
            np.roll(training.pixels[image], shift, (1, 2))
            for image, shift in zip(images, shifts, strict=True)
        ]
    )
    evidence = votes.evidence(
        Finder(training.pixels, fragments, training.framing, graded=settings.graded)(pixels)
    )
    return votes.resemblance(evidence, votes.scores(evidence))
