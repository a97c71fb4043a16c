"""Set runs side by side: their settings, and a paired test on the test images that they share."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from distfrag.errors import InputError
from distfrag.evaluation.paired import paired_p_value
from distfrag.images.sources.entries import MANIFEST_SUFFIXES, TRAIN
from distfrag.store.folder import existing
from distfrag.store.frames import read_frames
from distfrag.store.run_store import RunStore

#: The chance of calling any pair of runs different when none is.
LEVEL = 0.05


class Outcome(NamedTuple):
    """What became of one test image."""

    path: str
    label: str
    box: list[int]
    group: str
    right: bool


@dataclass(frozen=True)
class Run:
    """What is compared of one run."""

    name: str
    settings: dict[str, Any]  # with its `source` and distfrag's `version`
    training_images: int | None  # None until they are read
    outcomes: list[Outcome] | None  # None until it is evaluated


@dataclass(frozen=True)
class Pair:
    """Two runs on the test images that both have."""

    runs: tuple[int, int]  # positions among those compared
    shared: int
    right: tuple[int, int]  # how many of those each recognises
    alone: tuple[int, int]  # how many of those only it recognises
    p_value: float
    significant: bool  # at `LEVEL`, with Bonferroni's correction for the number of pairs


@dataclass(frozen=True)
class Comparison:
    """Some runs, side by side."""

    runs: list[Run]
    settings: dict[str, list[Any]]  # those that differ, with each run's value
    pairs: list[Pair]


def compare(folders: Sequence[str | Path]) -> Comparison:
    """Compare runs, without changing them.

    Parameters
    ----------
    folders
        The folders or URLs of two or more runs, of any format.

    Returns
    -------
    Comparison
        With an exact paired test for every two runs. Images are matched by path and label. Those
        of one group, or of one photo, count as one unit, since they are not independent.
    """
    if len(folders) < 2:
        raise InputError("It takes two runs to compare. Give another.")
    runs = [_read(folder) for folder in folders]
    # A setting that is newer than some run is shown only if the runs that have it differ.
    names = dict.fromkeys(name for run in runs for name in run.settings)
    values = {name: [run.settings.get(name) for run in runs] for name in names}
    settings = {
        name: row
        for name, row in values.items()
        if len({repr(run.settings[name]) for run in runs if name in run.settings}) > 1
    }
    positions = list(combinations(range(len(runs)), 2))
    pairs = [_pair(runs, both, LEVEL / len(positions)) for both in positions]
    return Comparison(runs, settings, pairs)


def _read(folder: str | Path) -> Run:
    store, record = existing(folder)
    training = None
    if record.finished("ingest"):
        split, origin = (store.read(f"images/{name}").tolist() for name in ("split", "origin"))
        training = sum(side == TRAIN and origin[row] == row for row, side in enumerate(split))
    settings = {"source": record.source, "version": record.version, **record.settings}
    outcomes = _outcomes(store) + _without_subject(store) if record.finished("evaluate") else None
    return Run(str(folder), settings, training, outcomes)


def _outcomes(store: RunStore) -> list[Outcome]:
    index = store.read("evaluation/image")
    if not len(index):
        return []
    predicted = store.read("evaluation/label")[store.read("evaluation/score")[0].argmax(axis=1)]
    path, label, box, group = (
        store.read(f"images/{name}")[index].tolist() for name in ("path", "label", "box", "group")
    )
    right = [said == true for said, true in zip(predicted.tolist(), label, strict=True)]
    return list(map(Outcome, path, label, box, group, right, strict=True))


def _without_subject(store: RunStore) -> list[Outcome]:
    """Count the test photos in which the finder saw nothing as mistakes, as the run does."""
    if (frames := read_frames(store)) is None:
        return []
    missed = frames.missed
    named = zip(missed.path.tolist(), missed.label.tolist(), strict=True)
    return [Outcome(path, label, [], "", right=False) for path, label in named]


def _pair(runs: Sequence[Run], both: tuple[int, int], level: float) -> Pair:
    first, second = (runs[position] for position in both)
    # Paths start at the source. It may have moved, or be a manifest in a folder above the other.
    shared = max((list(_shared(first, second, whole=whole)) for whole in (False, True)), key=len)
    gains: Counter[tuple[str, str]] = Counter()  # by independent unit
    for one, other in shared:
        group = one.group or other.group
        unit = ("group", group) if group else ("photo", one.path)
        gains[unit] += one.right - other.right
    p_value = paired_p_value(list(gains.values()))
    cases = Counter((one.right, other.right) for one, other in shared)
    alone = cases[True, False], cases[False, True]
    right = cases[True, True] + alone[0], cases[True, True] + alone[1]
    return Pair(both, len(shared), right, alone, p_value, p_value < level)


def _shared(first: Run, second: Run, *, whole: bool) -> Iterator[tuple[Outcome, Outcome]]:
    """Pair two runs' outcomes on the same images, which they may have cropped differently."""
    mine, theirs = (_by_image(run, whole=whole) for run in (first, second))
    for image in mine.keys() & theirs.keys():
        if len(mine[image]) == len(theirs[image]):
            yield from zip(mine[image], theirs[image], strict=True)
        else:
            yield from ((a, b) for a in mine[image] for b in theirs[image] if a.box == b.box)


def _by_image(run: Run, *, whole: bool) -> dict[tuple[str, str], list[Outcome]]:
    """Gather outcomes by label, and by the path as it is stored or with the source's before it."""
    source = PurePosixPath(run.settings["source"].replace("\\", "/"))
    root = source.parent if source.suffix.lower() in MANIFEST_SUFFIXES else source
    found = defaultdict(list)
    for outcome in run.outcomes or ():
        path = posixpath.join(root, outcome.path) if whole else outcome.path
        found[posixpath.normpath(path), outcome.label].append(outcome)
    return found
