"""Features: the scores of a fold's selected fragments in its images, stored in tiles."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.images.channels import CHANNELS
from distfrag.model.extraction import Extractor, Fragments, Matching, coloured
from distfrag.training.folds import Fold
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


def extract(run: Map, data: Data, matching: Matching, extractions: Sequence[Extraction]) -> None:
    """Compute and store features."""
    tasks = []
    for each in extractions:
        bands, blocks = spans(each.out.ncc, 0), spans(each.out.ncc, 2)
        tiles = np.ndindex(len(bands), len(blocks)) if each.tiles is None else each.tiles
        shares, fragments = math.ceil(len(bands) / _TILES_PER_TASK), bare(each.fragments)
        if len(extractions) == len(blocks) == 1:  # these few tasks are all that workers have
            shares += shares % 2
        together: dict[tuple[int, int], dict[int, Fragments]] = defaultdict(dict)
        for band, block in sorted(tiles):
            together[block, band * shares // len(bands)][band] = fragments[bands[band]]
        tasks += [(own, each.images[blocks[b]], each.out, b) for (b, _), own in together.items()]
    run("features", partial(_extract, data, matching), tasks)


def bare(fragments: Fragments) -> Fragments:
    """Drop all but what matching needs, since tasks carry it."""
    return Fragments(**{f.name: getattr(fragments, f.name) for f in fields(Fragments)})


def _extract(
    data: Data,
    matching: Matching,
    task: tuple[dict[int, Fragments], NDArray[np.int32], Features, int],
) -> None:
    bands, images, out, block = task
    fragments, framing = Fragments.concatenate([*bands.values()]), data.training.framing
    extractor = Extractor(data.column_pixels, fragments, framing, matching, data.reach, data.memo)

    pixels = data.pixels(images)
    ncc = np.empty((len(fragments), matching.views, len(images)), np.uint16)
    for start in range(0, len(images), _BATCH):
        batch = slice(start, start + _BATCH)
        ncc[..., batch] = extractor(pixels[batch]).swapaxes(0, 1)
    for position, band in enumerate(bands):
        out.ncc.write(ncc[position * out.ncc.chunks[0] :][: len(bands[band])], band, 0, block)
    if 0 in bands and out.coloured:
        out.coloured.write(coloured(pixels, framing.channels), block)
