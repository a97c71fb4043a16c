"""Gram matrices of a design matrix: between its images, or else between its features.

Ridge regression needs only the smaller one. Either way a tile is one task.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.training.cholesky import Matrix
from distfrag.training.design import Design
from distfrag.training.quantised import ProductSum, Quantised
from distfrag.training.types import Scratch, Tiled, spans

#: The least penalty, as a share of the kernel matrix's trace: below it, rounding in float32 could
#: leave no Cholesky factor.
_LEAST_PENALTY = 5e-7
#: The penalty on a weight that must be zero.
_FORBIDDEN = 1e20


class Hyperparameters(NamedTuple):
    """The ridge's prior."""

    penalty: float  # where a typical image's kernel with itself is 1
    handedness: float  # the variance of weights on the views' difference, where their mean has 1
    colour: float = 1  # the variance of weights on fragments in colour, where the others have 1


@dataclass(frozen=True)
class Gram(ABC):
    """The part on and below the diagonal of a Gram matrix, in tiles."""

    design: Design
    tiles: Tiled  # (row, column, ...)

    @staticmethod
    def of(design: Design, scratch: Scratch) -> Gram:
        """Make room for the smaller Gram matrix."""
        levels = design.stored.levels
        shape, chunks = levels.shape[:1] * 2, levels.chunks[:1] * 2
        if not design.stored.by_image:
            return PrimalGram(design, scratch(shape, chunks, np.float32))
        parts = 2 * (1 + int(design.scaler.in_colour.any()))
        return DualGram(design, scratch((*shape, parts), (*chunks, 1), np.float32))

    @property
    def blocks(self) -> list[slice]:
        """The unknowns of each row of tiles."""
        return spans(self.tiles, 0)

    def variances(self, prior: Hyperparameters) -> NDArray[np.float32]:
        """Give the prior variance of a weight, as `(in colour, mean or difference)`."""
        scaler = self.design.scaler  # its features are already multiplied by their relevance
        used = np.sum(np.where(scaler.in_colour, prior.colour, 1.0) * scaler.relevance**2) or 1
        return np.asarray(np.outer([1, prior.colour], [1, prior.handedness]) / used, np.float32)

    def band_variances(self, prior: Hyperparameters, band: int) -> NDArray[np.float32]:
        """Give the variance for each of a band's features, in the order of its tiles."""
        order, split = self.design.order(band)
        return np.repeat(self.variances(prior), [split, len(order) - split], axis=0).T.ravel()

    def _penalty(self, prior: Hyperparameters, trace: float) -> float:
        """Give the penalty in a diagonal tile that adds so much to the kernel matrix's trace."""
        return max(prior.penalty, _LEAST_PENALTY * len(self.blocks) * trace)

    def _product_sum(self, i: int, j: int) -> ProductSum:
        rows, columns = (self.blocks[k].stop - self.blocks[k].start for k in (i, j))
        return ProductSum(rows, columns, lower=i == j)

    def _factors(self, i: int, j: int) -> Iterator[tuple[Quantised, Quantised]]:
        """Yield the pairs of the design matrix's tiles whose products add up to a tile."""
        stored = self.design.stored
        for column in range(len(spans(stored.levels, 1))):
            left = stored.read(i, column)
            yield left, left if i == j else stored.read(j, column)

    @abstractmethod
    def compute(self, i: int, j: int) -> None:
        """Compute and store a tile."""

    @abstractmethod
    def penalised(self, prior: Hyperparameters, i: int, j: int) -> Matrix:
        """Give a tile of the ridge's system."""


class DualGram(Gram):
    """Between images, with a part for each kind of feature, so that any prior can weigh them."""

    def compute(self, i: int, j: int) -> None:
        """Compute and store a tile."""
        parts = [self._product_sum(i, j) for _ in range(self.tiles.shape[2])]
        for band, (left, right) in enumerate(self._factors(i, j)):
            order, split = self.design.order(band)
            kinds = [(0, split), (split, len(order))]
            for part, ((start, stop), view) in zip(
                parts, product(kinds, (0, len(order))), strict=False
            ):
                features = slice(view + start, view + stop)
                part.add(left.columns(features), right.columns(features))
        for index, part in enumerate(parts):
            self.tiles.write(part.total[..., np.newaxis], i, j, index)

    def penalised(self, prior: Hyperparameters, i: int, j: int) -> Matrix:
        """Give a tile of the kernel matrix, plus the penalty."""
        first, *others = self.variances(prior).ravel()[: self.tiles.shape[2]].tolist()
        tile = first * self.tiles.read(i, j)[..., 0]
        for index, variance in enumerate(others, 1):
            if variance:
                tile += variance * self.tiles.read(i, j, index)[..., 0]
        if i == j:
            tile[np.diag_indices_from(tile)] += self._penalty(prior, np.trace(tile))
        return np.asarray(tile)


class PrimalGram(Gram):
    """Between features."""

    def compute(self, i: int, j: int) -> None:
        """Compute and store a tile."""
        products = self._product_sum(i, j)
        for left, right in self._factors(i, j):
            products.add(left, right)
        self.tiles.write(products.total, i, j)

    def penalised(self, prior: Hyperparameters, i: int, j: int) -> Matrix:
        """Give a tile, plus each feature's penalty."""
        tile = self.tiles.read(i, j).copy()
        if i == j:
            variances = self.band_variances(prior, i).clip(1 / _FORBIDDEN)
            penalty = self._penalty(prior, variances @ np.diag(tile))
            tile[np.diag_indices_from(tile)] += penalty / variances
        return tile
