"""The two families: which candidates compete, for how many places, and about what."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.selection import Picks, rank, select
from distfrag.fragments.thresholds import DISTINCTIVE, Detectors
from distfrag.images.channels import CHANNELS, COLOUR
from distfrag.settings import Settings

#: Beyond this many classes, heats shrink in proportion.
_HEAT_CLASSES = 64


@dataclass(frozen=True)
class Entries:
    """The candidates to choose among, and the images that they are judged on."""

    owner: NDArray[np.integer]  # (candidate,): its source's class, ascending
    channel: NDArray[np.int16]  # (candidate,)
    labels: NDArray[np.integer]  # (image,)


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
    entries: Entries,
    merits: tuple[NDArray[np.float64], NDArray[np.uint16]],
    settings: Settings,
) -> list[Contest]:
    """Set up the contests for each class against the rest, or for all classes jointly.

    `merits` are the candidates' information and margins.
    """
    information, margin = merits
    classes = entries.labels.max() + 1
    count = places(settings, classes)[family]

    def best(rows: NDArray[np.int64], limit: int) -> NDArray[np.int64]:
        return rows[rank(information[rows], margin[rows], max(limit, 1))]

    if family == DISTINCTIVE:
        edges = np.searchsorted(entries.owner, np.arange(classes + 1))
        limit = max(count, settings.pool // classes)
        return [
            Contest(best(np.arange(*span), limit), entries.labels == label, count)
            for label, span in enumerate(pairwise(edges))
        ]

    # Colour has its own share of places. Its margins are slim, so with few images it would lose
    # every tie to chance patterns in other channels, even where colour is all that differs.
    coloured = entries.channel == CHANNELS.index(COLOUR)
    in_colour = round(count * coloured.mean())
    field = []
    for rows, share in ((~coloured, count - in_colour), (coloured, in_colour)):
        entrants = best(np.flatnonzero(rows), max(share, settings.pool))
        # Eq. 4 costs places x entrants x classes, so a large contest is dealt out into heats.
        heats = max(1, math.ceil(share * max(1, classes / _HEAT_CLASSES) / settings.heat))
        field += [
            Contest(entrants[heat::heats], entries.labels, len(range(heat, share, heats)))
            for heat in range(heats)
        ]
    return field


def winners(
    field: Sequence[Contest], detectors: Detectors, *, literal: bool, run: Callable[..., Any] = map
) -> Picks:
    """Hold the contests by Eq. 4. Entrants and picks index `detectors`, of one family.

    `run` does as `map` does, wherever it likes.
    """
    ranked = []
    for contest in field:
        rows = np.sort(contest.entrants)
        ranked.append(rows[rank(detectors.information[rows], detectors.margin[rows], len(rows))])
    tasks = [
        (detectors.detections[rows], contest.labels, contest.places)
        for contest, rows in zip(field, ranked, strict=True)
    ]
    results = zip(ranked, run(partial(_hold, literal), tasks), strict=True)
    return Picks.concatenate([Picks(rows[picks.index], picks.gain) for rows, picks in results])


def _hold(literal: bool, contest: tuple[NDArray[np.uint8], NDArray[np.integer], int]) -> Picks:
    return select(*contest, literal=literal)
