"""Step T3: Eq. 4's greedy max-min selection of fragments that do not repeat one another.

A candidate's gain can only fall as fragments are selected, so its last value bounds it. It is
brought up to date only while that bound could still win (Fleuret 2004).

With few images, most candidates fire in just the same ones as an earlier candidate, which wins
every tie. So each takes part only from the round after that one is selected.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.contingency import Counts, by_class, counts_of, overall
from distfrag.fragments.information import BIT, entropy, to_bits
from distfrag.host.compiled import inlined, kernel, step

#: With few images, a handful of fragments leaves nothing to gain. A round ends when the best
#: gain falls under this share of H(C), and the next starts afresh on what is left of the pool.
ROUND_ENDS_AT = 0.05
#: The paper stops for good under this gain, in bits, or after this many steps.
LITERAL_GAIN, LITERAL_STEPS = 0.05, 1500

_UNBOUNDED = np.iinfo(np.int64).max
#: Candidates under one shared bound, which lets a scan skip them together.
_BUCKET = 64


@dataclass(frozen=True)
class Picks(Columns):
    """Selected fragments, in the order of selection."""

    index: NDArray[np.int64]  # into the pool
    gain: NDArray[np.float64]  # bits: Eq. 4, or the fragment's own information if it opens a round


class _State(NamedTuple):
    active: NDArray[np.int64]  # (slot,): the candidates that take part in this round, ascending
    successors: NDArray[np.int64]  # (candidate,): the next with the same detections, or -1
    bounds: NDArray[np.int64]  # (slot,): the gain over the picks seen, or -1 once picked
    seen: NDArray[np.int64]  # (slot,): how many picks that bound accounts for
    noise: NDArray[np.int64]  # (candidate,): H(F | C), or -1 until it is needed
    bucket_bounds: NDArray[np.int64]
    picks: NDArray[np.int64]
    gains: NDArray[np.int64]
    overall: NDArray[np.int64]  # (pick,): `overall` of the pick with itself
    by_class: NDArray[np.int64]  # likewise


def rank(
    information: NDArray[np.float64], margin: NDArray[np.uint16], limit: int
) -> NDArray[np.int64]:
    """Order the best `limit` informative candidates: by information, then margin, then index."""
    floor = np.partition(information, -limit)[-limit] if limit < len(information) else 0
    best = np.flatnonzero((information >= floor) & (information > 0))
    return best[np.lexsort((~margin[best], -information[best]))[:limit]]


def select(
    detections: NDArray[np.uint8], labels: NDArray[np.integer], count: int, *, literal: bool = False
) -> Picks:
    """Select up to `count` fragments by Eq. 4.

    Parameters
    ----------
    detections : (candidate, byte)
        A bit for each image. Candidates come in the order of `rank`, which breaks ties.
    labels : (image,)
        The class variable: two values for the distinctive family, one a class for the compact.
    literal
        Stop where the paper does, instead of starting new rounds.
    """
    pool, images, uncertainty = len(detections), len(labels), entropy(labels)
    count = min(count, pool, LITERAL_STEPS if literal else count)
    floor = int(np.ceil(LITERAL_GAIN * images * BIT if literal else ROUND_ENDS_AT * uncertainty))
    counts = counts_of(detections, labels)
    active, successors = _without_repeats(counts.detections)
    sizes = [len(active)] * 2 + [pool, -(-len(active) // _BUCKET)] + 4 * [count]
    state = _State(active, successors, *(np.zeros(size, np.int64) for size in sizes))
    state.noise[:] = -1
    count = _select(counts, state, uncertainty, floor, literal)
    return Picks(state.picks[:count], to_bits(state.gains[:count], images))


def _without_repeats(words: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the first round's `active`, and `successors`. Beyond 64 images, repeats are rare."""
    successors, first = np.full(len(words), -1), np.ones(len(words), np.bool_)
    if words.shape[1] == 1:
        order = np.argsort(words[:, 0], kind="stable")
        same = np.diff(words[order, 0]) == 0
        successors[order[:-1][same]], first[order[1:][same]] = order[1:][same], False
    return np.flatnonzero(first), successors


@kernel
def _select(counts: Counts, state: _State, uncertainty: int, floor: int, literal: bool) -> int:
    ceiling, size = 0, len(state.active)  # no gain can exceed H(C | F) of a fragment in the round
    for count in range(len(state.picks)):
        slot, gain = _best(counts, state, size, count, floor, ceiling, uncertainty)
        opens_round = slot < 0
        if opens_round:
            if literal and count:
                return count
            slot, size, ceiling = 0, _replace_picked(state, size, count), _UNBOUNDED
            state.bucket_bounds[:] = state.bounds[:] = _UNBOUNDED
            state.seen[:] = count
        pick = state.picks[count] = state.active[slot]
        state.bounds[slot] = -1
        state.overall[count] = overall(counts, pick, pick)
        state.by_class[count] = by_class(counts, pick, pick)
        left = state.overall[count] - state.by_class[count]  # H(C | F)
        state.gains[count] = uncertainty - left if opens_round else gain
        ceiling = min(ceiling, left)
    return len(state.picks)


@step
def _replace_picked(state: _State, size: int, count: int) -> int:
    """Replace the last round's picks among the active by their successors. Give the new size."""
    active, kept = state.active, 0
    for slot in range(size):
        active[np.uintp(kept)] = active[slot]
        kept += state.bounds[slot] >= 0
    for pick in state.picks[count - (size - kept) : count]:
        successor = state.successors[pick]
        if successor >= 0:
            slot, kept = kept, kept + 1
            while slot and active[slot - 1] > successor:
                active[slot], slot = active[slot - 1], slot - 1
            active[slot] = successor
    return kept


@inlined
def _tighten(
    counts: Counts, state: _State, slot: int, count: int, best: int, uncertainty: int
) -> None:
    """Account for more of the picks in an active candidate's bound, until it cannot beat `best`.

    The gain over F_j is H(F_i | F_j) - H(F_i | F_j, C). The second term is costly, and at most
    H(F_i | C), so the first term alone clears most picks.
    """
    i, bound, seen = state.active[slot], state.bounds[slot], state.seen[slot]
    if state.noise[i] < 0:
        state.noise[i] = counts.k_log_k[-1] - uncertainty - by_class(counts, i, i)
    while bound > best and seen < count:
        novelty = state.overall[seen] - overall(counts, i, state.picks[seen])
        if novelty - state.noise[i] < bound:
            bound = min(
                bound, novelty - state.by_class[seen] + by_class(counts, i, state.picks[seen])
            )
        seen += 1
    state.bounds[slot], state.seen[slot] = bound, seen


@step
def _best(
    counts: Counts, state: _State, size: int, count: int, floor: int, ceiling: int, uncertainty: int
) -> tuple[int, int]:
    """Find the first of `size` slots with the largest gain, or -1 if none reaches `floor`."""
    winner, best = -1, floor - 1
    for bucket in range(len(state.bucket_bounds)):
        if best >= ceiling:
            break
        if state.bucket_bounds[bucket] <= best:
            continue
        highest = -1
        for slot in range(bucket * _BUCKET, min((bucket + 1) * _BUCKET, size)):
            if state.bounds[slot] > best:
                _tighten(counts, state, slot, count, best, uncertainty)
                if state.bounds[slot] > best:
                    winner, best = slot, state.bounds[slot]
            highest = max(highest, state.bounds[slot])
        state.bucket_bounds[bucket] = highest
    return winner, best
