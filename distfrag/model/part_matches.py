"""Where parts lie in given images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.correlation import Matcher
from distfrag.images import geometry
from distfrag.images.views import Pixels, turns, whole_blocks
from distfrag.model.placements import allowed_shifts, single_shifts, turned_back
from distfrag.model.recogniser import Recogniser
from distfrag.model.search import Searcher, poses
from distfrag.model.votes import log_scores
from distfrag.settings import NEAR, TURNED

#: A part is placed by so many of its fragments, those of the largest weights.
_FRAGMENTS = 8


@dataclass(frozen=True)
class PartMatches(Columns):
    """Some parts in some images. Each array starts with `(part, image)`."""

    score: NDArray[np.float32]
    found: NDArray[np.bool_]  # whether the score reaches the part's threshold
    box: NDArray[np.int64]  # (part, image, 4): left, top, right, bottom in the working image
    turn: NDArray[np.int64]  # degrees by which that box is turned clockwise about its centre

    def corners(self) -> NDArray[np.float64]:
        """Give the outlines in the working images, as `(part, image, corner, x or y)`."""
        points = geometry.corners(self.box.reshape(-1, 4), self.turn.ravel())
        return points.reshape(*self.turn.shape, 4, 2)


def locate_parts(
    model: Recogniser, rows: Sequence[int] | NDArray[np.integer], pixels: Pixels
) -> PartMatches:
    """Score some of a model's parts in working images, and place each where it matches best.

    A part moves as a whole, to the pose and shift that its strongest fragments agree on. Under the
    `near` search, one that is not found stays where it was sought.

    Parameters
    ----------
    model
        A trained model.
    rows
        Indices into `model.parts`, such as `model.parts.of(label)`.
    pixels : (image, channel, y, x) uint8
        Working images. Up to 16 cost little more than one.

    Returns
    -------
    PartMatches
        In the order of `rows`.
    """
    parts, framing = model.parts, model.framing
    wanted, order = np.unique(np.asarray(rows, np.intp), return_inverse=True)
    score = model.part_scorer(wanted)(pixels).T
    found = score >= parts.threshold[wanted, np.newaxis]
    box, turn = np.empty((*score.shape, 4), np.int64), np.empty(score.shape, np.int64)
    views = [*turns(pixels, framing.channels)] if framing.search == TURNED else [pixels]
    for index, row in enumerate(wanted):
        box[index], turn[index] = _best_placement(model, row, views)
        if framing.search == NEAR:
            box[index, ~found[index]] = parts.box[row]
    return PartMatches(score, found, box, turn)[order]


def _best_placement(
    model: Recogniser, row: int, views: Sequence[Pixels]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give one part's box and turn in each image."""
    fragments, home, framing = model.parts.terms(row), model.parts.box[row], model.framing
    fragments = fragments[np.argsort(-fragments.weight)[:_FRAGMENTS]]
    sources, signed = model.sources.pixels, model.votes.matching.signed
    window = Searcher(sources, fragments[:1], fragments.window[:1], framing, signed=signed).windows
    shifts = single_shifts(int(np.abs(window).max()))
    reach = int(np.abs(model.fragments.window).max())  # for which the kernel is already compiled
    matcher = Matcher(sources, fragments, shifts, signed=signed, reach=reach)

    moved, offsets, degrees = zip(*_posed(model, home, views), strict=True)
    ncc = matcher(np.concatenate(moved))
    sums = np.tensordot(fragments.weight.clip(0), log_scores(ncc), 1)
    sums = sums.reshape(len(shifts) * len(moved), -1)  # (shift and pose, image)
    boxes = home + shifts[:, np.newaxis, ::-1] + np.tile(offsets, 2)
    height, width = whole_blocks(framing.shape)
    allowed = np.all((boxes[..., :2] >= 0) & (boxes[..., 2:] <= (width, height)), axis=2)
    allowed &= allowed_shifts(window, shifts).T
    best = np.where(allowed.reshape(-1, 1), sums, -np.inf).argmax(axis=0)
    turn = np.array(degrees)[best % len(moved)]
    return turned_back(boxes.reshape(-1, 4)[best], turn, framing.shape), turn


def _posed(
    model: Recogniser, home: NDArray[np.int32], views: Sequence[Pixels]
) -> Iterator[tuple[Pixels, NDArray[np.int64], int]]:
    """Yield the images in each pose, rolled so that it lies on a box; the x and y; the turn."""
    for index, pose in enumerate(poses(model.framing.search, model.framing.shape)):
        offset = np.subtract(pose.place[::-1] if pose.place else home[:2], home[:2], dtype=np.int64)
        yield np.roll(views[index % len(views)], -offset, axis=(3, 2)), offset, pose.degrees
