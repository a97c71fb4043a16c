"""Step T1, first half: cut candidates of many sizes and positions from the training images."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.images.backdrop import object_mask
from distfrag.images.channels import COLOUR, tints
from distfrag.stages.context import Context
from distfrag.store.reader import read_training
from distfrag.store.run_store import RunStore
from distfrag.training.data import column_counts, evenly, source_counts

_MASKS_PER_TASK = 256


def run(context: Context) -> None:
    """Write the `candidates` group, and with it the images that will be the matrix's columns."""
    store, settings, training = context.store, context.settings, read_training(context.store)
    counts = column_counts(np.bincount(training.labels), settings.most_images)
    columns = evenly(training.labels, counts)
    sources = columns[training.original[columns]]
    count = settings.candidate_count(training.framing.search)
    if count and settings.most_images:
        labels = training.labels[sources]
        sources = sources[evenly(labels, source_counts(np.bincount(labels)))]

    channels, *shape = training.framing.shape
    images, masks = training.index[sources], None
    if training.framing.backdrop:
        batches = np.array_split(images, math.ceil(len(images) / _MASKS_PER_TASK))
        find = partial(_masks, store, training.framing.channels)
        masks = np.concatenate(context.scheduler.map("objects", find, batches))
    every = boxes(tuple(shape), settings.sizes)
    candidates = draw_candidates(images, every, count, settings.seed, channels, masks)
    store.create("candidates")
    store.write("candidates", candidates.columns() | {"image": training.index[columns]})


def _masks(
    store: RunStore, channels: Sequence[str], images: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Mark the objects in working images, by their grey level or their colour."""
    pixels = store.tiles("images/pixels").take(images)
    planes = [pixels[:, 0]]
    if COLOUR in channels:
        half = tints(pixels[:, channels.index(COLOUR)])
        rows, columns = (
            np.minimum(np.arange(side) // 2, side // 2 - 1) for side in pixels.shape[2:]
        )
        planes += [*half[..., rows, :][..., columns].swapaxes(0, 1)]
    return np.array([object_mask(image) for image in np.stack(planes, axis=-1)])
