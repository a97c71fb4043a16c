"""Validate within the training images, weigh the selected fragments, and save the model."""

import logging
from dataclasses import fields, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from distfrag.model.calibration import Calibration
from distfrag.model.recogniser import Recogniser
from distfrag.model.sources import Sources, cut_out
from distfrag.model.training import Finder, Fragments, Lesson, Training, batch_size
from distfrag.model.validation import Fold, Trial, conclude, folds, learn, study, try_fold
from distfrag.model.votes import Votes
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.stages.score import matcher_for
from distfrag.store.matrix import Matrix
from distfrag.store.model_file import decode, encode
from distfrag.store.run_store import RunStore
from distfrag.store.schema import MODEL

log = logging.getLogger(__name__)

#: A fold takes an even sample of the matrix's rows: at most so many, with so many scores in all.
_FOLD_CANDIDATES, _FOLD_SCORES = 40_000, 2**26
#: A sample lies in every chunk, so one of under this share is computed sooner than it is read.
_WORTH_READING = 1 / 12
#: Scrambled images that stand in for strangers where no class can be left out.
_SCRAMBLED = 200


def run(context: Context) -> None:
    """Write the model file, and the `validation` group."""
    store, settings, scheduler = context.store, context.settings, context.scheduler
    training = read_training(store)
    try_one = partial(_try_fold, store, settings, context.matrix)
    trials = scheduler.map("validate", try_one, folds(training, settings))
    verdict = conclude(trials, training, settings)
    if not len(verdict.held):
        log.warning("Too few images or groups to hold any out, so probabilities are rough.")

    fragments = read_fragments(store)
    batches = fragments.batches(batch_size(len(training.index)))
    studied = scheduler.map("fit", partial(_study, store, settings), batches)
    (votes,) = learn(studied, [verdict.tuning], settings)
    del studied
    strangers = verdict.strangers
    if not len(strangers):
        strangers = _scrambled(training, fragments, votes, settings).astype(np.float32)
    calibration = Calibration(verdict.sharpness, np.sort(strangers))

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


def fold_rows(candidates: int, windows: int, images: int) -> int:
    """Say how many of some candidates a fold samples."""
    return min(candidates, _FOLD_CANDIDATES, _FOLD_SCORES // (windows * images))


@lru_cache(maxsize=1)
def saved_model(store: RunStore) -> Recogniser:
    """Load the run's model from its file, as a user would."""
    return decode(store.load(MODEL), MODEL)


@lru_cache(maxsize=1)
def read_fragments(store: RunStore) -> Fragments:
    """Read the selected fragments, with their sources as columns of the matrix."""
    columns = {field.name: store.read(f"fragments/{field.name}") for field in fields(Fragments)}
    return replace(Fragments(**columns), source=read_training(store).column(columns["source"]))


def _try_fold(
    store: RunStore, settings: Settings, matrix: Matrix, seen: NDArray[np.bool_]
) -> Trial:
    training, sources = read_training(store), store.read("candidates/source")
    rows = np.flatnonzero(seen[training.column(sources)])
    count = fold_rows(len(rows), len(settings.windows), len(seen))
    rows = rows[np.arange(count) * len(rows) // max(count, 1)]
    candidates = read_candidates(store, rows)
    if not count:
        levels = np.empty((0, len(settings.windows), len(seen)), np.uint16)
    elif count >= _WORTH_READING * len(sources) and matrix.exists():
        levels = matrix.take(rows)
    else:
        levels = matcher_for(training, candidates, settings)(training.pixels)
    return try_fold(Fold(training, seen, candidates, levels), settings)


def _study(store: RunStore, settings: Settings, fragments: Fragments) -> object:
    training = read_training(store)
    find = Finder(training.pixels, fragments, training.framing, graded=settings.graded)
    levels = np.ascontiguousarray(find(training.pixels))
    return study(Lesson(fragments, levels, training.labels, training.original), settings)


def _scrambled(
    training: Training, fragments: Fragments, votes: Votes, settings: Settings
) -> NDArray[np.floating]:
    """Give the resemblances of training images, rolled so that their parts are misplaced."""
    random = np.random.default_rng(settings.seed)
    shares = random.uniform(0.25, 0.75, (_SCRAMBLED, 2))
    shifts = 2 * (shares * training.pixels.shape[2:] // 2).astype(int)
    images = training.pixels[random.choice(len(training.pixels), _SCRAMBLED)]
    pixels = np.stack(list(map(partial(np.roll, axis=(1, 2)), images, shifts)))
    find = Finder(training.pixels, fragments, training.framing, graded=settings.graded)
    evidence = votes.evidence(find(pixels))
    return votes.resemblance(evidence, votes.scores(evidence))
