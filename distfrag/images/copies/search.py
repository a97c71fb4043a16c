"""Find near-copies: one photograph saved twice, mirrored or exposed otherwise, or a burst's shots.

Each image is compared with the few of its class whose spectra are nearest to its own. A large
class is first divided into cells (an inverted file; Sivic and Zisserman, 2003), so the work grows
about as the images do.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.images.copies.likeness import SIDE, SPECTRUM, distances, spectra, thumbnails

#: A pair's distance makes it a near-copy if it is under the first figure and that share of the
#: distance to other photographs of the class; or under the second and that share of the distance
#: to the next image. Under the last figure it is one, however alike the others are.
NEAR, _OF_OTHERS = 0.05, 1 / 4
_FAIRLY_NEAR, _OF_NEXT = 0.2, 1 / 4
CERTAIN = 0.01
#: Those other photographs stand at these shares of the way to an image's so-manieth neighbour.
_OTHERS_AT, _NEIGHBOURHOOD = np.array([0.7, 0.85, 1]), 256
#: An image is compared with between so many neighbours at first, as this many comparisons allow.
#: While they are near-copies it is compared with more, up to so many.
_FIRST, _COMPARISONS, _MOST = (2, 8), 30_000, 16
#: A class of more images is divided into cells of about so many. Each is also found in the next
#: nearest cells, so many in all.
_LARGE, _CELL, _CELLS_AN_IMAGE = 4096, 256, 6
#: A task looks for the near-copies of about so many images. In a large class it takes a share
#: instead, since it reads nearly all of them.
_TASK_IMAGES, _TASKS_A_CLASS = 512, 16

#: Bytes that the search needs of each image.
SKETCH = SIDE * SIDE + SPECTRUM
PAIR = np.dtype([("image", int), ("like", int), ("distance", np.float32), ("distinct", bool)])

Rows = NDArray[np.int64]
Read = Callable[[Rows], NDArray[np.uint8]]


class _Block(NamedTuple):
    """Images of one class, and those among which their near-copies are sought."""

    asked: Rows
    known: Rows


def sketches(pictures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Reduce grey pictures `(image, y, x)` to the `SKETCH` bytes that the search needs of each."""
    small = thumbnails(pictures)
    return np.hstack([small.reshape(len(small), -1), spectra(small)])


def near_copies(
    read: Read,
    labels: NDArray[Any],
    asked: Rows,
    known: Rows,
    run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map,
) -> NDArray[np.void]:
    """Find the near-copies of some images among the known images of their classes.

    What is found for an image depends only on it and on the known images.

    Parameters
    ----------
    read
        Gives the sketches in some rows. Tasks carry it.
    labels
        The class of each row.
    asked, known
        Rows, which may be in both.
    run
        Maps a function over tasks.

    Returns
    -------
    ndarray of dtype PAIR
        Each asked `image` and a known one that it is `like`, the nearest pairs first. A pair is
        `distinct` if it is much nearer than other photographs of the class are.
    """
    mine, theirs = (_by_label(rows, labels) for rows in (asked, known))
    classes = [_Block(mine[label], theirs[label]) for label in mine if label in theirs]
    large = [block for block in classes if len(block.known) > _LARGE]
    tasks = list(_tasks([b for b in classes if len(b.known) <= _LARGE], _TASK_IMAGES))
    for block, cells in zip(large, run(partial(_cells, read), large), strict=True):
        tasks += _tasks(cells, max(_TASK_IMAGES, len(block.asked) // _TASKS_A_CLASS))
    first = int(np.clip(_COMPARISONS // max(len(known), 1), *_FIRST))
    pairs = np.concatenate([np.empty(0, PAIR), *run(partial(_search, read, first), tasks)])
    return pairs[np.lexsort([pairs["like"], pairs["image"], pairs["distance"]])]


def _by_label(rows: Rows, labels: NDArray[Any]) -> dict[Any, Rows]:
    rows = rows[np.argsort(labels[rows], kind="stable")]
    names, starts = np.unique(labels[rows], return_index=True)
    return dict(zip(names.tolist(), np.split(rows, starts)[1:], strict=True))


def _tasks(blocks: Iterable[_Block], size: int) -> Iterator[list[_Block]]:
    """Cut large blocks and gather small ones."""
    task, images = [], 0
    for asked, known in blocks:
        for start in range(0, len(asked), size):
            task.append(_Block(asked[start : start + size], known))
            images += len(task[-1].asked)
            if images >= size:
                yield task
                task, images = [], 0
    if task:
        yield task


def _cells(read: Read, block: _Block) -> list[_Block]:
    """Divide a class around evenly drawn images."""
    drawn = read(block.known[::_CELL])[:, -SPECTRUM:]
    # All as far from their mean, or the most ordinary one would be the nearest to most images.
    offsets = drawn - drawn.mean(axis=0)
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9
    centres = np.rint(drawn + offsets * (lengths.min() / lengths - 1)).astype(np.uint8)
    rows, homes = np.union1d(*block), []
    for some in np.array_split(rows, math.ceil(len(rows) / _LARGE)):
        homes.append(_nearest(read(some)[:, -SPECTRUM:], centres, np.arange(_CELLS_AN_IMAGE)))
    asked, known = (np.concatenate(homes)[np.searchsorted(rows, side)] for side in block)
    members = _by_label(np.arange(known.size), known.ravel())
    return [
        _Block(block.asked[places], block.known[members[cell] // _CELLS_AN_IMAGE])
        for cell, places in _by_label(np.arange(len(asked)), asked[:, 0]).items()
    ]


def _nearest(asked: NDArray[np.uint8], known: NDArray[np.uint8], ranks: Rows) -> Rows:
    """Give each asked spectrum's neighbours at some ranks, from 0. Ties go to the earlier."""
    theirs, ranks = known.astype(np.float32), np.minimum(ranks, len(known) - 1)
    # Whole numbers under 2**24, so exact in whichever order they are added.
    lengths, step, found = np.vecdot(theirs, theirs), max(1, 2**18 // len(known)), []
    for start in range(0, len(asked), step):
        squares = lengths - (2 * asked[start : start + step].astype(np.float32)) @ theirs.T
        keys = squares.astype(np.int64) << 32 | np.arange(len(known))
        keys.partition(ranks.max(), axis=1)
        found.append(np.sort(keys[:, : ranks.max() + 1], axis=1)[:, ranks] & (2**32 - 1))
    return np.concatenate(found)


def _search(read: Read, first: int, blocks: list[_Block]) -> NDArray[np.void]:
    rows = np.unique(np.concatenate(list(chain.from_iterable(blocks))))
    sketch = read(rows)
    small, spectrum = sketch[:, :-SPECTRUM].reshape(-1, SIDE, SIDE), sketch[:, -SPECTRUM:]
    local = [_Block(*(np.searchsorted(rows, side) for side in block)) for block in blocks]
    asked = np.concatenate([block.asked for block in local])
    neighbours = np.concatenate([_neighbours(spectrum, block) for block in local])
    sizes = np.concatenate([np.full(len(block.asked), len(block.known)) for block in blocks])
    found = np.full(neighbours.shape, np.inf, np.float32)

    def compare(wanted: NDArray[np.bool_]) -> None:
        image, rank = np.nonzero(wanted & (neighbours >= 0) & np.isinf(found))
        found[image, rank] = distances(small[asked[image]], small[neighbours[image, rank]])

    # In a small class the spectra seldom mislead, so fewer neighbours will do.
    ranks, wanted = np.arange(neighbours.shape[1]), np.clip(sizes // 4, min(first, 4), first)
    for _ in range(_MOST.bit_length()):
        compare(ranks < np.minimum(wanted, _MOST)[:, np.newaxis])
        compare((ranks >= _MOST) & (found.min(axis=1, keepdims=True) <= NEAR))
        limit = _limits(found, sizes)[:, np.newaxis]
        wanted = 2 * np.sum(found[:, :_MOST] <= limit, axis=1)

    image, rank = np.nonzero(found[:, :_MOST] <= np.maximum(limit, CERTAIN))
    distance = found[image, rank]
    like, distinct = rows[neighbours[image, rank]], distance <= limit[image, 0]
    return np.asarray(np.rec.fromarrays([rows[asked[image]], like, distance, distinct], PAIR))


def _limits(found: NDArray[np.float32], sizes: Rows) -> NDArray[np.floating]:
    """Give the distance up to which each image's neighbours stand out from its class."""
    nearest, others = np.sort(found[:, :_MOST], axis=1), np.median(found[:, _MOST:], axis=1)
    others[np.isinf(nearest[:, 1])] = np.inf  # there is no other photograph to go by
    chance = np.where(sizes > _NEIGHBOURHOOD, 0.5, 1)  # among many, different images come nearer
    this, following = nearest[:, :-1], nearest[:, 1:]
    gaps = np.isfinite(following) & (this <= np.minimum(_FAIRLY_NEAR, _OF_NEXT * following))
    by_others = np.minimum(NEAR, chance * _OF_OTHERS * others)
    return np.asarray(np.maximum(by_others, np.max(this, axis=1, where=gaps, initial=0)))


def _neighbours(spectrum: NDArray[np.uint8], block: _Block) -> Rows:
    """Give each asked image its `_MOST` nearest others or -1, and then the other photographs."""
    last = min(len(block.known) - 1, _NEIGHBOURHOOD)
    near = block.known[_nearest(spectrum[block.asked], spectrum[block.known], np.arange(last + 1))]
    is_self = near == block.asked[:, np.newaxis]
    others = np.take_along_axis(np.where(is_self, -1, near), is_self.argsort(1, kind="stable"), 1)
    far = np.ceil(_OTHERS_AT * (last - is_self.sum(axis=1, keepdims=True))).astype(int)
    nearest = np.full((len(near), _MOST), -1)
    nearest[:, : last + 1] = others[:, :_MOST]
    return np.hstack([nearest, np.take_along_axis(others, far, axis=1)])
