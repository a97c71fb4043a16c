"""Where parts lie: the small boxes in which fragments of most merit gather."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates

#: A part's box takes at most this share of the working image, if any fragment is so small.
LARGEST_AREA = 0.06
#: Two boxes are at the same place if they share more than this of their area.
SAME_PLACE = 0.25
#: Boxes are tried at up to so many positions along each side of the image.
_POSITIONS = 40
#: The correlation that is assumed between the scores of two fragments in one box.
_CORRELATION = 0.2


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
    """Find the boxes whose fragments, weighted by their merits, stand out most.

    Parameters
    ----------
    fragments
        Those of one class.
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
        For each case, the best first. No two are at the same place, and none is without merit.
    """
    size = part_shape(shape, int(np.maximum(fragments.height, fragments.width).min()))
    tops, lefts = (_starts(side, length) for side, length in zip(shape[-2:], size, strict=True))
    sources, layer = np.unique(fragments.source * (not aligned), return_inverse=True)

    # A fragment lies in a rectangle of the boxes. Mark its corners, and integrate.
    y0, y1 = _span(tops, fragments.top, fragments.height, size[0])
    x0, x1 = _span(lefts, fragments.left, fragments.width, size[1])
    grid = len(sources), len(tops) + 1, len(lefts) + 1
    corners = np.ravel_multi_index((layer, [y0, y1, y0, y1], [x0, x1, x1, x0]), grid).ravel()
    signs = np.array([[1], [1], [-1], [-1]])

    def totals(values: NDArray[np.floating]) -> NDArray[np.float64]:
        marks = np.bincount(corners, (signs * values).ravel(), math.prod(grid)).reshape(grid)
        return marks.cumsum(axis=1).cumsum(axis=2)[:, :-1, :-1].round(6)

    found = []
    for weights in merits.clip(0):
        squares = totals(weights**2)
        variance = (1 - _CORRELATION) * squares + _CORRELATION * totals(weights) ** 2
        worth = squares / np.sqrt(variance.clip(1e-9))
        places: list[Place] = []
        while len(places) < count and worth.max() > 0:
            at, y, x = np.unravel_index(worth.argmax(), worth.shape)
            # Sparse fragments fit in many boxes alike, of which the middle one shows them best.
            tied = np.argwhere(worth[at] == worth[at, y, x])
            y, x = tied[np.abs(tied - tied.mean(axis=0)).sum(axis=1).argmin()]
            box = np.array([lefts[x], tops[y], lefts[x] + size[1], tops[y] + size[0]])
            places.append(Place(box, None if aligned else int(sources[at])))
            down, across = 1 - np.abs(tops - tops[y]) / size[0], 1 - abs(lefts - lefts[x]) / size[1]
            worth[at, np.outer(down.clip(0), across.clip(0)) > SAME_PLACE] = 0
        found.append(places)
    return found


def _starts(side: int, length: int) -> NDArray[np.int64]:
    """Give the even positions at which boxes start along one side, with both ends among them."""
    last = (side - length) // STEP
    return STEP * np.linspace(0, last, min(last + 1, _POSITIONS)).round().astype(np.int64)


def _span(
    starts: NDArray[np.int64], first: NDArray[np.int16], length: NDArray[np.int16], size: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give the range of the `starts` from which a box of `size` covers each interval."""
    begin = np.searchsorted(starts, first + length - size)
    return begin, np.maximum(begin, np.searchsorted(starts, first, side="right"))
