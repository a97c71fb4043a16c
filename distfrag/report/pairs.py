"""The report's pairs of classes: those that `differences` mapped, and the tests' most confused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.confusion import confusion_matrix
from distfrag.report.album import Album, averaged
from distfrag.report.findings import Findings
from distfrag.report.pictures import data_url, tinted
from distfrag.report.tasks import Item, Task, in_tasks
from distfrag.settings import NEAR
from distfrag.store.run_store import RunStore
lazy from distfrag.differences.contrast import Contrast

#: Maps two classes, given by index.
type Compare = Callable[[Sequence[int]], Contrast]

#: The most pairs that are shown, and the bytes for their maps.
_MOST_PAIRS, _BUDGET = 200, 1_000_000
#: A map lies on the mean of at most so many of a class's training images.
_AVERAGED = 40
#: The report maps up to so many more pairs, each with at least so many mistaken test images.
_MORE_PAIRS, _FEWEST_MISTAKES = 8, 2
_PER_TASK = 16


@dataclass(frozen=True)
class _Pair:
    classes: list[int]
    row: int | None  # in the `differences` group, if it is there
    validated: int  # mistakes between the two, in cross-validation
    tested: int
    backdrops: list[NDArray[np.intp]]  # for each map that is drawn, the images to lay it on


def pair_tasks(found: Findings, album: Album, compare: Compare | None) -> list[Task]:
    """Plan the pairs with a mistake or a difference to show. Only `compare` can map new ones."""
    store = found.store
    names = np.array(store.read("differences/label").tolist(), str).reshape(-1, 2)
    mapped = np.searchsorted(found.model.classes, names)
    validated = _between(found, store.read("validation/image"), store.read("validation/score"))
    tested = (
        _between(found, found.judged, found.scores) if found.tested else np.zeros_like(validated)
    )
    more = _most_confused(tested, mapped)[: _MORE_PAIRS if compare else 0]
    classes = np.concatenate([mapped, more])
    # Subjects that lie anywhere have no useful mean. A map's frame is then its first image's.
    sides, most = (2, _AVERAGED) if found.model.framing.search == NEAR else (1, 1)
    pairs = [
        _Pair(
            classes[row].tolist(),
            row if row < len(mapped) else None,
            int(validated[*classes[row]]),
            int(tested[*classes[row]]),
            [album.trained(label, most) for label in classes[row, :sides]],
        )
        for row in np.argsort(-(validated + tested)[*classes.T], kind="stable").tolist()
    ][:_MOST_PAIRS]
    describe = partial(_describe, store, compare, _BUDGET / (sides * len(pairs) or 1))
    new = [pair for pair in pairs if pair.row is None]
    stored = [pair for pair in pairs if pair.row is not None]
    return in_tasks(describe, new, 1) + in_tasks(describe, stored, _PER_TASK)


def _between(
    found: Findings, images: NDArray[np.int32], scores: NDArray[np.floating]
) -> NDArray[np.int32]:
    """Count the mistakes between each two classes, either way."""
    taken = confusion_matrix(scores, found.labels[images])
    return np.asarray(taken + taken.T)


def _most_confused(mistakes: NDArray[np.int32], mapped: NDArray[np.intp]) -> NDArray[np.intp]:
    """List the pairs with repeated mistakes and no map, those with most first.

    >>> mistakes = np.array([[9, 2, 3, 5], [2, 9, 1, 0], [3, 1, 9, 0], [5, 0, 0, 9]])
    >>> _most_confused(mistakes, np.array([[3, 0]])).tolist()
    [[0, 2], [0, 1]]
    """
    wanted = np.triu(mistakes >= _FEWEST_MISTAKES, 1)
    wanted[*np.sort(mapped, axis=1).T] = False
    return np.argwhere(wanted)[np.argsort(-mistakes[wanted], kind="stable")]


def _describe(
    store: RunStore, compare: Compare | None, budget: float, pairs: list[_Pair]
) -> list[Item]:
    described = []
    for pair in pairs:
        maps, p_value = _maps(store, compare, pair)
        marked = bool(np.any(maps))
        if marked or pair.validated or pair.tested:
            # Where subjects lie anywhere, only the first side has a backdrop, and is drawn.
            pictures = [
                tinted(averaged(store, images), maps[side])
                for side, images in enumerate(pair.backdrops)
            ]
            described.append(
                {
                    "classes": pair.classes,
                    "validated": pair.validated,
                    "tested": pair.tested,
                    "p_value": p_value,
                    "marked": marked,
                    "maps": [data_url(picture, budget) for picture in pictures],
                }
            )
    return described


def _maps(
    store: RunStore, compare: Compare | None, pair: _Pair
) -> tuple[Sequence[NDArray[np.floating]], float | None]:
    """Give the contrast twice and its p-value or, with too few images, each side's own map."""
    if compare and pair.row is None:
        new = compare(pair.classes)
        return new.maps if new.contrast is None else [new.contrast] * 2, new.p_value

    def stored(name: str) -> NDArray[np.floating]:
        return np.asarray(store.tiles(f"differences/{name}").take(np.array([pair.row]))[0])

    p_value = float(stored("p_value"))
    if np.isnan(p_value):
        return list(stored("map")), None
    return [stored("contrast")] * 2, p_value
