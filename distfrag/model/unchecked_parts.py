"""Parts for a model that stores none: the paper preset's, and one from an earlier release."""

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.places import best_places
from distfrag.fragments.thresholds import DISTINCTIVE
from distfrag.images.channels import SIZE
from distfrag.images.working import Framing
from distfrag.model.extraction import Fragments
from distfrag.model.parts import PARTS_PER_CLASS, Part, Parts, tabulate
from distfrag.model.votes import LogScoreVotes, Votes, log_scores
from distfrag.settings import NEAR


def unchecked_parts(
    classes: NDArray[np.str_],
    fragments: Fragments,
    owners: NDArray[np.int64],
    votes: Votes,
    framing: Framing,
) -> Parts:
    """Make parts of selected fragments. Every training image chose those, so none can check them.

    Parameters
    ----------
    classes, fragments, owners, votes, framing
        Those of a `Recogniser`.
    """
    tables = []
    for label, name in enumerate(classes.tolist()):
        rows = np.flatnonzero(owners == label)
        parts = (
            _grouped(fragments, rows, votes, framing)
            if isinstance(votes, LogScoreVotes)
            else _in_order(fragments, rows)
        )
        tables.append(tabulate(name, parts, fragments, fragments.window, framing))
    return Parts.concatenate(tables)


def _in_order(fragments: Fragments, rows: NDArray[np.intp]) -> list[Part]:
    """Take the first distinctive fragments, each as a part that is found when it is detected."""
    rows = rows[fragments.family[rows] == DISTINCTIVE][:PARTS_PER_CLASS]
    first = fragments[rows]
    return [
        Part(box, source, row, np.ones(1), np.zeros(1), threshold)
        for box, source, row, threshold in zip(
            first.boxes(), first.source, rows[:, None], log_scores(first.threshold), strict=True
        )
    ]


def _grouped(
    fragments: Fragments, rows: NDArray[np.intp], votes: LogScoreVotes, framing: Framing
) -> list[Part]:
    """Group fragments by place, and weigh each by its mean z-score in the class's other images."""
    rows = rows[~fragments[rows].cut_from([SIZE], framing.channels)]
    if not len(rows):
        return []
    cuts = np.column_stack(
        [fragments.source[rows], fragments.channel[rows], fragments[rows].boxes()]
    )
    rows = rows[np.unique(cuts, axis=0, return_index=True)[1]]  # some are in both families
    own, mean, deviation = fragments[rows], votes.mean[0, rows], votes.deviation[rows]
    merits = (votes.leave_one_out[0, rows] - mean) / deviation
    # Selected fragments are few, so a box must be large enough for most of them.
    least, aligned = int(np.median(np.maximum(own.height, own.width))), framing.search == NEAR
    (places,) = best_places(
        own, merits[np.newaxis], framing.shape, PARTS_PER_CLASS, aligned=aligned, least=least
    )
    parts = []
    for place in places:
        used = np.flatnonzero(place.contains(own) & (merits > 0))
        shares = merits[used] / merits[used].sum()
        source, halfway = place.best_source(own[used], merits[used]), shares @ merits[used] / 2
        weights = shares / deviation[used]
        parts.append(Part(place.box, source, rows[used], weights, mean[used], halfway))
    return parts
