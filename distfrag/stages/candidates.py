"""Step T1, first half: cut candidates of many sizes and positions from the training images."""

import numpy as np

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.stages.context import Context
from distfrag.store.reader import read_training
from distfrag.training.data import column_counts, evenly, source_counts


def run(context: Context) -> None:
    """Write the `candidates` group, and with it the images that will be the matrix's columns."""
    store, settings, training = context.store, context.settings, read_training(context.store)
    counts = column_counts(np.bincount(training.labels), settings.most_images)
    columns = evenly(training.labels, counts)
    sources = columns[training.original[columns]]
    count = None if settings.candidates == "all" else settings.candidates
    if count and settings.most_images:
        labels = training.labels[sources]
        sources = sources[evenly(labels, source_counts(np.bincount(labels)))]

    channels, *shape = training.framing.shape
    candidates = draw_candidates(
        training.index[sources], boxes(tuple(shape), settings.sizes), count, settings.seed, channels
    )
    store.create("candidates")
    store.write("candidates", candidates.columns() | {"image": training.index[columns]})
