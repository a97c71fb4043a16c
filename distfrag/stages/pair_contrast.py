"""Compare the training images of two of a run's classes."""

from collections.abc import Sequence

import numpy as np

from distfrag.job import resolve_diff
from distfrag.settings import Settings
from distfrag.store.pictures import read_pictures
from distfrag.store.reader import read_training
from distfrag.store.run_store import RunStore
lazy from distfrag.differences.contrast import Contrast, evenly_spaced, score_sets
lazy from distfrag.differences.inputs import to_planes


def pair_contrast(store: RunStore, settings: Settings, pair: Sequence[int]) -> Contrast:
    """Map what differs between two classes, given by index, at the size of `images/detail`."""
    training = read_training(store)
    members = [
        evenly_spaced(training.index[training.original & (training.labels == label)])
        for label in pair
    ]
    pictures = read_pictures(store, np.concatenate(members))
    sides, shape = np.repeat([0, 1], list(map(len, members))).tolist(), pictures[0].size[::-1]
    options = resolve_diff({"preset": settings.preset, "seed": settings.seed})
    return score_sets(to_planes(pictures, shape, colour=options.colour)[0], sides, options)
