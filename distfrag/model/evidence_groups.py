"""Group the fragments that count in one image by the part, or other place, where they match."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates, Columns
from distfrag.fragments.places import SAME_PLACE, Place, best_places
from distfrag.images import geometry
from distfrag.model.part_matches import locate_parts
from distfrag.model.recogniser import Recogniser
from distfrag.settings import NEAR

MOST_GROUPS = 6


@dataclass(frozen=True)
class Groups(Columns):
    """Small boxes in one image, from the most for the first of two classes to the most against."""

    part: NDArray[np.int64]  # index into the model's parts, or -1 for another place
    found: NDArray[np.bool_]  # whether it is a part, and the image shows it
    box: NDArray[np.int64]  # (group, 4): left, top, right, bottom in the working image
    turn: NDArray[np.int64]  # degrees by which that box is turned clockwise about its centre
    members: NDArray[np.bool_]  # (group, fragment): none is in two groups, and many are in none

    def corners(self) -> NDArray[np.float64]:
        """Give the outlines in the working image, as `(group, corner, x or y)`."""
        return geometry.corners(self.box, self.turn)


def group_evidence(
    model: Recogniser,
    pixels: NDArray[np.uint8],
    labels: tuple[str, str],
    matches: NDArray[np.int64],
    leads: NDArray[np.float64],
) -> Groups:
    """Gather fragments in the two classes' parts, and then where most of the others' evidence lies.

    Parameters
    ----------
    model
        A trained model.
    pixels : (channel, y, x) uint8
        A working image.
    labels
        The winner and the runner-up.
    matches : (fragment, 4)
        Where each fragment matches. It belongs to the first box that holds that centre.
    leads : (fragment,)
        What each adds to the winner's lead.
    """
    rows = np.concatenate([model.parts.of(label) for label in labels])
    seen = locate_parts(model, rows, pixels[np.newaxis])
    centres = (matches[:, :2] + matches[:, 2:]) / 2
    parts = _groups(rows, seen.found[:, 0], seen.box[:, 0], seen.turn[:, 0], centres)
    # Under a wider search, a part that is not found has no place.
    parts = _distinct(parts[parts.found | (model.framing.search == NEAR)])

    free = ~parts.members.any(axis=0)
    boxes = _heaviest_boxes(centres[free], leads[free], pixels.shape)
    upright = np.zeros(len(boxes), np.int64)
    others = _groups(upright - 1, upright > 0, boxes, upright, centres)
    groups = _distinct(Groups.concatenate([parts, others]))[:MOST_GROUPS]
    return groups[np.argsort(-(groups.members @ leads), kind="stable")]


def _groups(
    part: NDArray[np.int64],
    found: NDArray[np.bool_],
    box: NDArray[np.int64],
    turn: NDArray[np.int64],
    points: NDArray[np.float64],
) -> Groups:
    """Give each box all the points that lie in it."""
    members = np.empty((len(box), len(points)), np.bool_)
    for inside, (low, high), degrees in zip(members, box.reshape(-1, 2, 2), turn, strict=True):
        upright = geometry.turn((low + high) / 2, -degrees)(points)
        inside[:] = np.all((low <= upright) & (upright < high), axis=1)
    return Groups(part, found, box, turn, members)


def _distinct(groups: Groups) -> Groups:
    """Leave each fragment in its first group, and drop groups that are empty or repeat a place."""
    places = [Place(tuple(box), None) for box in groups.box.tolist()]
    members, kept = groups.members.copy(), np.zeros(len(groups), np.bool_)
    for index, place in enumerate(places):
        members[index] &= ~members[kept].any(axis=0)
        is_new = all(places[other].shared(place) <= SAME_PLACE for other in np.flatnonzero(kept))
        kept[index] = is_new and members[index].any()
    return replace(groups, members=members)[kept]


def _heaviest_boxes(
    points: NDArray[np.float64], leads: NDArray[np.float64], shape: tuple[int, ...]
) -> NDArray[np.int64]:
    """List boxes of a part's size by their evidence for the winner, with the most against third."""
    if not len(points):
        return np.empty((0, 4), np.int64)
    left, top = points.T.astype(np.int16)
    zero, one = np.zeros_like(top), np.ones_like(top)
    pixels = Candidates(zero.astype(np.int32), zero, top, left, one, one)
    merits = np.sqrt(np.abs(leads)) * np.sign([leads, -leads])
    favour, against = best_places(pixels, merits, shape, 2 * MOST_GROUPS, aligned=True)
    boxes = [place.box for place in (*favour[:2], *against[:1], *favour[2:])]
    return np.array(boxes, np.int64).reshape(-1, 4)
