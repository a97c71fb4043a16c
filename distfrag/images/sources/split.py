"""Choose the images to use, and divide them into training and test images."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from distfrag.errors import InputError, listed
from distfrag.images.sources.entries import DUPLICATE, TEST, TRAIN, VALIDATION, Entry, canonical

log = logging.getLogger(__name__)

#: Sets of entries, as their indices.
type Groups = Sequence[Sequence[int]]
#: Training images a class; None for half of them, or for all that a given split has.
type PerClass = int | Literal["all"] | None


def excluded(entry: Entry, pattern: str) -> bool:
    """Match a glob against an entry's path, the folders above it, and each name in it."""
    names = str(PurePosixPath(entry.path)).split("/")  # the first is empty if it is absolute
    glob = str(PurePosixPath(canonical(pattern).replace("\\", "/"))).removeprefix("**/")
    runs = ("/".join(names[i:j]) for j in range(1, len(names) + 1) for i in range(j))
    return any(fnmatchcase(run, glob) for run in runs)


def without_validation(entries: Sequence[Entry]) -> list[Entry]:
    """Test on a given split's validation images, or leave them out if it has test images."""
    sizes = Counter(entry.split for entry in entries)
    if sizes[VALIDATION] and sizes[TEST]:
        log.warning(
            "The %d validation images are left out: a run validates on folds of its training "
            "images. To learn from them, make them training images.",
            sizes[VALIDATION],
        )
        return [entry for entry in entries if entry.split != VALIDATION]
    if sizes[VALIDATION]:
        log.info("The %d validation images serve as the test images.", sizes[VALIDATION])
    return [replace(e, split=TEST) if e.split == VALIDATION else e for e in entries]


def subset(entries: Sequence[Entry], fewest: int, most: int | None, seed: int) -> list[Entry]:
    """Drop classes of under `fewest` images, and keep `most` of each class in each given split."""
    sizes = Counter(entry.label for entry in entries)
    taken: Counter[tuple[str, str]] = Counter()
    kept = []
    # Another shuffle than the split's, so that the two choices are independent.
    # Boxes are drawn to be learnt from, so their rows are kept first.
    for entry in sorted(entries, key=lambda e: (not e.box or e.split == TEST, e.lot(~seed))):
        taken[entry.label, entry.split] += 1
        has_room = most is None or taken[entry.label, entry.split] <= most
        if has_room and sizes[entry.label] >= fewest:
            kept.append(entry)
    return sorted(kept)


def assign(
    entries: Sequence[Entry],
    contents: Sequence[Hashable],
    train_per_class: PerClass,
    seed: int,
    near_copies: Groups = (),
) -> tuple[list[str], list[int]]:
    """Divide entries into training and test images, unless their split is given.

    Parameters
    ----------
    entries
        The images. Those of one group stay on one side, as do the boxes of one photo. Those with
        a box of their own are trained on first, since the others are framed by them.
    contents
        Values that are equal for identical images.
    train_per_class
        How many images each class trains on, as nearly as whole groups allow. By default, half;
        with "all", every image.
    seed
        Of the draw.
    near_copies
        The indices of more entries that stay on one side, unless they are a whole class.

    Returns
    -------
    splits
        Each entry's split. An image that repeats a training image is a `DUPLICATE`.
    origins
        The index of the training image that each repeats, or its own.
    """
    if entries[0].split:
        splits = [entry.split for entry in entries]
    elif train_per_class == "all":
        splits = [TRAIN] * len(entries)
    else:
        sizes = Counter(entry.label for entry in entries)
        parts = [group for group in near_copies if len(group) < sizes[entries[group[0]].label]]
        units = _units(entries, contents, parts, range(len(entries)))
        units.sort(key=lambda unit: min((not entries[i].boxed, entries[i].lot(seed)) for i in unit))
        splits = _divide(entries, contents, units, train_per_class)

    trained: dict[Hashable, int] = {}
    for index, content in enumerate(contents):
        if splits[index] == TRAIN:
            trained.setdefault(content, index)
    origins = [trained.get(content, index) for index, content in enumerate(contents)]
    splits = [split if origins[index] == index else DUPLICATE for index, split in enumerate(splits)]
    return splits, origins


def thin(entries: Sequence[Entry], train_per_class: int | None, seed: int) -> list[Entry]:
    """Keep `train_per_class` training images of each class of a given split."""
    training = [entry for entry in entries if entry.split == TRAIN]
    others = [entry for entry in entries if entry.split != TRAIN]
    return sorted(subset(training, 1, train_per_class, seed) + others)


def check_labels(entries: Sequence[Entry], contents: Sequence[Hashable]) -> None:
    """Refuse one image under two labels. If either is a given test image, only point it out."""
    first: dict[Hashable, Entry] = {}
    trained: list[str] = []
    tested: list[str] = []
    both = sorted(zip(entries, contents, strict=True), key=lambda pair: pair[0].split == TEST)
    for entry, content in both:
        if (other := first.setdefault(content, entry)).label != entry.label:
            clash = f"{other.path} ({other.label}) and {entry.path} ({entry.label})"
            (tested if entry.split == TEST else trained).append(clash)
    heading = (
        "The same image stands under two labels, once cropped and resized. "
        "Correct the labels, or leave one out with --exclude:"
    )
    if trained:
        raise InputError(listed(heading, trained))
    if tested:
        log.warning(listed(heading, tested))


def _divide(
    entries: Sequence[Entry], contents: Sequence[Hashable], units: Groups, quota: int | None
) -> list[str]:
    """Train on each unit in turn that brings its classes nearer to their quotas.

    The units with a box must come first.
    """
    pictures = [(entry.label, content) for entry, content in zip(entries, contents, strict=True)]
    sizes = Counter(label for label, _ in set(pictures))
    missing = {label: quota or (size + 1) // 2 for label, size in sizes.items()}
    splits = [TEST] * len(entries)
    untrained = set(sizes)

    def offer(unit: Sequence[int], *, forced: bool) -> None:
        """Train on a unit if it helps the quotas or, when forced, a class without images."""
        labels = [label for label, _ in {pictures[index] for index in unit}]
        adds = Counter(labels) if len(labels) > 1 else {labels[0]: 1}  # a Counter is slow to make
        if forced:
            helps = not untrained.isdisjoint(adds)
        else:
            helps = sum(abs(missing[c]) - abs(missing[c] - n) for c, n in adds.items()) > 0
        if helps:
            untrained.difference_update(adds)
            for label, count in adds.items():
                missing[label] -= count
            for index in unit:
                splits[index] = TRAIN

    # Boxes are drawn to be learnt from, so some are, even if their unit exceeds the quota.
    boxed = [unit for unit in units if any(entries[index].boxed for index in unit)]
    for unit in boxed:
        offer(unit, forced=False)
    if boxed and len(boxed) < len(units) and TRAIN not in splits:
        offer(min(boxed, key=len), forced=True)
    for unit in units[len(boxed) :]:
        offer(unit, forced=False)
    if untrained:  # every class needs an image
        for unit in sorted(units, key=len):
            offer(unit, forced=True)
    return splits


def split_groups(
    entries: Sequence[Entry], splits: Iterable[str], origins: Sequence[int], near_copies: Groups
) -> list[int]:
    """Give each entry the first of those that must stay on its side of any split.

    Parameters
    ----------
    entries
        The images.
    splits, origins
        From `assign`.
    near_copies
        The indices of entries that stay together.

    Returns
    -------
    list of int
        Indices. Training images are grouped first, so that no test image joins two groups.
    """
    trained = [index for index, side in enumerate(splits) if side == TRAIN]
    firsts: dict[int, int] = {}
    for some in (trained, range(len(entries))):
        for unit in _units(entries, origins, near_copies, some):
            first = next((firsts[index] for index in unit if index in firsts), unit[0])
            firsts |= {index: first for index in unit if index not in firsts}
    return [firsts[index] for index in range(len(entries))]


def _units(
    entries: Sequence[Entry], contents: Sequence[Hashable], near_copies: Groups, some: Sequence[int]
) -> list[list[int]]:
    """Gather those of some entries that stay together: repeats, photos, groups, near-copies."""
    same: dict[Hashable, int] = {}
    named: dict[str, int] = {}
    photos: dict[str, int] = {}
    links = [(index, same.setdefault(contents[index], index)) for index in some]
    links += [(i, named.setdefault(entries[i].group, i)) for i in some if entries[i].group]
    links += [(i, photos.setdefault(entries[i].photo, i)) for i in some]
    inside = set(some)
    links += [(i, group[0]) for group in near_copies for i in group if {i, group[0]} <= inside]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(entries),) * 2)
    components = connected_components(graph, directed=False)[1].tolist()
    units = defaultdict(list)
    for index in some:
        units[components[index]].append(index)
    return list(units.values())
