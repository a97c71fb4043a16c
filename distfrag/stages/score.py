"""Step T1, second half: compare every candidate with every training image, a tile a task."""

import math
from functools import partial

import numpy as np

from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.lanes import LANES
from distfrag.settings import Settings
from distfrag.stages.context import Context, read_candidates, read_training
from distfrag.store.chunks import Tile
from distfrag.store.run_store import RunStore

#: A task has a millisecond or so of overhead, so tiles are large, but a small matrix still gets
#: `_FEWEST_TILES` to share among workers.
_MOST_CELLS, _FEWEST_CELLS, _FEWEST_TILES, _TILE_IMAGES = 2**22, 2**19, 8, 1024
#: `threshold` holds a band of tiles across all images, so tiles get lower as images grow.
_BAND_CELLS, _FEWEST_ROWS = 2**23, 256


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
    context.scheduler.map(
        "score", partial(_score, store, context.settings), store.tiles("scores/ncc").missing()
    )


def _score(store: RunStore, settings: Settings, tile: Tile) -> None:
    pixels, ncc = read_training(store).pixels, store.tiles("scores/ncc")
    rows, _, columns = ncc.region(tile)
    matcher = Matcher(
        pixels,
        read_candidates(store, rows),
        centred_windows(settings.windows),
        signed=settings.graded,
    )
    with ncc.filling(tile) as levels:
        matcher(pixels[columns], out=levels)
        store.check()
