"""Score the selected fragments in every training image."""

from distfrag.stages.context import Context
from distfrag.store.reader import read_fragments
from distfrag.store.run_store import RunStore
from distfrag.store.scratch import scratch
from distfrag.training.features import Extraction, Features, extract
from distfrag.training.folds import Fold
from distfrag.training.recipes import recipe_for


def run(context: Context) -> None:
    """Fill the tiles of the `features` group that are missing."""
    store, data, fragments = context.store, context.data, read_fragments(context.store)
    matching, images = recipe_for(context.settings).matching, Fold.whole(data.training).train
    if not store.has("features"):
        shape, chunks = Features.layout(len(fragments), matching.views, len(images))
        store.create("features")
        store.allocate("features/ncc", shape, chunks)
        store.allocate("features/coloured", shape[2:], chunks[2:])
    store.write("features", {"image": data.training.index})
    tiles = {(band, block) for band, _, block in store.tiles("features/ncc").missing()}
    tiles |= {(0, block) for (block,) in store.tiles("features/coloured").missing()}
    candidates = store.read("fragments/candidate")
    extraction = Extraction(fragments, candidates, images, stored_features(store), list(tiles))
    with scratch(store) as allocate:
        extract(context.scheduler.map, allocate, data, matching, [extraction])


def stored_features(store: RunStore) -> Features:
    """Open the features of the fold that sees every image."""
    return Features(store.tiles("features/ncc"), store.tiles("features/coloured"))
