"""Train the finder's classifier as a small run of two classes, in memory."""

from dataclasses import asdict, fields, replace

import numpy as np

from distfrag.fragments.candidates import Candidates, boxes, draw_candidates
from distfrag.fragments.scanning import RADIUS
from distfrag.images.pyramid import NAMES
from distfrag.images.sources.entries import TRAIN
from distfrag.images.working import Framing
from distfrag.model.extraction import Fragments
from distfrag.model.sources import covered
from distfrag.model.votes import LogScoreVotes
from distfrag.model.windows import WindowClassifier
from distfrag.runtime.create import on_threads
from distfrag.settings import Settings
from distfrag.stages import features, score, select, threshold
from distfrag.stages.context import Context
from distfrag.store.matrix import Matrix
from distfrag.store.reader import read_fragments
from distfrag.store.record import Record, StageRecord, write_record
from distfrag.store.run_store import RunStore, in_memory
from distfrag.store.scratch import scratch
from distfrag.training.features import Examples
from distfrag.training.folds import Fold
from distfrag.training.gram import Hyperparameters
from distfrag.training.recipes import recipe_for
from distfrag.training.scenes import Windows

_SETTINGS = Settings(sizes=(4, 8, 12), windows=(RADIUS,), distinctive=280, compact=0)
#: At most so many candidates are cut from at most so many of the subject's windows.
_CANDIDATES, _SOURCES = 10_000, 100
#: Few subjects get few candidates. All would tell them apart, and the steadiest lie in one place.
_CANDIDATES_PER_WINDOW = 60
#: The ridge's penalty for each window and fragment. It is heavy, since the subjects are few.
_PENALTY, _HANDEDNESS = 1.0, 0.03


def fit_classifier(subjects: Windows, backgrounds: Windows) -> WindowClassifier:
    """Select and weigh the fragments that tell windows with the subject from those without."""
    with in_memory() as store, on_threads(1, lambda *_: None) as scheduler:
        _write_inputs(store, subjects, backgrounds)
        context = Context(store, _SETTINGS, scheduler, Matrix(store, ""), None)
        for stage in (score, threshold, select, features):
            stage.run(context)
        data, fragments, recipe = context.data, read_fragments(store), recipe_for(_SETTINGS)
        stored = features.stored_features(store).with_grey_as_colour()
        examples = Examples.of(data, Fold.whole(data.training), fragments, stored)
        examples = replace(examples, centred=False)
        prior = Hyperparameters(_PENALTY * len(data.columns) / len(fragments), _HANDEDNESS)
        with scratch(store) as allocate:
            (prepared,) = recipe.prepare(scheduler.map, allocate, [examples])
            ((fitted,),) = recipe.fit(scheduler.map, allocate, [(prepared, [prior])])
            votes = fitted.votes()
    assert isinstance(votes, LogScoreVotes)
    return _classifier(
        subjects, replace(fragments, source=fragments.source - len(backgrounds)), votes
    )


def _write_inputs(store: RunStore, subjects: Windows, backgrounds: Windows) -> None:
    """Do the work of `ingest` and `candidates`. Backgrounds supply no candidate."""
    windows = Windows.concatenate([backgrounds, subjects])
    rows, shape = np.arange(len(windows), dtype=np.int32), windows.pixels.shape[2:]
    store.create("images", {"framing": asdict(Framing((), shape[0], shape[1], NAMES))})
    images = {
        "pixels": windows.pixels,
        "label": np.where(rows < len(backgrounds), "background", "subject"),
        "split": np.full(len(rows), TRAIN),
        "origin": rows,
        "split_group": windows.scene,
    }
    store.write("images", images)
    sources = rows[len(backgrounds) :: -(-len(subjects) // _SOURCES)]
    count = min(_CANDIDATES, _CANDIDATES_PER_WINDOW * len(subjects))
    drawn = draw_candidates(sources, boxes(shape, _SETTINGS.sizes), count, 0, len(NAMES))
    store.create("candidates")
    store.write("candidates", drawn.columns() | {"image": rows})
    write_record(store.arrays, Record(stages={"score": StageRecord("", "scores", {}, 0)}))


def _classifier(subjects: Windows, fragments: Fragments, votes: LogScoreVotes) -> WindowClassifier:
    """Keep the difference between the two classes' scores, and fold the standardisation into it."""
    used, source = np.unique(fragments.source, return_inverse=True)
    fragments, pixels = replace(fragments, source=source.astype(np.int32)), subjects.pixels[used]
    weights = np.diff(votes.weights, axis=2)[..., 0] / votes.deviation
    return WindowClassifier(
        pixels * covered(fragments, pixels.shape),
        Candidates(**{field.name: getattr(fragments, field.name) for field in fields(Candidates)}),
        weights,
        float(np.diff(votes.intercept)[0] - np.sum(weights * votes.mean)),
    )
