"""Step T3: search window positions for a shortlist, then select each family by Eq. 4."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError, listed
from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, moved_windows
from distfrag.fragments.families import Entries, contests, winners
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES, Detectors, best_detectors
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.stages.threshold import read_detectors
from distfrag.store.run_store import RunStore

#: Scores that one task of the position search computes, for at least so many candidates: each
#: task prepares all the images.
_SCORES_PER_TASK, _FEWEST_CANDIDATES = 2**22, 96


def run(context: Context) -> None:
    """Write the `fragments` group: each class's distinctive fragments, then the compact ones."""
    store, training = context.store, read_training(context.store)
    owners = training.labels[training.column(store.read("candidates/source"))]
    entries = Entries(owners, store.read("candidates/channel"), training.labels)
    families = [_select(context, family, entries) for family in range(len(FAMILIES))]
    columns = {name: np.concatenate([family[name] for family in families]) for name in families[0]}

    # The paper's recogniser knows a class by its own fragments alone; the default, by any.
    lacking = np.setdiff1d(training.labels, owners[families[DISTINCTIVE]["candidate"]])
    if len(lacking) and not (context.settings.graded and len(columns["candidate"])):
        raise InputError(
            listed(
                "No candidate tells these classes from the rest, so none could be recognised. "
                "Use more --candidates, or check that their images are not blank:",
                [repr(name) for name in training.classes[lacking].tolist()],
            )
        )
    candidates = read_candidates(store, columns["candidate"])
    store.create("fragments")
    store.write(
        "fragments", columns | candidates.columns() | {"source": training.index[candidates.source]}
    )


def _select(context: Context, family: int, entries: Entries) -> dict[str, NDArray[Any]]:
    store, settings = context.store, context.settings
    information, margin = (
        store.read(f"thresholds/{name}")[:, family] for name in ("information", "margin")
    )
    field = contests(family, entries, (information, margin), settings)
    # Only the pool of entrants is read, and from here on rows count within it.
    pool = np.sort(np.concatenate([contest.entrants for contest in field]))
    field = [
        replace(contest, entrants=np.searchsorted(pool, contest.entrants)) for contest in field
    ]
    detectors = read_detectors(store, pool, family)

    shortlist = np.sort(
        np.concatenate([c.entrants[: round(settings.shortlist * c.places)] for c in field])
    )
    if len(shortlist):
        detectors[shortlist] = _move_windows(
            context, family, read_candidates(store, pool[shortlist])
        )
    # A class's contest is over sooner than a task could be sent.
    run = map if family == DISTINCTIVE else partial(context.scheduler.map, "select")
    field = [contest for contest in field if contest.places] or field
    picks = winners(field, detectors, literal=settings.literal_stop, run=run)
    return detectors[picks.index].columns() | {
        "window": moved_windows(settings.windows)[detectors.window[picks.index]],
        "candidate": pool[picks.index],
        "family": np.full(len(picks), family, np.uint8),
        "gain": picks.gain,
    }


def _move_windows(context: Context, family: int, shortlist: Candidates) -> Detectors:
    """Find the best of all window positions for each candidate."""
    store, settings = context.store, context.settings
    scores = len(moved_windows(settings.windows)) * len(read_training(store).index)
    size = max(_SCORES_PER_TASK // scores, _FEWEST_CANDIDATES)
    task = partial(_best_windows, store, settings, family)
    return Detectors.concatenate(
        context.scheduler.map(f"{FAMILIES[family]} windows", task, shortlist.batches(size))
    )


def _best_windows(
    store: RunStore, settings: Settings, family: int, candidates: Candidates
) -> Detectors:
    training = read_training(store)
    matcher = Matcher(
        training.pixels, candidates, moved_windows(settings.windows), signed=settings.graded
    )
    both = best_detectors(matcher(training.pixels), candidates.source, training.labels)
    return both.family(family)
