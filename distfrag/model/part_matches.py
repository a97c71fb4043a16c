"""Where parts lie in given images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.correlation import Matcher
from distfrag.fragments.places import SAME_PLACE
from distfrag.images import geometry
from distfrag.images.views import Pixels, turns, whole_blocks
from distfrag.model.parts import PartFragments
from distfrag.model.placements import allowed_shifts, single_shifts, turned_back
from distfrag.model.recogniser import Recogniser
from distfrag.model.search import Searcher, poses
from distfrag.model.votes import log_scores
from distfrag.settings import ANYWHERE, NEAR, TURNED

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
    # Under `anywhere` the images are moved to suit each part. Otherwise all share one search.
    step = 1 if framing.search == ANYWHERE else max(len(wanted), 1)
    for some in (slice(at, at + step) for at in range(0, len(wanted), step)):
        box[some], turn[some] = _best_placements(model, wanted[some], views)
    if framing.search == NEAR:
        box = np.where(found[..., np.newaxis], box, parts.box[wanted, np.newaxis])
    return PartMatches(score, found, box, turn)[order]


def kept_apart(model: Recogniser, rows: NDArray[np.intp], matches: PartMatches) -> PartMatches:
    """Let no two of a class's parts, given in order of rank, be shown on one spot of an image.

    Under the `near` search, that image's parts go back to where they were sought. Under another,
    the later part does not count as found there, unless that is its source, of infinite score.
    """
    box, found = matches.box, matches.found
    sides = np.minimum(box[:, None, :, 2:], box[..., 2:]) - np.maximum(
        box[:, None, :, :2], box[..., :2]
    )
    areas = np.prod(box[..., 2:] - box[..., :2], axis=2)
    same = (sides.clip(0).prod(axis=3) > SAME_PLACE * areas) & found & found[:, np.newaxis]
    repeats = (same & np.tri(len(rows), k=-1, dtype=np.bool_)[..., np.newaxis]).any(axis=1)
    if model.framing.search == NEAR:
        homes = model.parts.box[rows, np.newaxis]
        return replace(matches, box=np.where(repeats.any(axis=0)[:, np.newaxis], homes, box))
    return replace(matches, found=found & (~repeats | np.isinf(matches.score)))


def _best_placements(
    model: Recogniser, rows: NDArray[np.intp], views: Sequence[Pixels]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the box and turn of parts that share their poses, as `(part, image)`."""
    framing, homes = model.framing, model.parts.box[rows]
    each = [terms[np.argsort(-terms.weight)[:_FRAGMENTS]] for terms in map(model.parts.terms, rows)]
    windows = np.array([own.window[0] for own in each])
    if framing.search == ANYWHERE:  # which has a window of its own
        windows = Searcher(model.sources.pixels, each[0][:1], windows, framing, signed=True).windows
    shifts = single_shifts(int(np.abs(windows).max()))
    fragments = PartFragments.concatenate(each)
    matcher = Matcher(
        model.sources.pixels,
        fragments,
        shifts,
        signed=model.votes.matching.signed,
        reach=model.reach,
    )
    moved, offsets, degrees = zip(*_posed(model, homes[0], views), strict=True)
    weights = fragments.weight.clip(0) * (fragments.part == rows[:, np.newaxis])
    sums = np.tensordot(weights, log_scores(matcher(np.concatenate(moved))), 1)
    sums = sums.reshape(len(rows), len(shifts) * len(moved), -1)  # (part, shift and pose, image)

    # (part, shift, pose, 4)
    boxes = homes[:, np.newaxis, np.newaxis] + (shifts[:, np.newaxis, ::-1] + np.tile(offsets, 2))
    height, width = whole_blocks(framing.shape)
    allowed = np.all((boxes[..., :2] >= 0) & (boxes[..., 2:] <= (width, height)), axis=3)
    allowed &= allowed_shifts(windows, shifts)[..., np.newaxis]
    best = np.where(allowed.reshape(len(rows), -1, 1), sums, -np.inf).argmax(axis=1)
    box = np.take_along_axis(boxes.reshape(len(rows), -1, 4), best[..., np.newaxis], axis=1)
    turn = np.array(degrees)[best % len(moved)]
    return turned_back(box.reshape(-1, 4), turn.ravel(), framing.shape).reshape(box.shape), turn


def _posed(
    model: Recogniser, home: NDArray[np.int32], views: Sequence[Pixels]
) -> Iterator[tuple[Pixels, NDArray[np.int64], int]]:
    """Yield the images in each pose, rolled so that it lies on a box; the x and y; the turn."""
    for index, pose in enumerate(poses(model.framing.search, model.framing.shape)):
        view, offset = views[index % len(views)], np.zeros(2, np.int64)
        if pose.place:
            offset += pose.place[::-1] - home[:2]
            view = np.roll(view, -offset, axis=(3, 2))
        yield view, offset, pose.degrees
