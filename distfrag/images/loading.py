"""Decode a surveyed source, settle its split, and put its images in the order of a run."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.images.channels import COLOUR
from distfrag.images.copies.grouping import copy_groups
from distfrag.images.copies.search import NEAR
from distfrag.images.decoding import (
    Bands,
    Decoded,
    Facts,
    Workspace,
    warp_all,
)
from distfrag.images.readable import Readable, Samples, TrainingImages, in_grey, typical_width
from distfrag.images.sources import split
from distfrag.images.sources.entries import DUPLICATE, TEST, TRAIN, Entry
from distfrag.images.sources.survey import Survey, check_classes
from distfrag.images.working import COPIES, Framing
from distfrag.settings import Settings

log = logging.getLogger(__name__)

#: A split that separates near-copies is drawn again, at most so many times.
_REDRAWS = 3


@dataclass(frozen=True)
class Images:
    """Working images with their labels and split.

    The training images come first, and then all others, each in the order of label and path.
    Warped copies follow their original.
    """

    pixels: NDArray[np.uint8]  # (image, channel, y, x)
    detail: NDArray[np.uint8]  # (image, y, x): larger, in grey
    colour: NDArray[np.uint8]  # (image, y, x, 3): smaller; black if there is no colour
    label: NDArray[np.str_]
    split: NDArray[np.str_]  # "train", "test" or "duplicate"
    path: NDArray[np.str_]
    group: NDArray[np.str_]
    box: NDArray[np.int32]  # (image, 4): what was cut from the upright file
    origin: NDArray[np.int32]  # the image that this one repeats or is warped from, or itself
    split_group: NDArray[np.int32]  # the first image that must stay on its side of any split
    framing: Framing
    skipped: list[str]


@dataclass(frozen=True)
class Loaded:
    """A run's images, whose pixels still lie in a workspace."""

    columns: dict[str, NDArray[Any]]  # the arrays of `Images`, but for those of pixels
    framing: Framing
    skipped: list[str]
    near_copies: list[list[int]]  # each test image that has one in training, and the nearest
    split_drawn: bool  # rather than given by the source
    training_digest: str  # of all that is stored of the training images, and of nothing else
    decoded: Decoded
    decoded_row: NDArray[np.int64]  # (image,): of it, or of its original
    sizes: NDArray[np.float64]  # (image,): for the size channel
    warped: Bands
    warped_row: NDArray[np.int64]  # (image,): -1 unless it is a warped copy


class Framed(NamedTuple):
    """Images whose subjects a finder has sought."""

    entries: list[Entry]  # in order, each with its box
    digest: str  # of all that the finder was learnt from


Choose = Callable[[TrainingImages, Settings], Framing]
Frame = Callable[[list[Entry]], Framed]


def load(
    found: Survey, settings: Settings, space: Workspace, choose: Choose, frame: Frame | None = None
) -> Loaded:
    """Decode a source's images, split them, and put them in order.

    Parameters
    ----------
    found
        The images, as their headers describe them.
    settings
        Say how they are framed and split.
    space
        Runs the tasks, and holds the pixels.
    choose
        Settles the framing, given the training images alone.
    frame
        Finds the boxes that entries lack. It is called once their split is settled.

    Raises
    ------
    InputError
        If images cannot be read, or their labels cannot be learnt.
    """
    read = Readable.of(found.entries, found.training, settings, space)
    skipped = found.skipped + read.skipped
    check_classes(read.entries)
    splits, origins, bursts = _split(read, settings, space)
    finder, drawn = "", not read.entries[0].split
    if frame:
        sides = np.where(splits == TEST, TEST, TRAIN).tolist()
        settled = [replace(e, split=e.split or s) for e, s in zip(read.entries, sides, strict=True)]
        entries, finder = frame(settled)
        if entries != sorted(settled):
            found = replace(found, training=[entry for entry in entries if entry.split == TRAIN])
            read = Readable.of(entries, found.training, settings, space)
            splits, origins, bursts = _split(read, settings, space)
    # Test images must decide nothing of the working images.
    training = [read.entries[index] for index in np.flatnonzero(splits == TRAIN)]
    if training != found.training:
        read = read.framed_for(training, settings, space)
    if settings.preset == "paper" and any(facts.coloured for facts in read.facts):
        log.info("The paper preset sees these images in grey. The default one uses their colour.")
    groups, leaks = _split_groups(read, splits, origins, bursts, space)

    trained = np.flatnonzero(splits == TRAIN)
    framing = replace(read.decoded.framing, boxed=found.boxed)
    framing = framing if any(read.facts[index].tinted for index in trained) else in_grey(framing)
    labels = np.unique([entry.label for entry in training], return_inverse=True)[1]
    pixels = Samples(read.subset(trained), space)
    run = partial(space.map, "choose")
    images = TrainingImages(labels, groups[trained], framing, pixels, run, typical_width(training))
    framing = choose(images, settings)
    read = replace(read.under(framing, training, space), skipped=skipped)
    return _in_order(read, framing, _Sides(splits, origins, groups, leaks, drawn), finder, space)


class _Sides(NamedTuple):
    """The split, by the images' indices among the entries."""

    splits: NDArray[np.str_]
    origins: NDArray[np.int64]
    groups: NDArray[np.int64]  # the first image that must stay on each one's side
    leaks: NDArray[np.int64]  # (pair, 2): a test image, and its nearest copy in training
    drawn: bool  # rather than given by the source


def _split_groups(
    read: Readable,
    splits: NDArray[np.str_],
    origins: NDArray[np.int64],
    bursts: list[list[int]],
    space: Workspace,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the `groups` and `leaks` of a split. The `bursts` that it was made by stay whole."""
    # Sought among the training images alone, so that no test image can join two of their groups.
    asked, trained = np.flatnonzero(splits != DUPLICATE), np.flatnonzero(splits == TRAIN)
    pairs = read.near_copies(asked, trained, space)
    groups = copy_groups(pairs, read.labels, trained)
    tested = pairs[(splits[pairs["image"]] == TEST) & (pairs["distance"] <= NEAR)]
    nearest = tested[np.unique(tested["image"], return_index=True)[1]]
    leaks = np.stack([nearest["image"], nearest["like"]], axis=1)
    firsts = split.split_groups(
        read.entries, splits, origins.tolist(), groups + bursts + leaks.tolist()
    )
    return np.asarray(firsts), leaks


def _split(
    read: Readable, settings: Settings, space: Workspace
) -> tuple[NDArray[np.str_], NDArray[np.int64], list[list[int]]]:
    """Give each image's split and origin, and the bursts that a split of ours keeps on one side."""
    contents, every = _contents(read.entries, read.facts, settings), np.arange(len(read.entries))
    assign = partial(
        split.assign, read.entries, contents, settings.train_per_class, settings.split_seed
    )
    if read.entries[0].split:
        splits, origins = assign([])
        return np.array(splits), np.array(origins), []
    pairs = read.near_copies(every, every, space)
    groups = copy_groups(pairs, read.labels, every)
    splits, origins = assign(groups)
    # Each image is compared with a few neighbours. Among the training images alone it has others.
    for _ in range(_REDRAWS):
        tested, trained = (np.flatnonzero(np.equal(splits, side)) for side in (TEST, TRAIN))
        across = read.near_copies(tested, trained, space)
        pairs = np.append(pairs, across[across["distance"] <= NEAR])
        pairs = pairs[np.argsort(pairs["distance"], kind="stable")]
        before, groups = groups, copy_groups(pairs, read.labels, every)
        if groups == before:
            break
        splits, origins = assign(groups)
    # A pair may be two photographs of a small class, which its folds cannot spare.
    return np.array(splits), np.array(origins), [group for group in groups if len(group) > 2]


def _contents(
    entries: Sequence[Entry], facts: Sequence[Facts], settings: Settings
) -> Sequence[Hashable]:
    """Give values that are equal for identical images, and refuse one under two labels."""
    contents: list[Hashable] = [each.digest for each in facts]
    if entries[0].picture is None:
        split.check_labels(entries, contents)
    else:  # scikit-learn's estimators take conflicting labels as noise
        contents = list(zip(contents, (entry.label for entry in entries), strict=True))
    if settings.preset == "paper":
        return contents
    # The default recogniser sees mirror images alike, so within a class they are repeats too.
    # A given test image must not decide what a training image repeats, so it comes last.
    first: dict[Hashable, Hashable] = {}
    for index in sorted(range(len(entries)), key=lambda index: entries[index].split == TEST):
        key = entries[index].label, facts[index].either_way
        contents[index] = first.setdefault(key, contents[index])
    return contents


def _in_order(
    read: Readable, framing: Framing, sides: _Sides, finder: str, space: Workspace
) -> Loaded:
    """Put the training images first, so that no other image can move them."""
    splits, origins, groups, leaks, drawn = sides
    entries, trained = read.entries, np.flatnonzero(splits == TRAIN)

    # A candidate is judged without its own source, so a class's only image is followed by copies.
    sizes = Counter(entries[index].label for index in trained)
    alone = np.array([sizes[entries[index].label] == 1 for index in trained])
    training = np.repeat(trained, 1 + COPIES * alone)
    order = np.append(training, np.flatnonzero(splits != TRAIN))  # the entry in each row
    first_row = np.unique(order, return_index=True)[1].astype(np.int32)
    is_copy = first_row[order] != np.arange(len(order))

    columns = {
        "label": np.array([entry.label for entry in entries]),
        "split": splits,
        "path": np.array([entry.path for entry in entries]),
        "group": np.array([entry.group for entry in entries]),
        "box": np.array([facts.box for facts in read.facts], np.int32),
        "origin": first_row[origins],
        "split_group": first_row[groups],
    }
    digest = hashlib.sha256(f"{framing, read.decoded.detail_shape}{finder}".encode())
    for name in sorted(columns):
        digest.update(repr(columns[name][trained].tolist()).encode())
    for facts in (read.facts[index] for index in trained):
        pixels = facts.digest if COLOUR in framing.channels else facts.grey_digest
        digest.update(pixels + facts.either_way + repr(facts.size).encode())
    return Loaded(
        columns={name: column[order] for name, column in columns.items()},
        framing=framing,
        skipped=read.skipped,
        near_copies=first_row[leaks].tolist(),
        split_drawn=drawn,
        training_digest=digest.hexdigest(),
        decoded=read.decoded,
        decoded_row=read.rows[order],
        sizes=np.array([facts.size for facts in read.facts])[order],
        warped=warp_all([entries[index] for index in trained[alone]], framing, space),
        warped_row=np.where(is_copy, np.cumsum(is_copy) - 1, -1),
    )
