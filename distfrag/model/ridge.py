"""Ridge regression on features that are met a batch at a time, through the smaller Gram matrix.

A symmetric matrix is kept as *panels*: bands of its rows, each ending at the diagonal. That halves
its memory, and makes Cholesky's method a few matrix products. SciPy's LAPACK would hold the GIL
for seconds, and NumPy's has no triangular solver.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Parts = NDArray[np.float32]  # (part, feature, image)
Panels = list[NDArray[Any]]

#: Rows in a panel: enough for BLAS to reach its full speed.
_PANEL = 512


class Ridge:
    """Regresses `targets[image, class]` on features, of which each part has its own prior."""

    def __init__(
        self, batches: Callable[[], Iterable[Parts]], features: int, targets: NDArray[np.float32]
    ) -> None:
        """Take a way to go through the batches, and the number of features in all their parts."""
        self._batches, self._targets = batches, targets
        self._grams: list[Panels] = []
        self._moments: NDArray[np.float32] | None = None
        if len(targets) <= features:
            for parts in batches():
                self._grams = self._grams or [_zeros(len(targets)) for _ in parts]
                for gram, part in zip(self._grams, parts, strict=True):
                    _add_gram(gram, part)
        else:
            parts = np.concatenate(list(batches()), axis=1)
            self._grams, self._moments = [_zeros(features)], parts @ targets
            _add_gram(self._grams[0], parts.reshape(features, -1).T)

    def solve(self, variances: NDArray[np.float32], penalty: float) -> Iterator[Parts]:
        """Give weights `(part, feature, class)`, in batches."""
        if self._moments is not None:
            penalties = np.repeat(penalty / variances, self._moments.shape[1])
            moments = self._moments.reshape(len(penalties), -1)
            yield _solve(self._grams, [1], penalties, moments).reshape(self._moments.shape)
            return
        penalties = np.full(len(self._targets), penalty)
        duals = _solve(self._grams, variances.tolist(), penalties, self._targets)
        for parts in self._batches():
            yield variances[:, np.newaxis, np.newaxis] * (parts @ duals)


def _zeros(size: int) -> Panels:
    ends = [min(start + _PANEL, size) for start in range(0, size, _PANEL)]
    return [np.zeros((end - i * _PANEL, end), np.float32) for i, end in enumerate(ends)]


def _rows(panel: NDArray[Any]) -> slice:
    """Give the rows that a panel holds, which are also the columns of its diagonal block."""
    return slice(panel.shape[1] - len(panel), panel.shape[1])


def _add_gram(gram: Panels, values: NDArray[np.float32]) -> None:
    """Add `values.T @ values`."""
    for panel in gram:
        panel += values[:, _rows(panel)].T @ values[:, : panel.shape[1]]


def _solve(
    grams: Sequence[Panels],
    factors: Sequence[float],
    diagonal: NDArray[np.floating],
    right: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Solve `(sum of factors * grams + diagonal) @ x = right`, in double precision."""
    x = right.astype(np.float64)
    lower: Panels = []  # Cholesky's factor, with each diagonal block inverted
    for panels in zip(*grams, strict=True):
        panel: Any = sum(f * p.astype(np.float64) for f, p in zip(factors, panels, strict=True))
        for above in lower:
            at = _rows(above)
            rest = panel[:, at] - panel[:, : at.start] @ above[:, : at.start].T
            panel[:, at] = rest @ above[:, at].T
        at = _rows(panel)
        left = panel[:, : at.start]
        block = panel[:, at] + np.diag(diagonal[at]) - left @ left.T
        panel[:, at] = np.linalg.inv(np.linalg.cholesky(block))
        x[at] = panel[:, at] @ (x[at] - left @ x[: at.start])
        lower.append(panel)
    for panel in reversed(lower):
        at = _rows(panel)
        x[at] = panel[:, at].T @ x[at]
        x[: at.start] -= panel[:, : at.start].T @ x[at]
    return x.astype(np.float32)
