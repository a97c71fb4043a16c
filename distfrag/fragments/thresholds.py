"""Step T2: the window and threshold at which each candidate tells most about the class.

One sort of a candidate's scores serves both families. The compact family sweeps every cut in
the sorted scores, updating I(C; F) by one term an image. The distinctive family needs only the
cuts just below the scores of the candidate's own class.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.information import k_log_k, to_bits
from distfrag.fragments.sorting import sort_by_score
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.host.compiled import inlined, kernel, step

FAMILIES = ("distinctive", "compact")
DISTINCTIVE, COMPACT = range(2)
#: The threshold of a candidate that tells nothing: no score reaches it.
NEVER = PERFECT_SCORE + 1

#: Scores sorted at a time: their keys fill half of a 1 MB cache.
_SCORES_PER_SORT = 2**17

_CUT = np.dtype([(name, np.int64) for name in ("information", "margin", "threshold", "window")])


@dataclass(frozen=True)
class Detectors(Columns):
    """Candidates as binary features. Each array is `(candidate, family)`, or one family of that."""

    window: NDArray[np.int16]  # index among the windows searched
    threshold: NDArray[np.uint16]  # the lowest score that counts as a detection
    information: NDArray[np.float64]  # I(C; F) in bits
    margin: NDArray[np.uint16]  # the gap between the nearest scores on either side
    detections: NDArray[np.uint8]  # one more axis: a bit for each training image, lowest first

    def family(self, family: int) -> Detectors:
        """Keep one family."""
        return Detectors(**{name: column[:, family] for name, column in self.columns().items()})


class _Classes(NamedTuple):
    """The training images' classes.

    A *slot* stands for the k-th lowest score in a class of some size. Classes of one size share
    their slots, so that `steps` stays in the processor's nearest cache.
    """

    labels: NDArray[np.int32]  # (image,)
    members: NDArray[np.int64]  # (image,): the images, class by class
    starts: NDArray[np.int64]  # (class + 1,): where each class begins in `members`
    first_slots: NDArray[np.uint32]  # (class,)
    table: NDArray[np.int64]  # k log k
    steps: NDArray[np.int64]  # (slot,): what passing that score adds to -H(F | C)
    spread: NDArray[np.int64]  # (image + 1,): H(F) with so many images below the threshold


class _Scratch(NamedTuple):
    next_slot: NDArray[np.uint32]  # (class,)
    ranks: NDArray[np.uint32]  # (image,): the places of one class's scores among all
    information: NDArray[np.int64]  # (image,): compact, for a cut just above each sorted score


def _classes(labels: NDArray[np.integer]) -> _Classes:
    table, counts = k_log_k(len(labels)), np.bincount(labels)
    starts = np.concatenate([[0], counts.cumsum()])
    sizes, kind = np.unique(counts, return_inverse=True)
    size, firsts = np.repeat(sizes, sizes), (sizes.cumsum() - sizes).astype(np.uint32)
    k = np.arange(len(size)) - np.repeat(firsts, sizes)
    steps = table[k + 1] + table[size - k - 1] - table[k] - table[size - k]
    members, spread = np.argsort(labels, kind="stable"), table[-1] - table - table[::-1]
    return _Classes(labels.astype(np.int32), members, starts, firsts[kind], table, steps, spread)


def best_detectors(
    ncc: NDArray[np.uint16], sources: NDArray[np.integer], labels: NDArray[np.integer]
) -> Detectors:
    """Maximise Eq. 2 over windows and thresholds, for both families.

    A candidate always matches its own source, so the best other score of that class stands in
    for it. A distinctive detector must fire more often inside the source's class than outside.
    Thresholds lie midway between scores. Ties go to the wider margin, then to the earlier
    window, then to the lower threshold.

    Parameters
    ----------
    ncc : (candidate, window, image)
    sources : (candidate,)
        The position of each candidate's source among the images.
    labels : (image,)
        Classes, numbered from 0 and fewer than 65,536.
    """
    count, windows, images = ncc.shape
    classes, sources = _classes(labels), sources.astype(np.int64)
    scratch = _Scratch(
        np.empty(labels.max() + 1, np.uint32),
        np.empty(images, np.uint32),
        np.empty(images, np.int64),
    )
    cuts = np.zeros((count, len(FAMILIES)), _CUT)
    cuts["threshold"] = NEVER
    detections = np.empty((count, len(FAMILIES), (images + 7) // 8), np.uint8)

    batch = max(1, _SCORES_PER_SORT // (windows * images))
    keys = np.empty((batch, windows, images), np.uint32)
    leave_one_out = np.empty((batch, windows), np.uint16)
    detected = np.empty((batch, len(FAMILIES), images), np.bool_)
    for start in range(0, count, batch):
        rows, size = slice(start, start + batch), min(batch, count - start)
        scores = np.ascontiguousarray(ncc[rows])
        scores.flags.writeable = False  # as stored scores are, so that one compiled form serves
        _make_keys(scores, sources[rows], classes, keys, leave_one_out)
        sort_by_score(keys[:size].reshape(-1, images))
        _find_cuts(keys[:size], sources[rows], classes, scratch, cuts[rows])
        _detect(scores, sources[rows], leave_one_out, cuts[rows], detected)
        detections[rows] = np.packbits(detected[:size], axis=-1, bitorder="little")
    return Detectors(
        window=cuts["window"].astype(np.int16),
        threshold=cuts["threshold"].astype(np.uint16),
        information=to_bits(cuts["information"], images),
        margin=cuts["margin"].astype(np.uint16),
        detections=detections,
    )


@kernel
def _make_keys(
    ncc: NDArray[np.uint16],
    sources: NDArray[np.int64],
    classes: _Classes,
    keys: NDArray[np.uint32],
    leave_one_out: NDArray[np.uint16],
) -> None:
    """Put each image's class under its score, so that sorting values carries the classes along."""
    for row in range(len(ncc)):
        source = sources[row]
        own = classes.labels[source]
        for window in range(ncc.shape[1]):
            for image in range(ncc.shape[2]):
                keys[row, window, image] = ncc[row, window, image] << 16 | classes.labels[image]
            best = np.uint16(0)
            for image in classes.members[classes.starts[own] : classes.starts[own + 1]]:
                if image != source:
                    best = max(best, ncc[row, window, image])
            keys[row, window, source] = best << 16 | own
            leave_one_out[row, window] = best


@kernel
def _find_cuts(
    keys: NDArray[np.uint32],
    sources: NDArray[np.int64],
    classes: _Classes,
    scratch: _Scratch,
    cuts: NDArray[Any],
) -> None:
    for row in range(len(keys)):
        own = classes.labels[sources[row]]
        for window in range(keys.shape[1]):
            _cut_compact(keys[row, window], window, own, classes, scratch, cuts[row, COMPACT])
            ranks = scratch.ranks[: classes.starts[own + 1] - classes.starts[own]]
            _cut_distinctive(keys[row, window], window, ranks, classes, cuts[row, DISTINCTIVE])


@inlined
def _offer(cut: Any, information: int, keys: NDArray[np.uint32], below: Any, window: int) -> None:
    """Keep the cut that leaves `below` scores undetected, if it beats the best so far."""
    if information >= cut.information and information > 0:
        low, high = np.int64(keys[below - 1] >> 16), np.int64(keys[below] >> 16)
        if information > cut.information or high - low > cut.margin:
            cut.information, cut.margin, cut.window = information, high - low, window
            cut.threshold = (low + high + 1) // 2


@step
def _cut_compact(
    keys: NDArray[np.uint32], window: int, own: int, classes: _Classes, scratch: _Scratch, cut: Any
) -> None:
    """Sweep every cut, and note in `scratch.ranks` where the scores of class `own` lie."""
    for each in range(len(scratch.next_slot)):
        scratch.next_slot[each] = classes.first_slots[each]
    within, found = 0, np.uintp(0)
    for rank in range(len(keys)):
        label = np.uint16(keys[rank])
        slot = scratch.next_slot[label]
        scratch.next_slot[label] = slot + 1
        scratch.ranks[found] = rank  # kept only if it is of the class, which needs no branch
        found += np.uintp(label == own)
        within += classes.steps[slot]
        scratch.information[rank] = within
    # Separate loops, so that this one is free of branches and runs in vectors.
    best = 0
    for rank in range(len(keys) - 1):
        distinct = keys[rank] >> 16 != keys[rank + 1] >> 16
        information = (scratch.information[rank] + classes.spread[rank + 1]) * distinct
        scratch.information[rank] = information
        best = max(best, information)
    if best >= cut.information:
        for rank in range(len(keys) - 1):
            if scratch.information[rank] == best:
                _offer(cut, best, keys, rank + 1, window)


@step
def _cut_distinctive(
    keys: NDArray[np.uint32], window: int, ranks: NDArray[np.uint32], classes: _Classes, cut: Any
) -> None:
    """Try a cut below each score of the class, which lie at `ranks`."""
    table, inside, outside = classes.table, len(ranks), len(keys) - len(ranks)
    for misses in range(inside):
        below = np.int64(ranks[misses])
        if misses and keys[below] == keys[ranks[misses - 1]]:
            continue
        while below and keys[below - 1] >> 16 == keys[below] >> 16:
            below -= 1
        hits, rejections = inside - misses, below - misses
        alarms = outside - rejections
        if hits * outside > alarms * inside:
            within = table[hits] + table[misses] - table[inside]
            within += table[alarms] + table[rejections] - table[outside]
            _offer(cut, within + classes.spread[below], keys, below, window)


@kernel
def _detect(
    ncc: NDArray[np.uint16],
    sources: NDArray[np.int64],
    leave_one_out: NDArray[np.uint16],
    cuts: NDArray[Any],
    detected: NDArray[np.bool_],
) -> None:
    for row in range(len(ncc)):
        for family in range(cuts.shape[1]):
            window, threshold = cuts[row, family].window, np.uint16(cuts[row, family].threshold)
            scores = ncc[row, window]
            for image in range(len(scores)):
                detected[row, family, image] = scores[image] >= threshold
            detected[row, family, sources[row]] = leave_one_out[row, window] >= threshold
