"""The NCC matrix that a run reads: its own, or that of a run which it reuses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import RunError
from distfrag.store.places import location
from distfrag.store.record import read_record
from distfrag.store.run_store import RunStore


@dataclass(frozen=True)
class Matrix:
    """A small handle that tasks carry."""

    store: RunStore
    fingerprint: str  # of the score stage that is wanted

    def exists(self) -> bool:
        """Say whether the store holds this very matrix, finished."""
        record = read_record(self.store.arrays)
        return record is not None and record.holds("score", self.fingerprint)

    def check(self) -> None:
        """Make sure that it does."""
        if not self.exists():
            raise RunError(
                f"The matrix in {location(self.store.files)} is out of reach, gone or replaced."
            )

    def take(
        self, rows: NDArray[np.integer] | slice, columns: NDArray[np.integer] | None = None
    ) -> NDArray[np.uint16]:
        """Read `levels[candidate, window, image]`, for all columns or some ascending ones."""
        levels = self.store.tiles("scores/ncc").take(rows, columns)
        self.check()  # afterwards, since a reused run may be replaced at any time
        return levels
