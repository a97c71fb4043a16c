"""Matrices rounded to bytes, whose products are exact and several times as fast as BLAS's.

Each row has a scale of its own, as in the 8-bit inference of neural networks. Rounding adds about
a ten-thousandth to a row's variance, far less than the ridge's least penalty.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.lanes import (
    LANES,
    OPERAND,
    dot_row,
    fma,
    load,
    load_row,
    store,
    store_operand,
    to_float,
    vectors,
    zeros,
)
from distfrag.fragments.templates import CENTRING, MID_GREY
from distfrag.host.compiled import inlined, kernel, step

_HIGHEST_LEVEL = 127
#: The sums of so many rows by so many vectors stay in registers.
_ROWS, _VECTORS = 4, (0,) * (LANES // 4)
_PANEL = LANES * len(_VECTORS)


class Quantised(NamedTuple):
    """A matrix, as each row's whole numbers and what one of them is worth."""

    levels: NDArray[np.int8]  # (row, column)
    scales: NDArray[np.float32]  # (row,)

    @classmethod
    def of(cls, values: NDArray[np.float32]) -> Self:
        """Round a matrix, and use it up.

        >>> Quantised.of(np.array([[-254, 2.9, 0]], np.float32))
        Quantised(levels=array([[-127,    1,    0]], dtype=int8), scales=array([2.], dtype=float32))
        """
        scales = np.maximum(values.max(axis=1), -values.min(axis=1)) / _HIGHEST_LEVEL
        values /= np.where(scales, scales, 1)[:, np.newaxis]
        return cls(np.rint(values, out=values).astype(np.int8), np.asarray(scales, np.float32))

    def values(self) -> NDArray[np.float32]:
        """Give the rounded matrix in floats."""
        values = self.levels.astype(np.float32)
        values *= self.scales[:, np.newaxis]
        return values

    def columns(self, some: slice) -> Self:
        """Keep some of the columns."""
        return self._replace(levels=self.levels[:, some])


class ProductSum:
    """A sum of products `left @ right.T`, with the same bits on every processor.

    Parameters
    ----------
    rows, columns
        The sum's shape: the rows of each left and of each right matrix.
    lower
        Whether only the part on and below the diagonal is wanted.
    """

    def __init__(self, rows: int, columns: int, *, lower: bool = False) -> None:
        self._shape, self._lower = (rows, columns), lower
        self._padded = _multiple(rows, _ROWS), _multiple(columns, _PANEL)
        self._total = vectors(self._padded[0] * self._padded[1] // LANES, np.float32)

    def add(self, left: Quantised, right: Quantised) -> None:
        """Add the product of two matrices of equally many columns, up to 2**16."""
        inner = left.levels.shape[1]
        if [left.levels.shape, right.levels.shape] != [(rows, inner) for rows in self._shape]:
            raise ValueError(f"expected a product of shape {self._shape}")
        first, second = map(_in_words, (left, right), self._padded, strict=True)
        work = _Workspace(
            line=vectors(1, np.int32),
            panel=vectors(first.words.shape[1] * len(_VECTORS) * OPERAND, np.int32),
            biases=np.empty(self._padded[0], np.int32),
        )
        _add_product(first, second, self._lower, work, self._total)

    @property
    def total(self) -> NDArray[np.float32]:
        """The sum so far."""
        return self._total.reshape(self._padded)[: self._shape[0], : self._shape[1]]


class _Words(NamedTuple):
    words: NDArray[np.int32]  # (row, four levels)
    scales: NDArray[np.float32]


class _Workspace(NamedTuple):
    line: NDArray[np.int32]  # one vector, on its way in
    panel: NDArray[np.int32]  # (word, vector): some right rows, a lane each, made unsigned
    biases: NDArray[np.int32]  # (left row,): what that adds to its products


def _multiple(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _in_words(matrix: Quantised, rows: int) -> _Words:
    """Pad a matrix with zeros to so many rows of whole words."""
    height, width = matrix.levels.shape
    levels, scales = np.zeros((rows, _multiple(width, 4)), np.int8), np.zeros(rows, np.float32)
    levels[:height, :width], scales[:height] = matrix
    return _Words(levels.view(np.int32), scales)


@kernel
def _add_product(
    left: _Words, right: _Words, lower: bool, work: _Workspace, total: NDArray[np.float32]
) -> None:
    for row, words in enumerate(left.words):
        levels = np.int64(0)
        for word in range(len(words)):
            for byte in range(4):
                levels += np.int8(words[word] >> 8 * byte)
        work.biases[row] = MID_GREY * levels
    for first in range(0, len(right.words), _PANEL):
        for word in range(right.words.shape[1]):
            for vector in range(len(_VECTORS)):
                for lane in range(LANES):
                    work.line[0, lane] = right.words[first + vector * LANES + lane, word]
                unsigned = load(work.line, 0) ^ CENTRING
                store_operand(work.panel, word * len(_VECTORS) + vector, unsigned)
        for row in range(first * lower, len(left.words), _ROWS):
            _add_block(left, right, row, first, work, total)


@step
def _add_block(
    left: _Words, right: _Words, row: int, first: int, work: _Workspace, total: NDArray[np.float32]
) -> None:
    """Multiply `_ROWS` left rows by the panel, which holds the right rows from `first` on."""
    words = left.words[row:]
    a = b = c = d = zeros(_VECTORS)
    for word in range(words.shape[1]):
        at = word * len(_VECTORS)
        a = dot_row(a, work.panel, at, words[0, word])
        b = dot_row(b, work.panel, at, words[1, word])
        c = dot_row(c, work.panel, at, words[2, word])
        d = dot_row(d, work.panel, at, words[3, word])
    _add_row(a, left, right, row, first, work, total)
    _add_row(b, left, right, row + 1, first, work, total)
    _add_row(c, left, right, row + 2, first, work, total)
    _add_row(d, left, right, row + 3, first, work, total)


@inlined
def _add_row(
    sums: Any,
    left: _Words,
    right: _Words,
    row: int,
    first: int,
    work: _Workspace,
    total: NDArray[np.float32],
) -> None:
    at = (row * len(right.words) + first) // LANES
    scales = load_row(right.scales, first // LANES, _VECTORS) * left.scales[row]
    store(total, at, fma(to_float(sums - work.biases[row]), scales, load_row(total, at, _VECTORS)))
