"""Step T3 over stored detectors: select each family by Eq. 4, a few problems a task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments import selection
from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import moved_windows
from distfrag.fragments.families import (
    Merits,
    Problem,
    Quota,
    compact_problems,
    distinctive_problems,
)
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE, Detectors
from distfrag.images.channels import QUALITIES, SIZE
from distfrag.model.extraction import Fragments
from distfrag.model.search import Searcher
from distfrag.settings import Settings
from distfrag.training.detectors import DetectorTable, FoldColumns
from distfrag.training.types import Data, Map, call

#: A task may have to read all of a table, so a family has at most so many.
_MOST_TASKS = 32
#: A class's problem is over sooner than a task could be sent, so one task takes all that have
#: about so many detections.
_DETECTIONS_PER_TASK = 2**26
#: The scores that the search for windows' positions holds at a time, for at least so many
#: candidates: each batch prepares all the images.
_SCORES_PER_BATCH, _FEWEST_CANDIDATES = 2**22, 96


@dataclass(frozen=True)
class Selected(Fragments):
    """Fragments, whose sources are columns of the matrix, and what they were selected for."""

    candidate: NDArray[np.int64]
    gain: NDArray[np.float64]
    information: NDArray[np.float64]
    margin: NDArray[np.uint16]
    detections: NDArray[np.uint8]


@dataclass(frozen=True)
class Selector:
    """How one fold selects."""

    data: Data
    table: DetectorTable
    quota: Quota
    settings: Settings
    signed: bool


def select(run: Map, selectors: Sequence[Selector]) -> list[Selected | None]:
    """Select each fold's fragments. A fold in which no candidate tells anything gets None."""
    planned = run("rank", _share_out, selectors)
    tasks = [
        [partial(_solve, selector, *share) for share in shares]
        for selector, shares in zip(selectors, planned, strict=True)
    ]
    parts = iter(run("select", call, list(chain.from_iterable(tasks))))
    return [Selected.concatenate([next(parts) for _ in own]) if own else None for own in tasks]


def _share_out(selector: Selector) -> list[tuple[int, list[Problem]]]:
    """Pose both families' problems, and divide them among tasks."""
    data, table, settings = selector.data, selector.table, selector.settings
    information, margin = (table.arrays[n].take(slice(None)) for n in ("information", "margin"))
    merits = [Merits(information[:, f], margin[:, f]) for f in (DISTINCTIVE, COMPACT)]
    candidates = data.candidates(slice(None))[:: table.step]
    columns = FoldColumns.of(data, table.fold)
    # A candidate from an unseen image has no information, so its class matters only for the order.
    owners = columns.labels[columns.position(candidates.source).clip(0)]
    channels, classes = data.training.framing.channels, columns.labels[-1] + 1
    kinds = np.where(candidates.cut_from(QUALITIES, channels), candidates.channel, 0)
    # A class's distinctive fragments are shown as its parts, and its size is no part of it.
    parts = information[:, DISTINCTIVE] * ~candidates.cut_from([SIZE], channels)
    merits[DISTINCTIVE] = replace(merits[DISTINCTIVE], information=parts)

    quota, shares = selector.quota, []
    quick = math.ceil(len(candidates) * len(columns.labels) / _DETECTIONS_PER_TASK)
    for family, problems in enumerate(
        (
            distinctive_problems(merits[0], owners, classes, quota.distinctive, settings),
            compact_problems(merits[1], kinds, classes, quota.compact, settings),
        )
    ):
        if problems := [problem for problem in problems if problem.quota and len(problem.pool)]:
            slow = family == COMPACT or settings.shortlist
            size = math.ceil(len(problems) / min(_MOST_TASKS, len(problems) if slow else quick))
            shares += [(family, problems[i : i + size]) for i in range(0, len(problems), size)]
    return shares


def _solve(selector: Selector, family: int, problems: Sequence[Problem]) -> Selected:
    """Select by Eq. 4, after searching the windows' positions for each pool's shortlist."""
    data, table, settings = selector.data, selector.table, selector.settings
    columns = FoldColumns.of(data, table.fold)
    rows = np.sort(np.concatenate([problem.pool for problem in problems]))
    detectors, candidates = table.take(rows, family), data.candidates(rows * table.step)
    problems = [replace(each, pool=np.searchsorted(rows, each.pool)) for each in problems]

    shortlist = [each.pool[: round(settings.shortlist * each.quota)] for each in problems]
    if len(moved := np.sort(np.concatenate(shortlist))):
        detectors[moved] = _move_windows(selector, candidates[moved], columns).family(family)

    merits, picked, gains = Merits(detectors.information, detectors.margin), [], []
    for problem in problems:
        pool = merits.best(np.sort(problem.pool), len(problem.pool))
        labels = columns.labels if problem.label is None else columns.labels == problem.label
        picks = selection.select(
            detectors.detections[pool], labels, problem.quota, literal=settings.literal_stop
        )
        picked.append(pool[picks.index])
        gains.append(picks.gain)
    index = np.concatenate(picked)
    chosen = candidates[index].columns() | detectors[index].columns()
    chosen["window"] = moved_windows(settings.windows)[chosen["window"]]
    return Selected(
        **chosen,
        family=np.full(len(index), family, np.uint8),
        candidate=rows[index] * table.step,
        gain=np.concatenate(gains),
    )


def _move_windows(selector: Selector, shortlist: Candidates, columns: FoldColumns) -> Detectors:
    """Find the best of all window positions for each candidate."""
    pixels, windows = selector.data.column_pixels, moved_windows(selector.settings.windows)
    framing = selector.data.training.framing
    size = max(_SCORES_PER_BATCH // (len(windows) * len(pixels)), _FEWEST_CANDIDATES)
    return Detectors.concatenate(
        [
            columns.detectors(
                Searcher(pixels, batch, windows, framing, signed=selector.signed)(pixels),
                batch.source,
            )
            for batch in shortlist.batches(size)
        ]
    )
