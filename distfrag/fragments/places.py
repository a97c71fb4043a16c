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


def overlap(boxes: NDArray[np.number], others: NDArray[np.number]) -> NDArray[np.float64]:
    """Give the share of each `(left, top, right, bottom)` that lies in another. They broadcast.

    >>> overlap(np.array([0, 0, 4, 4]), np.array([[2, 0, 9, 9], [5, 5, 6, 6]]))
    array([0.5, 0. ])
    """
    inner = np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(
        boxes[..., :2], others[..., :2]
    )
    return np.asarray(inner.clip(0).prod(axis=-1) / (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1))


@dataclass(frozen=True)
class Place:
    """A box in every image or, if images agree on no place, in one source."""

    box: NDArray[np.int64]  # left, top, right, bottom
    source: int | None

    def contains(self, fragments: Candidates) -> NDArray[np.bool_]:
        """Say which fragments are cut from inside it."""
        left, top, right, bottom = self.box.tolist()
        inside = (fragments.left >= left) & (fragments.left + fragments.width <= right)
        inside &= (fragments.top >= top) & (fragments.top + fragments.height <= bottom)
        return np.asarray(inside & (self.source is None or fragments.source == self.source))

    def shares(self, fragments: Candidates) -> NDArray[np.float64]:
        """Give the share of each fragment that lies in it."""
        inside = overlap(fragments.boxes(), self.box)
        return inside if self.source is None else inside * (fragments.source == self.source)

    def best_source(self, fragments: Candidates, merits: NDArray[np.floating]) -> int:
        """Give the source whose fragments add most to its worth."""
        worth = self.shares(fragments) * np.square(merits.clip(0))
        sources, index = np.unique(fragments.source, return_inverse=True)
        return int(sources[np.bincount(index, worth).argmax()])

    def shared(self, other: "Place") -> float:
        """Give the share of its area that another place covers."""
        return float(overlap(self.box, other.box)) * (self.source == other.source)


def best_places(
    fragments: Candidates,
    merits: NDArray[np.floating],
    shape: tuple[int, ...],
    count: int,
    *,
    aligned: bool,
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
        Whether a box is the same place in all images. If not, its fragments have one source.

    Returns
    -------
    list of list of Place
        For each case, the best first. No two are at the same place.
    """
    height, width = part_shape(shape, int(np.maximum(fragments.height, fragments.width).min()))
    tops, lefts = _starts(shape[-2], height), _starts(shape[-1], width)
    down = _shares(tops, height, fragments.top, fragments.height)
    across = _shares(lefts, width, fragments.left, fragments.width).T
    squares = np.square(merits.clip(0), dtype=np.float32)[:, np.newaxis]
    sources, layer = np.unique(fragments.source * (not aligned), return_inverse=True)
    sums = np.empty((len(merits), len(sources), len(tops), len(lefts)), np.float32)
    for index in range(len(sources)):
        own = layer == index
        values, y, x = squares[..., own], down[:, own], across[own]
        sums[:, index] = (values * y) @ x * ((values * np.floor(y)) @ np.floor(x) > 0)

    found: list[list[Place]] = [[] for _ in merits]
    for places, worth in zip(found, sums, strict=True):
        while len(places) < count and worth.max() > 0:
            at, row, column = np.unravel_index(worth.argmax(), worth.shape)
            top, left = tops[row], lefts[column]
            box = np.array([left, top, left + width, top + height])
            places.append(Place(box, None if aligned else int(sources[at])))
            shared = np.outer(
                _shares(tops, height, top, height), _shares(lefts, width, left, width)
            )
            worth[at, shared > SAME_PLACE] = 0
    return found


def _starts(side: int, length: int) -> NDArray[np.int16]:
    """Give the even positions at which boxes start along one side, with both ends among them."""
    last = (side - length) // STEP
    return STEP * np.linspace(0, last, min(last + 1, _POSITIONS)).round().astype(np.int16)


def _shares(starts: NDArray[np.int16], size: int, first: Any, length: Any) -> NDArray[np.float32]:
    """Give the share of each interval that lies within `size` of each start, as `(start, ...)`."""
    starts = starts[:, np.newaxis]
    inner = np.minimum(starts + size, first + length) - np.maximum(starts, first)
    return np.asarray(inner.clip(0) / np.float32(length), np.float32)
