"""Gram matrices of a design matrix: between its images, or else between its features.

Ridge regression needs only the smaller one. Either way a tile is one task.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.training.cholesky import Matrix
from distfrag.training.design import Design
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
    colour: bool = True  # whether fragments in colour have weights


@dataclass(frozen=True)
class Gram(ABC):
    """The tiles on and below the diagonal of a Gram matrix."""

    design: Design
    tiles: Tiled  # (row, column, ...)

    @staticmethod
    def of(design: Design, scratch: Scratch) -> "Gram":
        """Make room for the smaller Gram matrix."""
        (fragments, _, images), (band, _, block) = design.ncc.shape, design.ncc.chunks
        if images > 2 * fragments:
            return PrimalGram(design, scratch((2 * fragments,) * 2, (2 * band,) * 2, np.float32))
        parts = 2 * (1 + int(design.scaler.in_colour.any()))
        return DualGram(design, scratch((images, images, parts), (block, block, 1), np.float32))

    @property
    def blocks(self) -> list[slice]:
        """The unknowns of each row of tiles."""
        return spans(self.tiles, 0)

    def variances(self, prior: Hyperparameters) -> NDArray[np.float32]:
        """Give the prior variance of a weight, as `(in colour, mean or difference)`."""
        used = max(int(np.sum(prior.colour | ~self.design.scaler.in_colour)), 1)
        return np.asarray(np.outer([1, prior.colour], [1, prior.handedness]) / used, np.float32)

    def band_variances(self, prior: Hyperparameters, band: int) -> NDArray[np.float32]:
        """Give the variance for each of a band's features, in the order of its tiles."""
        order, split = self.design.order(band)
        return np.repeat(self.variances(prior), [split, len(order) - split], axis=0).T.ravel()

    def _penalty(self, prior: Hyperparameters, trace: float) -> float:
        """Give the penalty in a diagonal tile that adds so much to the kernel matrix's trace."""
        return max(prior.penalty, _LEAST_PENALTY * len(self.blocks) * trace)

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
        sizes = (self.blocks[k].stop - self.blocks[k].start for k in (i, j))
        parts = np.zeros((self.tiles.shape[2] // 2, 2, *sizes), np.float32)
        product = np.empty(parts.shape[2:], np.float32)
        for band in range(len(self.design.bands)):
            left, split = self.design.tile(band, i), self.design.order(band)[1]
            right = left if i == j else self.design.tile(band, j)
            for totals, rows in zip(parts, (slice(split), slice(split, None)), strict=False):
                for total, a, b in zip(totals, left[:, rows], right[:, rows], strict=True):
                    if len(a):
                        total += np.matmul(a.T, b, out=product)
        for index, part in enumerate(parts.reshape(-1, *product.shape, 1)):
            self.tiles.write(part, i, j, index)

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
        sizes = [self.blocks[k].stop - self.blocks[k].start for k in (i, j)]
        total, product = np.zeros(sizes, np.float32), np.empty(sizes, np.float32)
        for block in range(len(self.design.blocks)):
            left = self.design.flat_tile(i, block)
            right = left if i == j else self.design.flat_tile(j, block)
            total += np.matmul(left, right.T, out=product)
        self.tiles.write(total, i, j)

    def penalised(self, prior: Hyperparameters, i: int, j: int) -> Matrix:
        """Give a tile, plus each feature's penalty."""
        tile = self.tiles.read(i, j).copy()
        if i == j:
            variances = self.band_variances(prior, i).clip(1 / _FORBIDDEN)
            penalty = self._penalty(prior, variances @ np.diag(tile))
            tile[np.diag_indices_from(tile)] += penalty / variances
        return tile
