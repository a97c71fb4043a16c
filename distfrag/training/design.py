"""The ridge's design matrix: standardised log scores, stored as tiles of bytes.

Every class weighs alike, however many images it has, and colour is no evidence in an image that
has none. All of the solver reads the same rounded values, so it solves their regression exactly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from operator import iadd
from typing import Self

import numpy as np
from numpy.typing import NDArray

from distfrag.model.extraction import Fragments
from distfrag.training.features import Examples
from distfrag.training.quantised import Quantised
from distfrag.training.scaler import Scaler, fit_scaler
from distfrag.training.types import Map, Scratch, Tiled, call, spans


@dataclass(frozen=True)
class QuantisedTiles:
    """Features and images, with a row for each of whichever are fewer: the ridge's unknowns."""

    levels: Tiled  # (row, column)
    scales: Tiled  # (row, column of tiles)
    by_image: bool  # whether the rows are images

    @classmethod
    def like(cls, ncc: Tiled, scratch: Scratch) -> Self:
        """Make room for the two features of each fragment."""
        shape, chunks = ((2 * sizes[0], sizes[2]) for sizes in (ncc.shape, ncc.chunks))
        if by_image := shape[1] <= shape[0]:
            shape, chunks = shape[::-1], chunks[::-1]
        levels = scratch(shape, chunks, np.int8)
        scales = scratch((shape[0], len(spans(levels, 1))), (chunks[0], 1), np.float32)
        return cls(levels, scales, by_image)

    def read(self, row: int, column: int) -> Quantised:
        """Read the tile at a place in the stored grid."""
        return Quantised(self.levels.read(row, column), self.scales.read(row, column)[:, 0])

    def tile(self, band: int, block: int) -> NDArray[np.float32]:
        """Read a tile as `(feature, image)`."""
        if self.by_image:
            return self.read(block, band).values().T
        return self.read(band, block).values()

    def write(self, tile: NDArray[np.float32], band: int, block: int) -> None:
        """Round and store a tile of `(feature, image)`."""
        values, place = (tile.T, (block, band)) if self.by_image else (tile, (band, block))
        levels, scales = Quantised.of(values)
        self.levels.write(levels, *place)
        self.scales.write(scales[:, np.newaxis], *place)


@dataclass(frozen=True)
class Design:
    """Features by images, as a grid of bands of fragments and blocks of images."""

    ncc: Tiled
    stored: QuantisedTiles  # each image times its root weight
    scaler: Scaler
    labels: NDArray[np.int32]
    root_weights: NDArray[np.float32]  # (image,)
    centred: bool  # as in `Examples`

    @property
    def bands(self) -> list[slice]:
        """The fragments of each band."""
        return spans(self.ncc, 0)

    @property
    def blocks(self) -> list[slice]:
        """The images of each block."""
        return spans(self.ncc, 2)

    @property
    def classes(self) -> int:
        """How many there are."""
        return int(self.labels[-1]) + 1

    def targets(self, block: int) -> NDArray[np.float32]:
        """Give `(image, class)`: 1 for an image's class, centred, and times its root weight."""
        labels = self.labels[images := self.blocks[block]]
        targets = np.full((len(labels), self.classes), -1 / self.classes, np.float32)
        targets[np.arange(len(labels)), labels] += 1
        return targets * self.root_weights[images, np.newaxis]

    def times(self, band: int, right: Callable[[int], NDArray[np.float32]]) -> NDArray[np.float32]:
        """Multiply a band's rows by a matrix of which `right` gives each block's rows."""
        products = (self.stored.tile(band, b) @ right(b) for b in range(len(self.blocks)))
        return np.asarray(reduce(iadd, products))

    def transposed_times(
        self, block: int, right: Callable[[int], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """Multiply a block's columns by a matrix of which `right` gives each band's rows."""
        products = (self.stored.tile(b, block).T @ right(b) for b in range(len(self.bands)))
        return np.asarray(reduce(iadd, products))

    def order(self, band: int) -> tuple[NDArray[np.intp], int]:
        """Give a band's fragments as its tiles have them, and where those in colour begin."""
        return self.scaler[self.bands[band]].order()


def standardise(run: Map, scratch: Scratch, examples: Sequence[Examples]) -> list[Design]:
    """Measure, standardise and store each set's log scores, a band of fragments a task."""
    sets = [_Set.of(each, scratch) for each in examples]
    tasks = [
        partial(own.standardise, band, each.fragments[rows])
        for each, own in zip(examples, sets, strict=True)
        for band, rows in enumerate(spans(own.ncc, 0))
    ]
    scalers = iter(run("standardise", call, tasks))
    return [own.design([*islice(scalers, len(spans(own.ncc, 0)))]) for own in sets]


@dataclass(frozen=True)
class _Set:
    """What the tasks of one set of examples have in common."""

    ncc: Tiled
    channels: Sequence[str]
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    centred: bool
    out: QuantisedTiles

    @classmethod
    def of(cls, examples: Examples, scratch: Scratch) -> Self:
        ncc, weights = examples.features.ncc, _image_weights(examples)
        out = QuantisedTiles.like(ncc, scratch)
        return cls(ncc, examples.channels, examples.labels, weights, examples.centred, out)

    def standardise(self, band: int, fragments: Fragments) -> Scaler:
        # More images than features determine the weights, and gain nothing from that prior.
        data = self.ncc, band, fragments, self.channels, self.labels, self.weights
        scaler = fit_scaler(*data, by_relevance=self.out.by_image)
        for block, images in enumerate(spans(self.ncc, 2)):
            ncc, weights = self.ncc.read(band, 0, block), self.weights[:, images]
            tile = scaler.transform(ncc, images.start, weights, centred=self.centred)
            self.out.write(tile, band, block)
        return scaler

    def design(self, scalers: Sequence[Scaler]) -> Design:
        scaler = Scaler.concatenate(scalers)
        return Design(
            self.ncc, self.out, scaler, self.labels, np.sqrt(self.weights[0]), self.centred
        )


def _image_weights(examples: Examples) -> NDArray[np.float32]:
    """Weigh the images as scikit-learn's "balanced" does, for other fragments and for colour."""
    sizes = np.bincount(examples.labels)
    balanced = (sizes.mean() / sizes)[examples.labels]
    return np.array([balanced, balanced * examples.features.has_colour()], np.float32)
