"""Decode a surveyed source, settle its split, and put its images in the order of a run."""

import hashlib
import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.images.batches import sort_out
from distfrag.images.channels import COLOUR
from distfrag.images.copies.grouping import copy_groups
from distfrag.images.copies.search import NEAR, near_copies
from distfrag.images.decoding import (
    Bands,
    Decoded,
    Facts,
    Workspace,
    decode_all,
    detail_shape,
    warp_all,
)
from distfrag.images.sources import split
from distfrag.images.sources.entries import DUPLICATE, TEST, TRAIN, Entry
from distfrag.images.sources.survey import Survey, check_classes, framing_for
from distfrag.images.working import COPIES, Framing
from distfrag.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Images:
    """Working images with their labels and split.

    The training images come first, and then all others, each in the order of label and path.
    Warped copies follow their original.
    """

    pixels: NDArray[np.uint8]  # (image, channel, y, x)
    detail: NDArray[np.uint8]  # (image, y, x): larger, in grey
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

    columns: dict[str, NDArray[Any]]  # the arrays of `Images`, but for `pixels` and `detail`
    framing: Framing
    skipped: list[str]
    near_copies: list[list[int]]  # each test image that has one in training, and the nearest
    training_digest: str  # of all that is stored of the training images, and of nothing else
    decoded: Decoded
    decoded_row: NDArray[np.int64]  # (image,): of it, or of its original
    warped: Bands
    warped_row: NDArray[np.int64]  # (image,): -1 unless it is a warped copy


def load(found: Survey, settings: Settings, space: Workspace) -> Loaded:
    """Decode a source's images, split them, and put them in order.

    Parameters
    ----------
    found
        The images, as their headers describe them.
    settings
        Say how they are framed and split.
    space
        Runs the tasks, and holds the pixels.

    Raises
    ------
    InputError
        If images cannot be read, or their labels cannot be learnt.
    """
    read = _Readable.of(found.entries, found.training, settings, space)
    skipped = found.skipped + read.skipped
    check_classes(read.entries)
    splits, origins = _split(read, settings, space)
    # Test images must decide nothing of the working images.
    training = [read.entries[index] for index in np.flatnonzero(splits == TRAIN)]
    if training != found.training:
        read = read.framed_for(training, settings, space)
    if settings.preset == "paper" and any(facts.coloured for facts in read.facts):
        log.info("The paper preset sees these images in grey. The default one uses their colour.")
    return _in_order(replace(read, skipped=skipped), splits, origins, space, boxed=found.boxed)


@dataclass(frozen=True)
class _Readable:
    """The images that could be decoded."""

    entries: list[Entry]
    facts: list[Facts]
    rows: NDArray[np.int64]  # in `decoded`
    decoded: Decoded
    skipped: list[str]

    @classmethod
    def of(
        cls, entries: list[Entry], training: list[Entry], settings: Settings, space: Workspace
    ) -> "_Readable":
        framing = _framing(entries, training, settings)
        decoded, outcomes = decode_all(entries, framing, detail_shape(training, framing), space)
        facts, skipped = sort_out(entries, outcomes, skip_bad=settings.skip_bad)
        rows = np.fromiter(facts, np.int64)
        return cls([entries[row] for row in facts], list(facts.values()), rows, decoded, skipped)

    def framed_for(
        self, training: list[Entry], settings: Settings, space: Workspace
    ) -> "_Readable":
        """Decode again if other training images call for another framing."""
        framing = _framing(self.entries, training, settings)
        before = self.decoded.framing, self.decoded.detail_shape
        if (framing, detail_shape(training, framing)) == before:
            return self
        return self.of(
            self.entries, training, settings.model_copy(update={"skip_bad": False}), space
        )

    def near_copies(
        self, asked: NDArray[np.int64], known: NDArray[np.int64], space: Workspace
    ) -> tuple[list[list[int]], NDArray[np.void]]:
        """Give the groups among the known images, and all pairs, as indices into `entries`."""
        labels = np.unique([entry.label for entry in self.entries], return_inverse=True)[1]
        by_row = np.full(self.rows[-1] + 1, -1)
        by_row[self.rows] = labels
        run = partial(space.map, "near-copies")
        pairs = near_copies(
            self.decoded.sketch.take, by_row, self.rows[asked], self.rows[known], run
        )
        for side in ("image", "like"):
            pairs[side] = np.searchsorted(self.rows, pairs[side])
        return copy_groups(pairs, labels, known), pairs


def _split(
    read: _Readable, settings: Settings, space: Workspace
) -> tuple[NDArray[np.str_], NDArray[np.int64]]:
    """Give each image's split and origin. A split of ours keeps near-copies on one side."""
    contents, every = _contents(read.entries, read.facts, settings), np.arange(len(read.entries))
    groups = [] if read.entries[0].split else read.near_copies(every, every, space)[0]
    splits, origins = split.assign(
        read.entries, contents, settings.train_per_class, settings.split_seed, groups
    )
    return np.array(splits), np.array(origins)


def _framing(entries: Sequence[Entry], training: Sequence[Entry], settings: Settings) -> Framing:
    """Frame the images for decoding, with colour if any that may be trained on can have it."""
    framing = framing_for(training, settings)
    return framing if any(e.coloured for e in entries if e.split != TEST) else _in_grey(framing)


def _in_grey(framing: Framing) -> Framing:
    return replace(framing, channels=tuple(name for name in framing.channels if name != COLOUR))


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
    read: _Readable,
    splits: NDArray[np.str_],
    origins: NDArray[np.int64],
    space: Workspace,
    *,
    boxed: bool,
) -> Loaded:
    """Put the training images first, so that no other image can move them."""
    entries, trained = read.entries, np.flatnonzero(splits == TRAIN)
    tinted = any(read.facts[index].tinted for index in trained)
    framing = replace(read.decoded.framing, boxed=boxed)
    framing = framing if tinted else _in_grey(framing)

    # A candidate is judged without its own source, so a class's only image is followed by copies.
    sizes = Counter(entries[index].label for index in trained)
    alone = np.array([sizes[entries[index].label] == 1 for index in trained])
    training = np.repeat(trained, 1 + COPIES * alone)
    order = np.append(training, np.flatnonzero(splits != TRAIN))  # the entry in each row
    first_row = np.unique(order, return_index=True)[1].astype(np.int32)
    is_copy = first_row[order] != np.arange(len(order))

    # Sought among the training images alone, so that no test image can join two of their groups.
    groups, pairs = read.near_copies(np.flatnonzero(splits != DUPLICATE), trained, space)
    tested = pairs[(splits[pairs["image"]] == TEST) & (pairs["distance"] <= NEAR)]
    nearest = tested[np.unique(tested["image"], return_index=True)[1]]
    leaks = np.stack([nearest["image"], nearest["like"]], axis=1)
    groups += leaks.tolist()

    columns = {
        "label": np.array([entry.label for entry in entries]),
        "split": splits,
        "path": np.array([entry.path for entry in entries]),
        "group": np.array([entry.group for entry in entries]),
        "box": np.array([facts.box for facts in read.facts], np.int32),
        "origin": first_row[origins],
        "split_group": first_row[split.split_groups(entries, splits, origins.tolist(), groups)],
    }
    digest = hashlib.sha256(repr((framing, read.decoded.detail_shape)).encode())
    for name in sorted(columns):
        digest.update(repr(columns[name][trained].tolist()).encode())
    for facts in (read.facts[index] for index in trained):
        digest.update((facts.digest if tinted else facts.grey_digest) + facts.either_way)
    return Loaded(
        columns={name: column[order] for name, column in columns.items()},
        framing=framing,
        skipped=read.skipped,
        near_copies=first_row[leaks].tolist(),
        training_digest=digest.hexdigest(),
        decoded=read.decoded,
        decoded_row=read.rows[order],
        warped=warp_all([entries[index] for index in trained[alone]], framing, space),
        warped_row=np.where(is_copy, np.cumsum(is_copy) - 1, -1),
    )
