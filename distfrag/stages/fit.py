"""Validate within the training images, weigh the selected fragments, and save the model."""

from dataclasses import fields, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.model.calibration import Calibration
from distfrag.model.recogniser import Recogniser
from distfrag.model.sources import Sources, cut_out
from distfrag.model.training import Finder, Fragments, Lesson, Levels, Training
from distfrag.model.validation import Trial, conclude, fold_count, held_out, learn, try_fold
from distfrag.model.votes import Votes
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.store.model_file import encode
from distfrag.store.run_store import RunStore
from distfrag.store.schema import MODEL

#: A fold takes an even sample of the matrix's rows: at most so many, with so many scores in all.
FOLD_CANDIDATES, FOLD_SCORES = 40_000, 2**26
_CELLS_PER_TASK = 2**21
#: Scrambled images that stand in for strangers where no class can be left out.
_SCRAMBLED = 200


def run(context: Context) -> None:
    """Write the model file, and the `validation` group."""
    store, settings, training = context.store, context.settings, read_training(context.store)
    folds = range(fold_count(len(training.index)))
    verdict = conclude(
        context.scheduler.map("validate", partial(_try_fold, store, settings), folds),
        training,
        settings,
    )

    fragments = read_fragments(store)
    batches = fragments.batches(max(_CELLS_PER_TASK // len(training.index), 1024))
    levels = np.concatenate(
        context.scheduler.map("fit", partial(_find, store, settings), batches), axis=1
    )
    (votes,) = learn(
        Lesson(fragments, levels, training.labels, training.original), [verdict.tuning], settings
    )
    strangers = (
        verdict.strangers
        if len(verdict.strangers)
        else _scrambled(training, fragments, votes, settings)
    )

    path, box = (store.read(f"images/{name}")[training.index] for name in ("path", "box"))
    sources, fragments = cut_out(
        Sources(training.pixels, np.array(path.tolist()), training.labels, box), fragments
    )
    calibration = Calibration(verdict.sharpness, strangers)
    store.save(
        MODEL,
        encode(
            Recogniser(training.classes, training.framing, sources, fragments, votes, calibration)
        ),
    )

    right = verdict.scores.argmax(axis=1) == training.labels[verdict.held]
    summary = {
        "images": len(right),
        "accuracy": float(right.mean()) if len(right) else None,
        "sharpness": round(verdict.sharpness, 3),
        **(verdict.tuning._asdict() if settings.graded else {}),
    }
    store.create("validation", summary)
    store.write("validation", {"image": training.index[verdict.held], "score": verdict.scores})


def read_fragments(store: RunStore) -> Fragments:
    """Read the selected fragments, with their sources as columns of the matrix."""
    columns = {field.name: store.read(f"fragments/{field.name}") for field in fields(Fragments)}
    return replace(Fragments(**columns), source=read_training(store).column(columns["source"]))


def _try_fold(store: RunStore, settings: Settings, fold: int) -> Trial:
    training, ncc = read_training(store), store.tiles("scores/ncc")
    rows = np.flatnonzero(
        ~held_out(training, fold)[training.column(store.read("candidates/source"))]
    )
    count = min(len(rows), FOLD_CANDIDATES, FOLD_SCORES // (ncc.shape[1] * ncc.shape[2]))
    rows = rows[np.arange(count) * len(rows) // max(count, 1)]
    return try_fold(ncc.take(rows), read_candidates(store, rows), training, settings, fold)


def _find(store: RunStore, settings: Settings, fragments: Fragments) -> Levels:
    training = read_training(store)
    return Finder(training.pixels, fragments, training.framing, graded=settings.graded)(
        training.pixels
    )


def _scrambled(
    training: Training, fragments: Fragments, votes: Votes, settings: Settings
) -> NDArray[np.float32]:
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
    return np.sort(votes.resemblance(evidence, votes.scores(evidence))).astype(np.float32)
