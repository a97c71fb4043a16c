"""Step T1, first half: cut candidates of many sizes and positions from the training images."""

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.stages.context import Context, read_training


def run(context: Context) -> None:
    """Write the `candidates` group."""
    store, settings = context.store, context.settings
    training = read_training(store)
    originals = training.index[training.original]
    count = None if settings.candidates == "all" else settings.candidates
    channels, *shape = training.pixels.shape[1:]
    candidates = draw_candidates(
        originals, boxes(tuple(shape), settings.sizes), count, settings.seed, channels
    )
    store.create("candidates")
    store.write("candidates", candidates.columns())
