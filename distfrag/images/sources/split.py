"""Choose the images to use, and divide them into training and test images."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from distfrag.errors import InputError, listed
from distfrag.images.sources.entries import DUPLICATE, TEST, TRAIN, Entry, canonical

log = logging.getLogger(__name__)


def excluded(entry: Entry, pattern: str) -> bool:
    """Match a glob against an entry's path, the folders above it, and each name in it."""
    path = PurePosixPath(entry.path)
    glob = canonical(pattern).replace("\\", "/").removeprefix("./").removeprefix("**/").rstrip("/")
    runs = ("/".join(path.parts[i:j]) for j in range(1, len(path.parts) + 1) for i in range(j))
    return any(fnmatchcase(run, glob) for run in runs)


def grouped(entries: Sequence[Entry], pattern: str) -> list[Entry]:
    """Group entries by what a pattern finds in their file names: its brackets, or else all."""
    regrouped, unmatched = [], []
    for entry in entries:
        found = re.search(canonical(pattern), PurePosixPath(entry.path).name)
        key = "/".join(found.groups("") or [found[0]]) if found else ""
        regrouped.append(replace(entry, group=key or entry.group))
        if not key:
            unmatched.append(entry.path)
    if entries and len(unmatched) == len(entries):
        raise InputError(f"--group-by '{pattern}' finds nothing in names such as {unmatched[0]}.")
    if unmatched:
        log.warning(listed(f"--group-by '{pattern}' finds nothing in:", unmatched, 5))
    return regrouped


def subset(entries: Sequence[Entry], fewest: int, most: int | None, seed: int) -> list[Entry]:
    """Drop classes of under `fewest` images, and keep `most` of each class in each given split."""
    sizes = Counter(entry.label for entry in entries)
    taken: Counter[tuple[str, str]] = Counter()
    kept = []
    # Another shuffle than the split's, so that the two choices are independent.
    for entry in sorted(entries, key=lambda entry: entry.lot(~seed)):
        taken[entry.label, entry.split] += 1
        if sizes[entry.label] >= fewest and (
            most is None or taken[entry.label, entry.split] <= most
        ):
            kept.append(entry)
    return sorted(kept)


def assign(
    entries: Sequence[Entry], contents: Sequence[Hashable], train_per_class: int | None, seed: int
) -> tuple[list[str], list[int]]:
    """Give each entry its split, and the index of the entry that it repeats (or its own).

    `contents` are equal for identical images. A given split is kept. Otherwise each class trains
    on `train_per_class` of its images, or half, as nearly as whole groups allow. An image that
    repeats a training image becomes a `DUPLICATE`.
    """
    if entries[0].split:
        splits = [entry.split for entry in entries]
    else:
        splits = _divide(entries, contents, train_per_class, seed)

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
    entries: Sequence[Entry], contents: Sequence[Hashable], quota: int | None, seed: int
) -> list[str]:
    distinct = {(entry.label, content) for entry, content in zip(entries, contents, strict=True)}
    sizes = Counter(label for label, _ in distinct)
    wanted = {label: quota or (size + 1) // 2 for label, size in sizes.items()}
    trained: Counter[str] = Counter()
    splits = [TEST] * len(entries)
    for unit in sorted(
        _units(entries, contents), key=lambda unit: min(entries[i].lot(seed) for i in unit)
    ):
        adds = Counter(label for label, _ in {(entries[i].label, contents[i]) for i in unit})
        short = {label: wanted[label] - trained[label] for label in adds}
        closer = sum(abs(short[label]) - abs(short[label] - count) for label, count in adds.items())
        if closer > 0 or not all(trained[label] for label in adds):
            trained += adds
            for index in unit:
                splits[index] = TRAIN
    return splits


def split_groups(
    entries: Sequence[Entry], splits: Iterable[str], contents: Sequence[Hashable]
) -> list[int]:
    """Give each entry the first of those that must stay on its side of any split.

    Training images count as first, and only their own ties join them.
    """
    trained = [index for index, side in enumerate(splits) if side == TRAIN]
    firsts: dict[int, int] = {}
    for unit in _units([entries[i] for i in trained], [contents[i] for i in trained]):
        firsts |= dict.fromkeys((trained[member] for member in unit), trained[unit[0]])
    for unit in _units(entries, contents):
        first = next((firsts[index] for index in unit if index in firsts), unit[0])
        firsts |= {index: first for index in unit if index not in firsts}
    return [firsts[index] for index in range(len(entries))]


def _units(entries: Sequence[Entry], contents: Sequence[Hashable]) -> list[list[int]]:
    """Gather entries that must stay together, because they share their content or their group."""
    leaders = list(range(len(entries)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = index = leaders[leaders[index]]
        return index

    first: dict[Hashable, int] = {}
    for index, (entry, content) in enumerate(zip(entries, contents, strict=True)):
        for tie in (("content", content), ("group", entry.group or index)):
            leaders[leader(index)] = leader(first.setdefault(tie, index))
    units = defaultdict(list)
    for index in range(len(entries)):
        units[leader(index)].append(index)
    return list(units.values())
