"""Selected fragments' scores that the matrix already holds, so that they are not computed again.

The matrix is cut by candidates, and features by images. The selected rows are therefore first
copied out, which reads the matrix once.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from distfrag.training.types import Data, Map, Scratch, Tiled, even_chunk, spans

#: The most candidates and columns in a tile of the copy.
_TILE = 1024, 768


@dataclass(frozen=True)
class KnownScores:
    """Some rows of the matrix."""

    candidates: NDArray[np.int64]  # ascending
    ncc: Tiled  # (one of those, column)

    @classmethod
    def copy(cls, run: Map, scratch: Scratch, data: Data, candidates: NDArray[np.int64]) -> Self:
        """Copy the rows of some candidates, from a matrix of one window."""
        rows = np.unique(candidates)
        shape = len(rows), len(data.columns)
        ncc = scratch(shape, tuple(map(even_chunk, shape, _TILE, strict=True)), np.uint16)
        tasks = [(band, rows[span]) for band, span in enumerate(spans(ncc, 0))]
        run("copy scores", partial(_copy, data, ncc), tasks)
        return cls(rows, ncc)

    def take(self, candidates: NDArray[np.int64], columns: NDArray[np.intp]) -> NDArray[np.uint16]:
        """Give `scores[candidate, column]`, for ascending columns."""
        return self.ncc.take(np.searchsorted(self.candidates, candidates), columns)


def _copy(data: Data, out: Tiled, task: tuple[int, NDArray[np.int64]]) -> None:
    band, rows = task
    ncc = data.matrix(rows)[:, 0]
    for block, columns in enumerate(spans(out, 1)):
        out.write(ncc[:, columns], band, block)
