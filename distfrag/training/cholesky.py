"""Positive definite systems that are too large for one process, solved a tile a task.

LAPACK and BLAS do the arithmetic. `dask.array.linalg.cholesky` would keep all tiles in the
workers' memory, and lose them with a worker; these lie in the run's storage.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import cholesky, lapack

from distfrag.training.types import Map, Tiled, spans

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class System:
    """A symmetric matrix, and room for its Cholesky factor."""

    tile: Callable[[int, int], Matrix]  # a new copy; only what is on or below the diagonal counts
    factor: Tiled  # the lower factor, with each diagonal tile inverted

    @property
    def blocks(self) -> list[slice]:
        """The unknowns of each row of tiles."""
        return spans(self.factor, 0)

    def solve(self, right: Matrix) -> Matrix:
        """Solve for `right[unknown, column]` in place, once the system is factorised."""
        blocks, lower = self.blocks, self.factor.read
        for i, rows in enumerate(blocks):
            for j in range(i):
                right[rows] -= lower(i, j) @ right[blocks[j]]
            right[rows] = lower(i, i) @ right[rows]
        for i, rows in reversed(list(enumerate(blocks))):
            right[rows] = lower(i, i).T @ right[rows]
            for j in range(i):
                right[blocks[j]] -= lower(i, j).T @ right[rows]
        return right


def factorise(run: Map, systems: Sequence[System]) -> None:
    """Factorise systems side by side, from the left: a diagonal tile, then all those below it."""
    for j in range(max((len(system.blocks) for system in systems), default=0)):
        left = [system for system in systems if j < len(system.blocks)]
        run("factorise", _factor_tile, [(system, j, j) for system in left])
        below = [(system, i, j) for system in left for i in range(j + 1, len(system.blocks))]
        run("factorise", _factor_tile, below)


def _factor_tile(task: tuple[System, int, int]) -> None:

    system, i, j = task
    lower, rest = system.factor.read, system.tile(i, j)
    for k in range(j):
        left = lower(i, k)
        rest -= left @ (left if i == j else lower(j, k)).T
    if i == j:
        # Transposed, it is in LAPACK's order. A product with the inverse replaces each triangular
        # solve, for which SciPy would hold the GIL.
        upper = cholesky(rest.T, overwrite_a=True, check_finite=False)
        system.factor.write(lapack.strtri(upper, overwrite_c=True)[0].T, i, j)
    else:
        system.factor.write(rest @ lower(j, j).T, i, j)
