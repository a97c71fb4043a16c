"""Features: the scores of a fold's selected fragments in its images, stored in tiles."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.correlation import centred_windows
from distfrag.images.channels import CHANNELS
from distfrag.model.extraction import Extractor, Fragments, Matching, coloured
from distfrag.training.folds import Fold
from distfrag.training.known_scores import KnownScores
from distfrag.training.types import Data, Map, Scratch, Tiled, even_chunk, spans

#: A tile's most fragments and images. Products of such tiles run near full speed, and are still
#: short tasks.
TILE_FRAGMENTS, TILE_IMAGES = 768, 768
#: A task fills up to so many tiles of the same images, which repays preparing those.
_TILES_PER_TASK = 8
#: It scores so many images at a time, which keeps them and their scores in the processor's cache.
_BATCH = 128


@dataclass(frozen=True)
class Features:
    """Some fragments' scores in some images."""

    ncc: Tiled  # (fragment, view, image)
    #: `(image,)`: whether it shows any colour. None if grey is a colour like any other.
    coloured: Tiled | None

    def has_colour(self, images: slice = slice(None)) -> NDArray[np.bool_]:
        """Say in which images the fragments in colour give evidence."""
        if self.coloured is None:
            return np.ones(self.ncc.shape[2], np.bool_)[images]
        return self.coloured.take(images)

    def with_grey_as_colour(self) -> Features:
        """Let the fragments in colour give evidence in every image."""
        return replace(self, coloured=None)

    @staticmethod
    def layout(fragments: int, views: int, images: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Give the shape and the chunks of `ncc`."""
        chunks = even_chunk(fragments, TILE_FRAGMENTS), views, even_chunk(images, TILE_IMAGES)
        return (fragments, views, images), chunks

    @classmethod
    def in_scratch(cls, scratch: Scratch, fragments: int, views: int, images: int) -> Features:
        """Make room for a validation fold's features."""
        shape, chunks = cls.layout(fragments, views, images)
        return cls(scratch(shape, chunks, np.uint16), scratch(shape[2:], chunks[2:], np.bool_))


@dataclass(frozen=True)
class Extraction:
    """Tiles of features that are to be computed."""

    fragments: Fragments  # whose sources are columns of the matrix
    candidates: NDArray[np.int64]  # their rows in it
    images: NDArray[np.int32]
    out: Features
    tiles: Sequence[tuple[int, int]] | None = None  # (band of fragments, block of images); or all


@dataclass(frozen=True)
class Examples:
    """What weights are learnt from."""

    fragments: Fragments  # whose sources index these images
    features: Features
    labels: NDArray[np.int32]  # (image,): ascending, from 0
    channels: tuple[str, ...] = CHANNELS
    #: Whether to take off each image's mean over the fragments. If they all show one class, that
    #: mean is the evidence.
    centred: bool = True

    @classmethod
    def of(cls, data: Data, fold: Fold, fragments: Fragments, features: Features) -> Examples:
        """Describe a fold's training images, given fragments whose sources are columns."""
        source = np.searchsorted(fold.train, data.columns[fragments.source]).astype(np.int32)
        return cls(
            replace(bare(fragments), source=source),
            features,
            fold.labels,
            data.training.framing.channels,
        )


class _Task(NamedTuple):
    """Some tiles of one block of images."""

    bands: list[int]
    block: int
    fragments: Fragments  # of those bands
    candidates: NDArray[np.int64]
    images: NDArray[np.int32]
    out: Features


def extract(
    run: Map, scratch: Scratch, data: Data, matching: Matching, extractions: Sequence[Extraction]
) -> None:
    """Compute and store features. What the matrix holds of them is copied from it."""
    tasks = [task for each in extractions for task in _tasks(each, alone=len(extractions) == 1)]
    known = None
    if tasks and all(_in_matrix(data, each) for each in extractions):
        wanted = np.concatenate([task.candidates for task in tasks])
        known = KnownScores.copy(run, scratch, data, wanted)
    run("features", partial(_extract, data, matching, known), tasks)


def bare(fragments: Fragments) -> Fragments:
    """Drop all but what matching needs, since tasks carry it."""
    return Fragments(**{f.name: getattr(fragments, f.name) for f in fields(Fragments)})


def _tasks(extraction: Extraction, *, alone: bool) -> Iterator[_Task]:
    out, fragments = extraction.out, bare(extraction.fragments)
    bands, blocks = spans(out.ncc, 0), spans(out.ncc, 2)
    tiles = np.ndindex(len(bands), len(blocks)) if extraction.tiles is None else extraction.tiles
    shares = math.ceil(len(bands) / _TILES_PER_TASK)
    if alone and len(blocks) == 1:  # these few tasks are all that workers have
        shares += shares % 2
    together = defaultdict(list)
    for band, block in sorted(tiles):
        together[block, band * shares // len(bands)].append(band)
    for (block, _), own in together.items():
        rows = np.r_[*(bands[band] for band in own)]
        images = extraction.images[blocks[block]]
        yield _Task(own, block, fragments[rows], extraction.candidates[rows], images, out)


def _in_matrix(data: Data, extraction: Extraction) -> bool:
    """Say whether a stored matrix has the fragments' scores in the images, if not in the mirror."""
    same_window = np.all(extraction.fragments.window == centred_windows([data.reach]))
    all_columns = np.isin(extraction.images, data.columns).all()
    return bool(data.has_matrix and data.matrix_shape[1] == 1 and same_window and all_columns)


def _extract(data: Data, matching: Matching, known: KnownScores | None, task: _Task) -> None:
    fragments, framing, out = task.fragments, data.training.framing, task.out
    extractor = Extractor(data.column_pixels, fragments, framing, matching, data.reach, data.memo)
    pixels = data.pixels(task.images)
    ncc = np.empty((len(fragments), matching.views, len(pixels)), np.uint16)
    if known:
        ncc[:, 0] = known.take(task.candidates, np.searchsorted(data.columns, task.images))
    views = range(1 if known else 0, matching.views)
    for start in range(0, len(pixels) if views else 0, _BATCH):
        batch = slice(start, start + _BATCH)
        ncc[:, views.start :, batch] = extractor(pixels[batch], views).swapaxes(0, 1)
    for position, band in enumerate(task.bands):
        out.ncc.write(ncc[position * out.ncc.chunks[0] :][: out.ncc.chunks[0]], band, 0, task.block)
    if 0 in task.bands and out.coloured:
        out.coloured.write(coloured(pixels, framing.channels), task.block)
