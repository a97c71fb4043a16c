"""Step T1, second half: compare every candidate with the matrix's images, in tiles."""

import math
from collections import defaultdict
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from distfrag.fragments.lanes import LANES
from distfrag.stages.context import Context
from distfrag.stages.data import RunData
from distfrag.store.chunks import Tile, Tiles
from distfrag.store.reader import column_index
from distfrag.training.recipes import recipe_for

#: A task has a millisecond or so of overhead, so tiles are large, but a small matrix still gets
#: `_FEWEST_TILES` to share among workers.
_MOST_CELLS, _FEWEST_CELLS, _FEWEST_TILES, _TILE_IMAGES = 2**22, 2**19, 8, 1024
#: `threshold` holds a band of tiles across all images, so tiles get lower as images grow. Yet
#: each tile prepares its images, which takes as long as scoring some hundred candidates in them.
_BAND_CELLS, _FEWEST_ROWS = 3 * 2**23, 256
#: So a task scores up to so many candidates in one go, as long as so many tasks remain.
_ROWS_AT_ONCE, _MANY_TASKS = 10_240, 64


def tile_shape(candidates: int, images: int, wanted: tuple[int, int] | None) -> tuple[int, int]:
    """Give a tile's candidates and images. Default tiles divide the matrix evenly."""
    if wanted:
        return min(wanted[0], candidates), min(wanted[1], images)
    columns = min(images, LANES * math.ceil(images / math.ceil(images / _TILE_IMAGES) / LANES))
    cells = min(max(candidates * (images + 1) // _FEWEST_TILES, _FEWEST_CELLS), _MOST_CELLS)
    rows = max(_FEWEST_ROWS, min(cells // columns, _BAND_CELLS // images))
    return math.ceil(candidates / math.ceil(candidates / rows)), columns


def run(context: Context) -> None:
    """Fill the tiles of `scores/ncc` that are missing."""
    store, radii, shape = context.store, context.settings.windows, context.data.matrix_shape
    if not store.has("scores"):
        rows, columns = tile_shape(shape[0], shape[2], context.tile)
        store.create("scores")
        store.allocate(
            "scores/ncc",
            shape,
            (rows, len(radii), columns),
            {"signed": recipe_for(context.settings).matching.signed, "mirrored": False},
        )
    store.write("scores", {"window": np.array(radii), "image": column_index(store)})
    ncc = store.tiles("scores/ncc")
    (height, width), tasks = _task_shape(ncc), defaultdict(list)
    for tile in ncc.missing():
        tasks[tile[0] // height, tile[2] // width].append(tile)
    context.scheduler.map("score", partial(_score, context.data), list(tasks.values()))


def _task_shape(ncc: Tiles) -> tuple[int, int]:
    """Give the bands and blocks of a task, which prepares each of them once."""
    (rows, _, columns), (bands, _, blocks) = ncc.chunks, ncc.grid
    height = max(1, min(_ROWS_AT_ONCE // rows, bands * blocks // _MANY_TASKS))
    width = min(_BAND_CELLS // (height * rows * columns), bands // height * blocks // _MANY_TASKS)
    return height, max(1, width)


def _score(data: RunData, tiles: list[Tile]) -> None:
    """Fill some tiles, which come in the order of their bands."""
    ncc = data.store.tiles("scores/ncc")
    first, last = (ncc.region(tile)[0] for tile in (tiles[0], tiles[-1]))
    matcher = data.matcher(slice(first.start, last.stop))
    for _, block in groupby(sorted(tiles, key=itemgetter(2)), itemgetter(2)):
        own = list(block)
        pixels = data.column_pixels[ncc.region(own[0])[2]]
        if first == last:
            with ncc.filling(own[0]) as scores:
                matcher(pixels, out=scores)
        else:
            scores = matcher(pixels)
            for tile in own:
                ncc.write(scores[(tile[0] - tiles[0][0]) * ncc.chunks[0] :][: ncc.chunks[0]], *tile)
