"""Step T3: search window positions for a shortlist, then select each family by Eq. 4."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError, listed
from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, moved_windows
from distfrag.fragments.selection import rank, select
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE, FAMILIES, Detectors, best_detectors
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.stages.threshold import read_detectors
from distfrag.store.run_store import RunStore

#: Scores that one task of the position search computes.
_SCORES_PER_TASK = 2**22


@dataclass(frozen=True)
class _Contest:
    """Candidates that compete for a number of places, judged against one class variable."""

    candidates: slice
    labels: NDArray[np.integer]
    places: int


def run(context: Context) -> None:
    """Write the `fragments` group: each class's distinctive fragments, then the compact ones."""
    store, settings = context.store, context.settings
    training = read_training(store)
    classes = range(len(training.classes))
    # Images are in class order and candidates in image order, so a class's candidates are a slice.
    first_images = training.index[np.searchsorted(training.labels, classes)]
    sources = store.read("candidates/source")
    edges = [*np.searchsorted(sources, first_images), len(sources)]
    one_against_rest = [
        _Contest(slice(*span), training.labels == label, settings.distinctive)
        for label, span in enumerate(pairwise(edges))
    ]
    jointly = _Contest(
        slice(0, len(sources)), training.labels, compact_count(settings, len(classes))
    )
    families = (
        _select_family(context, DISTINCTIVE, one_against_rest),
        _select_family(context, COMPACT, [jointly]),
    )
    columns = {name: np.concatenate([family[name] for family in families]) for name in families[0]}

    candidates = read_candidates(store, columns["candidate"])
    if lacking := set(classes) - set(
        training.labels[candidates.source[columns["family"] == DISTINCTIVE]]
    ):
        names = [repr(str(training.classes[label])) for label in sorted(lacking)]
        raise InputError(
            listed(
                "No candidate tells these classes from the rest, so none could be recognised. "
                "Use more --candidates, or check that their images are not blank:",
                names,
            )
        )
    store.create("fragments")
    store.write(
        "fragments", columns | candidates.columns() | {"source": training.index[candidates.source]}
    )


def compact_count(settings: Settings, classes: int) -> int:
    """Give the number of compact fragments: unless set, as many as the distinctive ones."""
    return settings.compact or settings.distinctive * classes


def _select_family(
    context: Context, family: int, contests: list[_Contest]
) -> dict[str, NDArray[Any]]:
    store, settings = context.store, context.settings
    information, margin = (
        store.read(f"thresholds/{name}")[:, family] for name in ("information", "margin")
    )
    pools = [
        c.candidates.start
        + rank(
            information[c.candidates],
            margin[c.candidates],
            max(c.places, settings.pool // len(contests)),
        )
        for c in contests
    ]
    pool = np.concatenate(pools)
    spans = [np.arange(*span) for span in pairwise(np.cumsum([0, *map(len, pools)]))]
    detectors = read_detectors(store, pool, family)

    shortlist = np.concatenate(
        [
            span[: round(settings.shortlist * c.places)]
            for span, c in zip(spans, contests, strict=True)
        ]
    )
    _move_windows(context, family, pool, shortlist, detectors)

    chosen, gains = [], []
    for span, contest in zip(spans, contests, strict=True):
        by_index = span[np.argsort(pool[span])]
        ranked = by_index[
            rank(detectors.information[by_index], detectors.margin[by_index], len(span))
        ]
        picks = select(
            detectors.detections[ranked],
            contest.labels,
            contest.places,
            literal=settings.literal_stop,
        )
        chosen.append(ranked[picks.index])
        gains.append(picks.gain)
    rows = np.concatenate(chosen)
    return detectors[rows].columns() | {
        "window": moved_windows(settings.windows)[detectors.window[rows]],
        "candidate": pool[rows],
        "family": np.full(len(rows), family, np.uint8),
        "gain": np.concatenate(gains),
    }


def _move_windows(
    context: Context,
    family: int,
    pool: NDArray[np.int64],
    shortlist: NDArray[np.int64],
    detectors: Detectors,
) -> None:
    """Give the `shortlist` rows of a pool's detectors the best of all window positions."""
    if not len(shortlist):
        return
    store, radii = context.store, context.settings.windows
    scores = len(shortlist) * len(moved_windows(radii)) * len(read_training(store).index)
    candidates = read_candidates(store, pool[shortlist])
    batches = np.array_split(
        np.argsort(pool[shortlist]), min(len(shortlist), math.ceil(scores / _SCORES_PER_TASK))
    )
    tasks = [candidates[batch] for batch in batches]
    moved = context.scheduler.map(
        f"{FAMILIES[family]} windows", partial(_best_windows, store, radii, family), tasks
    )
    detectors[shortlist[np.concatenate(batches)]] = Detectors.concatenate(moved)


def _best_windows(
    store: RunStore, radii: tuple[int, ...], family: int, candidates: Candidates
) -> Detectors:
    training = read_training(store)
    levels = Matcher(training.pixels, candidates, moved_windows(radii))(training.pixels)
    return best_detectors(levels, candidates.source, training.labels).family(family)
