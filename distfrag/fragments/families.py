"""The two families as selection problems: a pool of candidates, a class variable and a quota."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.selection import rank
from distfrag.settings import ANYWHERE, NEAR, TURNED, Settings

#: Beyond this many classes, shards shrink in proportion.
_SHARD_CLASSES = 64
#: By default a class has so many compact fragments. A wider search, which draws half as many
#: candidates and pays more for each, selects half as many.
_COMPACT_PER_CLASS = 150
#: Many images can train more weights, so there is also one for every few images, within bounds.
_IMAGES_PER_COMPACT, _FEWEST_COMPACT, _MOST_FOR_IMAGES = 8, 1500, 7500


@dataclass(frozen=True)
class Quota:
    """How many fragments to select."""

    distinctive: int  # for each class
    compact: int  # in all

    @classmethod
    def of(cls, settings: Settings, classes: int, images: int, search: str = NEAR) -> Quota:
        """Work out the settings' quota for so many classes and training images."""
        if settings.compact == "auto":
            for_images = min(max(images // _IMAGES_PER_COMPACT, _FEWEST_COMPACT), _MOST_FOR_IMAGES)
            each = _COMPACT_PER_CLASS // 2 if search in (ANYWHERE, TURNED) else _COMPACT_PER_CLASS
            wanted = cls(settings.distinctive, max(each * classes, for_images))
        else:
            wanted = cls(settings.distinctive, settings.compact * classes)
        return wanted.at_most(settings.most_fragments or math.inf, classes)

    def total(self, classes: int) -> int:
        """Count both families."""
        return self.distinctive * classes + self.compact

    def at_most(self, total: float, classes: int) -> Quota:
        """Shrink both families in proportion, but leave each class a distinctive fragment."""
        share = min(1, total / self.total(classes))
        distinctive = max(int(self.distinctive * share), min(self.distinctive, 1))
        return Quota(distinctive, int(self.compact * share))


@dataclass(frozen=True)
class Merits:
    """What ranks the candidates for one family."""

    information: NDArray[np.float64]
    margin: NDArray[np.uint16]

    def best(self, rows: NDArray[np.int64], limit: int) -> NDArray[np.int64]:
        """Order the best `limit` informative candidates among `rows`."""
        return rows[rank(self.information[rows], self.margin[rows], max(limit, 1))]


@dataclass(frozen=True)
class Problem:
    """One run of Eq. 4."""

    pool: NDArray[np.int64]  # candidates, the best first
    quota: int
    label: int | None  # the class to tell from the rest, or None to tell all classes apart


def distinctive_problems(
    merits: Merits, owners: NDArray[np.integer], classes: int, quota: int, settings: Settings
) -> list[Problem]:
    """Set each class against the rest, with the candidates whose ascending `owners` it is."""
    edges = np.searchsorted(owners, np.arange(classes + 1))
    limit = max(quota, settings.pool // classes)
    return [
        Problem(merits.best(np.arange(*span), limit), quota, label)
        for label, span in enumerate(pairwise(edges))
    ]


def compact_problems(
    merits: Merits, kinds: NDArray[np.integer], classes: int, quota: int, settings: Settings
) -> list[Problem]:
    """Set all classes against one another.

    Eq. 4 costs quota x pool x classes, so a large pool is split round-robin into shards, and
    each is selected on its own. Each of the candidates' `kinds` has shards of its own: the
    margins of colour are slim, so with few images it would lose every tie to chance patterns,
    even where colour is all that differs.
    """
    problems = []
    shares = np.diff(np.rint(quota * np.bincount(kinds).cumsum() / len(kinds)), prepend=0)
    for kind, share in enumerate(shares.astype(int).tolist()):
        rows = kinds == kind
        pool = merits.best(np.flatnonzero(rows), max(share, settings.pool))
        shards = math.ceil(share * max(1, classes / _SHARD_CLASSES) / settings.heat)
        problems += [
            Problem(pool[shard::shards], len(range(shard, share, shards)), None)
            for shard in range(shards)
        ]
    return problems
