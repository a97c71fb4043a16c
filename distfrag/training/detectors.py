"""Step T2 over the matrix: each candidate's best window and threshold, a band of rows a task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.thresholds import FAMILIES, Detectors, best_detectors
from distfrag.training.folds import Fold
from distfrag.training.types import Data, Map, Rows, Scratch, Tiled, even_chunk, spans

#: A validation fold takes every second, third, ... candidate, so as to have at most so many.
_FOLD_CANDIDATES = 40_000
#: The scores in one task's band, and the fewest bands to share among workers.
_BAND_SCORES, _FEWEST_BANDS = 2**23, 4

_DTYPES = {"window": "i2", "threshold": "u2", "information": "f8", "margin": "u2"}


@dataclass(frozen=True)
class DetectorTable:
    """One fold's detectors for every `step`-th candidate, stored as `(row, family, ...)`."""

    fold: Fold
    arrays: Mapping[str, Tiled]  # by the fields of `Detectors`
    step: int = 1

    def take(self, rows: Rows, family: int) -> Detectors:
        """Read some rows."""
        columns = {name: array.take(rows) for name, array in self.arrays.items()}
        return Detectors(**columns).family(family)


@dataclass(frozen=True)
class FoldColumns:
    """The matrix's columns that a fold learns from."""

    seen: NDArray[np.bool_]  # (column,)
    labels: NDArray[np.int32]  # (seen column,): numbered from 0 without gaps

    @classmethod
    def of(cls, data: Data, fold: Fold) -> FoldColumns:
        """Find a fold's images among the columns."""
        seen = np.isin(data.columns, fold.train)
        labels = np.unique(data.training.labels[data.columns[seen]], return_inverse=True)[1]
        return cls(seen, labels.astype(np.int32))

    def position(self, columns: NDArray[np.integer]) -> NDArray[np.int64]:
        """Give the positions of some seen columns among all that are seen."""
        return np.asarray(np.cumsum(self.seen)[columns] - 1)

    def detectors(self, ncc: NDArray[np.uint16], sources: NDArray[np.integer]) -> Detectors:
        """Threshold rows of the matrix. A candidate from an unseen image tells nothing."""
        if self.seen.all():
            return best_detectors(ncc, sources, self.labels)
        known = self.seen[sources]
        found = best_detectors(
            ncc[known].compress(self.seen, axis=2), self.position(sources[known]), self.labels
        )
        table = Detectors(
            **{
                n: np.zeros_like(c, shape=(len(ncc), *c.shape[1:]))
                for n, c in found.columns().items()
            }
        )
        table[known] = found
        return table


def row_shapes(images: int) -> dict[str, tuple[int, ...]]:
    """Give the shape of one candidate's row in each array of a table."""
    packed = {"detections": (math.ceil(images / 8),)}
    return {f.name: (len(FAMILIES), *packed.get(f.name, ())) for f in fields(Detectors)}


def candidate_step(candidates: int) -> int:
    """Say how far apart the candidates of a validation fold are."""
    return math.ceil(candidates / _FOLD_CANDIDATES)


def scratch_tables(scratch: Scratch, data: Data, folds: Sequence[Fold]) -> list[DetectorTable]:
    """Make room for validation folds' detectors."""
    step = candidate_step(data.matrix_shape[0])
    rows = math.ceil(data.matrix_shape[0] / step)
    most = min(_BAND_SCORES // math.prod(data.matrix_shape[1:]), rows // _FEWEST_BANDS)
    band = even_chunk(rows, max(most, 256))

    def arrays(fold: Fold) -> dict[str, Any]:
        return {
            name: scratch((rows, *rest), (band, *rest), _DTYPES.get(name, "u1"))
            for name, rest in row_shapes(int(FoldColumns.of(data, fold).seen.sum())).items()
        }

    return [DetectorTable(fold, arrays(fold), step) for fold in folds]


def threshold(
    run: Map, data: Data, tables: Sequence[DetectorTable], bands: Sequence[int] | None = None
) -> None:
    """Fill some bands, or all, of tables that are cut alike. The matrix is read once for all."""
    if bands is None:
        bands = range(len(spans(tables[0].arrays["margin"], 0)))
    # Last written, first read: of a matrix larger than memory, that part is still in file caches.
    run("threshold", partial(_threshold_band, data, tables), bands[::-1])


def _threshold_band(data: Data, tables: Sequence[DetectorTable], band: int) -> None:
    span, step = spans(tables[0].arrays["margin"], 0)[band], tables[0].step
    rows = span if step == 1 else np.arange(span.start, span.stop) * step
    ncc, sources = data.matrix(rows), data.candidates(rows).source
    for table in tables:
        detectors = FoldColumns.of(data, table.fold).detectors(ncc, sources)
        for name, values in detectors.columns().items():
            table.arrays[name].write(values, band)
