"""The training set, and the samples of it that make the matrix's columns and its candidates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.images.working import Framing

#: Candidates of one image share work in the kernel, so a large set supplies them from about so
#: many images, yet from at least so many of each class.
_SOURCES, _SOURCES_PER_CLASS = 640, 10
#: A class keeps at least so many columns.
_COLUMNS_PER_CLASS = 5


@dataclass(frozen=True)
class TrainingSet:
    """The training images, in the order of their classes, without their pixels."""

    index: NDArray[np.int32]  # among all of a run's images, ascending
    labels: NDArray[np.int32]  # into `classes`, ascending
    classes: NDArray[np.str_]
    original: NDArray[np.bool_]  # False for a warped copy
    group: NDArray[np.int32]  # equal for images that no fold may separate
    framing: Framing

    @cached_property
    def class_sizes(self) -> NDArray[np.int64]:
        """The images of each class, without warped copies."""
        return np.bincount(self.labels[self.original])

    def untested(self, held_out: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Mark the classes that have several images, but none at the positions `held_out`."""
        tested = np.isin(np.arange(len(self.classes)), self.labels[held_out])
        return np.asarray(~tested & (self.class_sizes > 1))

    def position(self, images: NDArray[np.integer]) -> NDArray[np.int32]:
        """Turn indices among all of a run's images into positions in the training set."""
        return np.searchsorted(self.index, images).astype(np.int32)


def column_counts(sizes: NDArray[np.integer], most: int | None) -> NDArray[np.integer]:
    """Share `most` columns among classes of these sizes. Only the largest classes give any up.

    >>> column_counts(np.array([300, 10, 50]), 100)
    array([45, 10, 45])
    """
    if most is None or sizes.sum() <= most:
        return sizes
    ascending = np.sort(sizes)
    smaller = np.cumsum(ascending) - ascending
    each = ((most - smaller) // np.arange(len(sizes), 0, -1)).max()
    return sizes.clip(max=max(int(each), _COLUMNS_PER_CLASS))


def source_counts(sizes: NDArray[np.integer]) -> NDArray[np.integer]:
    """Say how many images of each class supply candidates."""
    return column_counts(sizes, max(_SOURCES, _SOURCES_PER_CLASS * len(sizes)))


def evenly(labels: NDArray[np.integer], counts: NDArray[np.integer]) -> NDArray[np.int32]:
    """Take `counts[label]` evenly spaced positions within each class of ascending `labels`.

    >>> evenly(np.array([0, 0, 0, 0, 1]), np.array([2, 1]))
    array([0, 2, 4], dtype=int32)
    """
    sizes = np.bincount(labels)
    label = np.repeat(np.arange(len(sizes)), counts)
    rank = np.arange(len(label)) - (np.cumsum(counts) - counts)[label]
    return np.asarray(
        (np.cumsum(sizes) - sizes)[label] + rank * sizes[label] // counts[label], "i4"
    )
