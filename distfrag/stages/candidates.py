"""Step T1, first half: cut candidates of many sizes and positions from the training images."""

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.stages.context import Context, read_training


def run(context: Context) -> None:
    """Write the `candidates` group."""
    store, settings = context.store, context.settings
    training = read_training(store)
    originals = training.index[store.read("images/origin")[training.index] == training.index]
    count = None if settings.candidates == "all" else settings.candidates
    candidates = draw_candidates(
        originals, boxes(training.pixels.shape[2:], settings.sizes), count, settings.seed
    )
    store.create("candidates")
    store.write("candidates", candidates.columns())
