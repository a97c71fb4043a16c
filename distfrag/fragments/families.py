"""The two families: which candidates compete, for how many places, and about what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.selection import Picks, rank, select
from distfrag.fragments.thresholds import DISTINCTIVE, Detectors
from distfrag.settings import Settings


@dataclass(frozen=True)
class Contest:
    """Candidates that compete for a number of places, judged against one class variable."""

    entrants: NDArray[np.int64]  # the best candidates, best first
    labels: NDArray[np.integer]
    places: int


def places(settings: Settings, classes: int) -> tuple[int, int]:
    """Give the distinctive fragments of each class, and the compact ones in all."""
    wanted = (settings.distinctive + settings.compact) * classes
    share = min(1, (settings.most_fragments or wanted) / wanted)
    distinctive = max(int(settings.distinctive * share), min(settings.distinctive, 1))
    return distinctive, int(settings.compact * classes * share)


def contests(
    family: int,
    merits: tuple[NDArray[np.float64], NDArray[np.uint16]],
    owners: NDArray[np.integer],
    labels: NDArray[np.integer],
    settings: Settings,
) -> list[Contest]:
    """Set up a contest for each class against the rest, or for all classes jointly.

    `merits` are the candidates' information and margins. `owners` are their sources' classes,
    in ascending order.
    """
    classes = labels.max() + 1
    count = places(settings, classes)[family]
    information, margin = merits
    if family == DISTINCTIVE:
        limit, edges = (
            max(count, settings.pool // classes, 1),
            np.searchsorted(owners, np.arange(classes + 1)),
        )
        return [
            Contest(
                start + rank(information[start:stop], margin[start:stop], limit),
                labels == label,
                count,
            )
            for label, (start, stop) in enumerate(pairwise(edges))
        ]
    # Eq. 4 costs the square of the places, so many are dealt out among smaller contests.
    entrants = rank(information, margin, max(count, settings.pool))
    heats = max(1, math.ceil(count / (settings.heat or math.inf)))
    return [
        Contest(entrants[heat::heats], labels, len(range(heat, count, heats)))
        for heat in range(heats)
    ]


def winners(field: Sequence[Contest], detectors: Detectors, *, literal: bool) -> Picks:
    """Hold the contests by Eq. 4. Entrants and picks index `detectors`, of one family."""
    picks = []
    for contest in field:
        rows = np.sort(contest.entrants)
        rows = rows[rank(detectors.information[rows], detectors.margin[rows], len(rows))]
        chosen = select(detectors.detections[rows], contest.labels, contest.places, literal=literal)
        picks.append(Picks(rows[chosen.index], chosen.gain))
    return Picks.concatenate(picks)
