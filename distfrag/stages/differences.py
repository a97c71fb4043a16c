"""Map what differs between the classes that are most easily confused, a pair a task."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError
from distfrag.evaluation.confusion import agreement, confused_pairs
from distfrag.fragments.thresholds import DISTINCTIVE
from distfrag.settings import Settings
from distfrag.stages.context import Context
from distfrag.stages.pair_contrast import pair_contrast
from distfrag.store.reader import read_columns, read_fragments, read_training, saved_model
from distfrag.store.run_store import RunStore

#: By default there is a pair for so many training images, which keeps this stage a small part of
#: a run: the other stages' work grows with the images too.
_IMAGES_A_PAIR, _MOST_PAIRS = 40, 100
#: A class's map is compared with this many of its distinctive fragments.
_FRAGMENTS = 10

_RESULTS = ("map", "contrast", "p_value", "agreement", "chance")


def pair_count(settings: Settings, classes: int, images: int) -> int:
    """Say how many pairs are compared."""
    possible = math.comb(classes, 2)
    if settings.pairs == "auto":
        return min(math.ceil(images / _IMAGES_A_PAIR), _MOST_PAIRS, classes, possible)
    if isinstance(settings.pairs, tuple):
        return len(settings.pairs)
    return possible if settings.pairs == "all" else min(settings.pairs, possible)


def check_pairs(settings: Settings, classes: Iterable[str]) -> None:
    """Refuse a list of pairs that names an unknown class."""
    if isinstance(settings.pairs, tuple) and (
        unknown := {label for pair in settings.pairs for label in pair} - set(classes)
    ):
        raise InputError(f"--pairs names {min(unknown)!r}, which is not a class.")


def run(context: Context) -> None:
    """Fill the pairs of the `differences` group that are missing."""
    store, training = context.store, read_training(context.store)
    pairs = _choose_pairs(store, context.settings)
    if not store.has("differences"):
        store.create("differences")
        frame = store.tiles("images/detail").shape[1:]
        for name, rest in zip(_RESULTS, [(2, *frame), frame, (), (2,), (2,)], strict=True):
            store.allocate(f"differences/{name}", (len(pairs), *rest), (1, *rest))
    store.write("differences", {"label": training.classes[pairs]})
    missing = store.missing_bands(f"differences/{name}" for name in _RESULTS)
    tasks = [(index, pairs[index].tolist()) for index in missing]
    context.scheduler.map("differences", partial(_compare, store, context.settings), tasks)


def _choose_pairs(store: RunStore, settings: Settings) -> NDArray[np.int64]:
    training = read_training(store)
    if isinstance(settings.pairs, tuple):
        return np.searchsorted(training.classes, np.array(settings.pairs, str).reshape(-1, 2))
    count = pair_count(settings, len(training.classes), int(training.original.sum()))
    columns = training.position(store.read("validation/image"))
    scores = store.read("validation/score")
    if count and not len(columns):  # nothing could be held out, so the model's own scores serve
        columns = np.flatnonzero(training.original).astype(np.int32)
        scores = (
            saved_model(store)
            .judge(store.tiles("images/pixels").take(training.index[columns]))
            .scores
        )
    return confused_pairs(scores, training.labels[columns], count)


def _compare(store: RunStore, settings: Settings, task: tuple[int, list[int]]) -> None:
    (index, pair), training = task, read_training(store)
    found = pair_contrast(store, settings, pair)
    shape = found.maps[0].shape
    shown = found.maps if found.contrast is None else [found.contrast] * 2

    fragments = read_fragments(store)
    scale = np.tile(np.divide(shape[::-1], training.framing.shape[:0:-1]), 2)
    own = [
        (fragments.family == DISTINCTIVE)
        & (training.labels[read_columns(store)[fragments.source]] == label)
        for label in pair
    ]
    boxes = [np.rint(fragments[rows][:_FRAGMENTS].boxes() * scale).astype(int) for rows in own]
    results: list[Any] = [
        found.maps,
        np.zeros(shape) if found.contrast is None else found.contrast,
        np.nan if found.p_value is None else found.p_value,
        *zip(*map(agreement, shown, boxes, strict=True), strict=True),
    ]
    for name, values in zip(_RESULTS, results, strict=True):
        store.tiles(f"differences/{name}").write([values], index)
