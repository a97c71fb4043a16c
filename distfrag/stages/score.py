"""Step T1, second half: compare every candidate with the matrix's images, in tiles."""

import math
from functools import partial
from itertools import groupby

import numpy as np

from distfrag.fragments.lanes import LANES
from distfrag.stages.context import Context
from distfrag.stages.data import RunData
from distfrag.store.chunks import Tile
from distfrag.store.reader import column_index
from distfrag.training.recipes import recipe_for

#: A task has a millisecond or so of overhead, so tiles are large, but a small matrix still gets
#: `_FEWEST_TILES` to share among workers.
_MOST_CELLS, _FEWEST_CELLS, _FEWEST_TILES, _TILE_IMAGES = 2**22, 2**19, 8, 1024
#: `threshold` holds a band of tiles across all images, so tiles get lower as images grow. Yet
#: each tile prepares its images, which takes as long as scoring some hundred candidates in them.
_BAND_CELLS, _FEWEST_ROWS = 3 * 2**23, 256
#: With so many bands, whole ones share out evenly enough.
_MANY_BANDS = 64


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
    # A task takes tiles of one band, which share the work of preparing its candidates.
    ncc = store.tiles("scores/ncc")
    each = (
        max(1, _BAND_CELLS // (ncc.chunks[0] * ncc.chunks[2])) if ncc.grid[0] >= _MANY_BANDS else 1
    )
    bands = [list(tiles) for _, tiles in groupby(ncc.missing(), key=lambda tile: tile[0])]
    tasks = [band[start : start + each] for band in bands for start in range(0, len(band), each)]
    context.scheduler.map("score", partial(_score, context.data), tasks)


def _score(data: RunData, tiles: list[Tile]) -> None:
    ncc = data.store.tiles("scores/ncc")
    matcher = data.matcher(ncc.region(tiles[0])[0])
    for tile in tiles:
        with ncc.filling(tile) as scores:
            matcher(data.column_pixels[ncc.region(tile)[2]], out=scores)
