"""Where parts lie: the small boxes in which fragments of most merit gather."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates

#: A part's box takes at most this share of the working image, if any fragment is so small.
LARGEST_AREA = 0.06
#: Two boxes are at the same place if they share more than this of their area.
SAME_PLACE = 0.25
#: Boxes are tried at up to so many positions along each side of the image.
_POSITIONS = 40


def part_shape(shape: tuple[int, ...], least: int = STEP) -> tuple[int, int]:
    """Give the height and width of a part's box in images of some shape, but `least` or more.

    >>> part_shape((85, 64)), part_shape((64, 64)), part_shape((8, 400)), part_shape((12, 12), 4)
    ((18, 18), (16, 14), (8, 24), (4, 4))
    """
    rows, columns = shape[-2:]
    area = LARGEST_AREA * rows * columns

    def even(length: float, most: int) -> int:
        return int(min(max(length, least), most)) // STEP * STEP

    height = even(area / even(math.sqrt(area), columns), rows)
    return height, even(area / height, columns)


@dataclass(frozen=True)
class Place:
    """A box in every image or, if images agree on no place, in one source."""

    box: tuple[int, int, int, int]  # left, top, right, bottom
    source: int | None

    def contains(self, fragments: Candidates) -> NDArray[np.bool_]:
        """Say which fragments are cut from inside it."""
        left, top, right, bottom = self.box
        inside = (fragments.left >= left) & (fragments.left + fragments.width <= right)
        inside &= (fragments.top >= top) & (fragments.top + fragments.height <= bottom)
        return np.asarray(inside & (self.source is None or fragments.source == self.source))

    def shares(self, fragments: Candidates) -> NDArray[np.float32]:
        """Give the share of each fragment that lies in it."""
        left, top, right, bottom = self.box
        inside = _shares(left, right - left, fragments.left, fragments.width)
        inside *= _shares(top, bottom - top, fragments.top, fragments.height)
        return inside if self.source is None else inside * (fragments.source == self.source)

    def best_source(self, fragments: Candidates, merits: NDArray[np.floating]) -> int:
        """Give the source whose fragments add most to its worth."""
        worth = self.shares(fragments) * np.square(merits.clip(0))
        sources, index = np.unique(fragments.source, return_inverse=True)
        return int(sources[np.bincount(index, worth).argmax()])

    def shared(self, other: Place) -> float:
        """Give the share of another place that lies in it.

        >>> Place((2, 0, 9, 9), None).shared(Place((0, 0, 4, 4), None))
        0.5
        """
        a, b = self.box, other.box
        across, down = (
            max(0, min(a[at + 2], b[at + 2]) - max(a[at], b[at])) / (b[at + 2] - b[at])
            for at in (0, 1)
        )
        return across * down * (self.source == other.source)


def best_places(
    fragments: Candidates,
    merits: NDArray[np.floating],
    shape: tuple[int, ...],
    count: int,
    *,
    aligned: bool,
    least: int = 0,
) -> list[list[Place]]:
    """Find the boxes that hold the largest sums of fragments' squared merits.

    A fragment counts as far as it lies in the box, so a box on a mark beats one on its rim. Each
    box also holds a whole fragment of positive merit.

    Parameters
    ----------
    fragments
        Those that tell where one class differs.
    merits : (case, fragment)
        Each fragment's mean z-score in the class's images. Cases are solved on their own.
    shape
        Of the working images.
    count
        The most boxes for a case.
    aligned
        Whether a box is the same place in all images. If not, a case's boxes lie in one source,
        since boxes in several might all show the same thing.
    least
        The shortest side of a box, which is in any case enough for the smallest fragment.

    Returns
    -------
    list of list of Place
        For each case, the best first. No two are at the same place.
    """
    least = max(least, int(np.maximum(fragments.height, fragments.width).min()))
    height, width = part_shape(shape, least)
    tops, lefts = _starts(shape[-2], height), _starts(shape[-1], width)
    down = _shares(tops[:, np.newaxis], height, fragments.top, fragments.height)
    across = _shares(lefts[:, np.newaxis], width, fragments.left, fragments.width).T
    squares = np.square(merits.clip(0), dtype=np.float32)[:, np.newaxis]
    sources, layer = np.unique(fragments.source * (not aligned), return_inverse=True)
    sums = np.empty((len(merits), len(sources), len(tops), len(lefts)), np.float32)
    for index in range(len(sources)):
        own = slice(None) if aligned else layer == index
        values, y, x = squares[..., own], down[:, own], across[own]
        sums[:, index] = (values * y) @ x * ((values * np.floor(y)) @ np.floor(x) > 0)

    shared_rows = _shares(tops[:, np.newaxis], height, tops, height)
    shared_columns = _shares(lefts[:, np.newaxis], width, lefts, width)
    found: list[list[Place]] = [[] for _ in merits]
    for places, by_source, best in zip(
        found, sums, sums.max(axis=(2, 3)).argmax(axis=1), strict=True
    ):
        worth, source = by_source[best], None if aligned else int(sources[best])
        while len(places) < count and worth.max() > 0:
            row, column = divmod(int(worth.argmax()), len(lefts))
            top, left = int(tops[row]), int(lefts[column])
            places.append(Place((left, top, left + width, top + height), source))
            worth[np.outer(shared_rows[row], shared_columns[column]) > SAME_PLACE] = 0
    return found


def _starts(side: int, length: int) -> NDArray[np.int16]:
    """Give the even positions at which boxes start along one side, with both ends among them."""
    last = (side - length) // STEP
    return STEP * np.linspace(0, last, min(last + 1, _POSITIONS)).round().astype(np.int16)


def _shares(start: Any, size: int, first: Any, length: Any) -> NDArray[np.float32]:
    """Give the share of each interval that lies within `size` of a start. Arrays broadcast."""
    inner = np.minimum(start + size, first + length) - np.maximum(start, first)
    return np.asarray(np.divide(np.maximum(inner, 0), length, dtype=np.float32))
