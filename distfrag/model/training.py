"""What a recogniser is learnt from: training images, and the fragments selected from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, Windows
from distfrag.images.channels import mirrored
from distfrag.images.working import Framing

#: `(view, fragment, image)` scores. View 0 is the image, and view 1, if any, its mirror image.
Levels = NDArray[np.uint16]


@dataclass(frozen=True)
class Training:
    """The training images, in the order of the matrix's columns."""

    index: NDArray[np.int32]  # among all of a run's images, ascending
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]  # into `classes`, ascending
    classes: NDArray[np.str_]
    origin: NDArray[np.int64]  # the column that a warped copy is made from, or its own
    group: NDArray[np.str_]
    framing: Framing

    @cached_property
    def original(self) -> NDArray[np.bool_]:
        """Which columns are not warped copies."""
        return np.equal(self.origin, np.arange(len(self.origin)))

    def column(self, images: NDArray[np.integer]) -> NDArray[np.int32]:
        """Turn indices among all images into columns of the matrix."""
        return np.searchsorted(self.index, images).astype(np.int32)


@dataclass(frozen=True)
class Fragments(Candidates):
    """Selected candidates, the distinctive ones first, with the window and threshold of each."""

    family: NDArray[np.uint8]  # index into `FAMILIES`
    window: Windows  # (fragment, 4)
    threshold: NDArray[np.uint16]


class Finder:
    """Step R1: score fragments in working images, and for the default recogniser their mirrors."""

    def __init__(
        self, sources: NDArray[np.uint8], fragments: Fragments, framing: Framing, *, graded: bool
    ) -> None:
        self._matcher = Matcher(sources, fragments, fragments.window[:, np.newaxis], signed=graded)
        self._channels, self._views = framing.channels, 1 + graded

    def views(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Give working images, followed by their mirror images if those are used."""
        return (
            np.concatenate([pixels, mirrored(pixels, self._channels)])
            if self._views == 2
            else pixels
        )

    def __call__(self, pixels: NDArray[np.uint8]) -> Levels:
        """Give each fragment's best score within its window."""
        levels = self._matcher(self.views(pixels))
        return levels.reshape(len(levels), self._views, len(pixels)).swapaxes(0, 1)


def batch_size(images: int) -> int:
    """Say how many fragments make a lesson: enough to repay preparing the images for them."""
    return max(1024, 2**21 // images)


@dataclass(frozen=True)
class Lesson:
    """A batch of fragments, their scores in some training images, and those images' classes."""

    fragments: Fragments  # whose sources index the images
    levels: Levels
    labels: NDArray[np.int64]  # ascending, from 0
    original: NDArray[np.bool_]  # which images are not warped copies

    @cached_property
    def class_starts(self) -> NDArray[np.int64]:
        """The first image of each class."""
        return np.flatnonzero(np.diff(self.labels, prepend=-1))
