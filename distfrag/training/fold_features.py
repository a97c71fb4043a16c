"""The folds' features. Folds select many of the same fragments, which are scored once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.model.extraction import Matching
from distfrag.training.features import Extraction, Features, extract
from distfrag.training.folds import Fold
from distfrag.training.selection import Selected
from distfrag.training.types import Data, Map, Scratch, call, spans

#: Each fold reads all of the shared scores. So they serve only up to so many pairs of a fragment
#: and an image, and if those are at most this share of the folds' own.
MOST_SHARED_CELLS, _MOST_SHARE = 2**25, 0.7


class FoldFeatures(NamedTuple):
    """A fold's fragments, scored in the images that it learns from and in those held out."""

    train: Features
    held_out: Features


def extract_folds(
    run: Map,
    scratch: Scratch,
    data: Data,
    matching: Matching,
    folds: Sequence[tuple[Fold, Selected]],
) -> list[FoldFeatures]:
    """Compute and store each fold's features."""

    def extraction(fragments: Selected, images: NDArray[np.int32]) -> Extraction:
        out = Features.in_scratch(scratch, len(fragments), matching.views, len(images))
        return Extraction(fragments, fragments.candidate, images, out)

    if not folds:
        return []
    pairs = [(extraction(own, fold.train), extraction(own, fold.held_out)) for fold, own in folds]
    separate = [each for pair in pairs for each in pair]
    # Each fold's detections are of its own images, and are not needed here.
    every = Selected.concatenate(
        [replace(own, detections=own.detections[:, :0]) for _, own in folds]
    )
    keys = np.column_stack([every.candidate, every.window])
    _, first, row = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    images = np.unique(np.concatenate([each.images for each in separate]))
    cells = sum(len(each.fragments) * len(each.images) for each in separate)

    if len(first) * len(images) > min(MOST_SHARED_CELLS, _MOST_SHARE * cells):
        extract(run, scratch, data, matching, separate)
    else:
        extract(run, scratch, data, matching, [shared := extraction(every[first], images)])
        rows = np.split(row, np.cumsum([len(own) for _, own in folds])[:-1])
        tasks = [
            partial(_copy, shared.out, own, [(e.out, images.searchsorted(e.images)) for e in pair])
            for own, pair in zip(rows, pairs, strict=True)
        ]
        run("share features", call, tasks)
    return [FoldFeatures(train.out, held_out.out) for train, held_out in pairs]


def _copy(
    shared: Features, rows: NDArray[np.intp], outs: Sequence[tuple[Features, NDArray[np.intp]]]
) -> None:
    """Copy some fragments' scores, for each output from the columns of its own images."""
    ncc, in_colour = shared.ncc.take(rows), shared.has_colour()
    for out, columns in outs:
        for block, images in enumerate(spans(out.ncc, 2)):
            for band, own in enumerate(spans(out.ncc, 0)):
                out.ncc.write(ncc[own].take(columns[images], axis=2), band, 0, block)
            if out.coloured:
                out.coloured.write(in_colour[columns[images]], block)
