"""Group the fragments that count in one image by the part, or other place, where they match."""

from dataclasses import dataclass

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
    located = locate_parts(model, rows, pixels[np.newaxis])
    # Under a wider search, a part that is not found has no place.
    options = [
        (row, located.found[at, 0], located.box[at, 0], located.turn[at, 0])
        for at, row in enumerate(rows)
        if located.found[at, 0] or model.framing.search == NEAR
    ]
    centres, free = (matches[:, :2] + matches[:, 2:]) / 2, np.ones(len(matches), np.bool_)
    places: list[Place] = []
    groups = []

    def add(part: int, found: bool, box: NDArray[np.int64], turn: int) -> None:
        place, members = Place(tuple(box.tolist()), None), free & _inside(centres, box, turn)
        is_new = all(other.shared(place) <= SAME_PLACE for other in places)
        if is_new and members.any() and len(groups) < MOST_GROUPS:
            places.append(place)
            groups.append((part, found, box, turn, members))
            free[members] = False

    for option in options:
        add(*option)
    for place in _heaviest_places(matches[free], leads[free], pixels.shape):
        add(-1, False, np.array(place.box), 0)
    shapes = (), (), (4,), (), (len(matches),)
    table = Groups(
        *(
            np.array([group[at] for group in groups], kind).reshape(len(groups), *shape)
            for at, (kind, shape) in enumerate(
                zip((int, bool, int, int, bool), shapes, strict=True)
            )
        )
    )
    return table[np.argsort(-(table.members @ leads), kind="stable")]


def _inside(points: NDArray[np.float64], box: NDArray[np.int64], turn: int) -> NDArray[np.bool_]:
    upright = geometry.turn((box[:2] + box[2:]) / 2, -turn)(points)
    return np.asarray(np.all((box[:2] <= upright) & (upright < box[2:]), axis=1))


def _heaviest_places(
    matches: NDArray[np.int64], leads: NDArray[np.float64], shape: tuple[int, ...]
) -> list[Place]:
    """List boxes of a part's size by their evidence for the winner, with the most against third."""
    if not len(matches):
        return []
    left, top = ((matches[:, :2] + matches[:, 2:]) // 2).T.astype(np.int16)
    nowhere, one = np.zeros_like(top), np.ones_like(top)
    centres = Candidates(nowhere.astype(np.int32), nowhere, top, left, one, one)
    merits = np.sqrt(np.abs(leads)) * np.sign([leads, -leads])
    favour, against = best_places(centres, merits, shape, 2 * MOST_GROUPS, aligned=True)
    return [*favour[:2], *against[:1], *favour[2:]]
