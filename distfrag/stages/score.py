"""Step T1, second half: compare every candidate with every training image, in tiles."""

import math
from functools import partial
from itertools import groupby

import numpy as np

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.lanes import LANES
from distfrag.model.training import Training
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.store.chunks import Tile
from distfrag.store.run_store import RunStore

#: A task has a millisecond or so of overhead, so tiles are large, but a small matrix still gets
#: `_FEWEST_TILES` to share among workers.
_MOST_CELLS, _FEWEST_CELLS, _FEWEST_TILES, _TILE_IMAGES = 2**22, 2**19, 8, 1024
#: `threshold` holds a band of tiles across all images, so tiles get lower as images grow.
_BAND_CELLS, _FEWEST_ROWS = 2**23, 256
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
    store, radii = context.store, context.settings.windows
    if not store.has("scores"):
        index, count = read_training(store).index, store.tiles("candidates/source").shape[0]
        rows, columns = tile_shape(count, len(index), context.tile)
        store.create("scores")
        store.allocate(
            "scores/ncc",
            (count, len(radii), len(index)),
            (rows, len(radii), columns),
            {"signed": context.settings.graded, "mirrored": False},
        )
    store.write("scores", {"window": np.array(radii), "image": read_training(store).index})
    # A task takes tiles of one band, which share the work of preparing its candidates.
    ncc = store.tiles("scores/ncc")
    each = (
        max(1, _BAND_CELLS // (ncc.chunks[0] * ncc.chunks[2])) if ncc.grid[0] >= _MANY_BANDS else 1
    )
    bands = [list(tiles) for _, tiles in groupby(ncc.missing(), key=lambda tile: tile[0])]
    tasks = [band[start : start + each] for band in bands for start in range(0, len(band), each)]
    context.scheduler.map("score", partial(_score, store, context.settings), tasks)


def matcher_for(training: Training, candidates: Candidates, settings: Settings) -> Matcher:
    """Prepare to compute some rows of the matrix."""
    windows = centred_windows(settings.windows)
    return Matcher(training.pixels, candidates, windows, signed=settings.graded)


def _score(store: RunStore, settings: Settings, tiles: list[Tile]) -> None:
    training, ncc = read_training(store), store.tiles("scores/ncc")
    matcher = matcher_for(training, read_candidates(store, ncc.region(tiles[0])[0]), settings)
    for tile in tiles:
        with ncc.filling(tile) as levels:
            matcher(training.pixels[ncc.region(tile)[2]], out=levels)
            store.check()
