"""Count how often two fragments fire together, overall and in each class, as Eq. 4 needs.

Both functions give a sum of `k_log_k` over the cells of contingency tables, which is minus a joint
entropy, up to a constant.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from distfrag.fragments.information import k_log_k
from distfrag.fragments.lanes import LANES, count_bits, load, shift_right, store, sum_at, vectors
from distfrag.host.compiled import inlined, kernel, step

#: A class of up to so many images fits in one lane: a bit for each, and above them their count.
_SMALL = 27
_BITS = 2**_SMALL - 1


class _Masks(NamedTuple):
    """Classes of any size, each as masks over words of detections."""

    words: NDArray[np.uint32]  # (mask,)
    masks: NDArray[np.uint64]  # (mask,)
    class_sizes: NDArray[np.uint32]  # (mask,): 0 except on a class's last mask


class _Lanes(NamedTuple):
    """Small classes, a lane each. The sum over a class's four cells is then one look-up."""

    each: int  # vectors a candidate; 0 if some class is too large
    side: int  # the largest count, plus one
    detections: NDArray[np.int32]  # (candidate, vector)
    starts: NDArray[np.int32]  # (vector,): where the sums for each class's size begin
    sums: NDArray[np.int64]  # (size, second, first, both)
    places: NDArray[np.int32]  # (vector,): scratch


class Counts(NamedTuple):
    """A pool's detections, laid out for counting."""

    detections: NDArray[np.uint64]  # (candidate, word)
    totals: NDArray[np.uint64]  # (candidate,)
    k_log_k: NDArray[np.int64]
    masks: _Masks
    lanes: _Lanes


def counts_of(detections: NDArray[np.uint8], labels: NDArray[np.integer]) -> Counts:
    """Lay out `detections[candidate, byte]`, a bit an image, for the classes `labels[image]`."""
    padded = np.zeros((len(detections), 8 * -(-len(labels) // 64)), np.uint8)
    padded[:, : detections.shape[1]] = detections
    words, labels = padded.view(np.uint64), labels.astype(np.int64)
    totals = np.bitwise_count(words).sum(axis=1, dtype=np.uint64)
    return Counts(words, totals, k_log_k(len(labels)), _masks(labels), _lanes(words, labels))


def _masks(labels: NDArray[np.int64]) -> _Masks:
    image, words = np.argsort(labels, kind="stable"), -(-len(labels) // 64)
    places = labels[image] * words + (image >> 6)
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    masks = np.bitwise_or.reduceat(np.uint64(1) << (image & 63).astype(np.uint64), starts)
    label, word = np.divmod(places[starts], words)
    sizes = np.bincount(labels)[label] * (np.diff(label, append=-1) != 0)
    return _Masks(word.astype(np.uint32), masks, sizes.astype(np.uint32))


def _lanes(words: NDArray[np.uint64], labels: NDArray[np.int64]) -> _Lanes:
    sizes = np.bincount(labels)
    each, side = (
        (-(-len(sizes) // LANES), int(sizes.max()) + 1) if sizes.max() <= _SMALL else (0, 1)
    )
    detections, starts, places = (vectors(n * each, np.int32) for n in (len(words), 1, 1))
    if each:
        starts.ravel()[: len(sizes)] = sizes * side**3
        # Neighbouring images of one class, within one word, are moved together.
        first = np.flatnonzero(np.diff(labels, prepend=-1) | (np.arange(len(labels)) % 64 == 0))
        runs = np.column_stack([first, np.diff(first, append=len(labels)), labels[first]])
        _regroup(words, runs, detections.reshape(len(words), each * LANES))
    return _Lanes(each, side, detections, starts, _cell_sums(side), places)


@kernel
def _regroup(words: NDArray[np.uint64], runs: NDArray[np.int64], lanes: NDArray[np.int32]) -> None:
    for candidate in range(len(words)):
        own = lanes[candidate]
        for run in range(len(runs)):
            first, length, label = runs[run, 0], runs[run, 1], np.uintp(runs[run, 2])
            bits = np.int64(words[candidate, np.uintp(first >> 6)]) >> (first & 63)
            own[label] = own[label] << length | bits & (1 << length) - 1
        for lane in range(len(own)):
            own[lane] |= _popcount(own[lane]) << _SMALL


@lru_cache(maxsize=4)
def _cell_sums(side: int) -> NDArray[np.int64]:
    """Tabulate `_cells` for all margins under `side`. Impossible ones give any value."""
    size, second, first, both = np.ogrid[:side, :side, :side, :side]
    cells = both, first - both, second - both, size - first - second + both
    return np.ravel(sum(k_log_k(_SMALL).take(cell, mode="clip") for cell in cells))


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, values: builder.ctpop(values[0])


@inlined
def _cells(table: NDArray[np.int64], size: Any, first: Any, second: Any, both: Any) -> Any:
    """Sum k log k over a 2 x 2 table, given its margins."""
    return (
        table[both]
        + table[first - both]
        + table[second - both]
        + table[size - first - second + both]
    )


@inlined
def overall(counts: Counts, i: int, j: int) -> Any:
    """Sum over the table of candidate F_i against F_j, which gives -H(F_i, F_j)."""
    a, b, both = counts.detections[np.uintp(i)], counts.detections[np.uintp(j)], np.uint64(0)
    for word in range(len(a)):
        both += _popcount(a[word] & b[word])
    first, second = counts.totals[np.uintp(i)], counts.totals[np.uintp(j)]
    return _cells(counts.k_log_k, np.uint64(len(counts.k_log_k) - 1), first, second, both)


@inlined
def by_class(counts: Counts, i: int, j: int) -> Any:
    """Sum over that table in each class, which gives -H(F_i, F_j, C)."""
    if counts.lanes.each:
        return _by_lanes(counts.lanes, i, j)
    return _by_masks(counts.masks, counts.k_log_k, counts.detections[i], counts.detections[j])


@inlined
def _by_lanes(lanes: _Lanes, i: int, j: int) -> Any:
    for vector in range(lanes.each):
        a = load(lanes.detections, i * lanes.each + vector)
        b = load(lanes.detections, j * lanes.each + vector)
        margins = (shift_right(b, _SMALL) * lanes.side + shift_right(a, _SMALL)) * lanes.side
        place = load(lanes.starts, vector) + margins + count_bits(a & b & _BITS)
        store(lanes.places, vector, place)
    total = 0
    for vector in range(lanes.each):
        total += sum_at(lanes.sums, lanes.places, vector)
    return total


@step
def _by_masks(
    classes: _Masks, table: NDArray[np.int64], a: NDArray[np.uint64], b: NDArray[np.uint64]
) -> Any:
    total = 0
    first = second = both = np.uint64(0)
    for mask in range(len(classes.masks)):
        word, size = classes.words[mask], np.uint64(classes.class_sizes[mask])
        in_a, in_b = a[word] & classes.masks[mask], b[word] & classes.masks[mask]
        first, second = first + _popcount(in_a), second + _popcount(in_b)
        both += _popcount(in_a & in_b)
        if size:
            total += _cells(table, size, first, second, both)
            first = second = both = np.uint64(0)
    return total
