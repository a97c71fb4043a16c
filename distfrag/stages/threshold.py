"""Step T2: each candidate's best window size and threshold."""

import numpy as np

from distfrag.fragments.thresholds import FAMILIES
from distfrag.stages.context import Context
from distfrag.training.detectors import DetectorTable, row_shapes, threshold
from distfrag.training.folds import Fold


def run(context: Context) -> None:
    """Fill the bands of the `thresholds` group that are missing."""
    store, shapes = context.store, row_shapes(len(context.data.columns))
    if not store.has("thresholds"):
        ncc = context.matrix.store.tiles("scores/ncc")
        store.create("thresholds")
        for name, rest in shapes.items():
            store.allocate(f"thresholds/{name}", (ncc.shape[0], *rest), (ncc.chunks[0], *rest))
    store.write("thresholds", {"family": np.array(FAMILIES)})
    bands = store.missing_bands(f"thresholds/{name}" for name in shapes)
    threshold(context.scheduler.map, context.data, [stored_table(context)], bands)


def stored_table(context: Context) -> DetectorTable:
    """Open the detectors of the fold that sees every image."""
    names = row_shapes(len(context.data.columns))
    arrays = {name: context.store.tiles(f"thresholds/{name}") for name in names}
    return DetectorTable(Fold.whole(context.data.training), arrays)
