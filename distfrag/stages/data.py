"""A run's inputs, as the tasks of the training stages read them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import centred_windows
from distfrag.images.views import Memo
from distfrag.model.search import Searcher
from distfrag.settings import Settings
from distfrag.store import reader
from distfrag.store.matrix import Matrix
from distfrag.store.run_store import RunStore
from distfrag.training.data import TrainingSet
from distfrag.training.recipes import recipe_for
from distfrag.training.types import Rows


@dataclass(frozen=True)
class RunData:
    """The `Data` of `training.types`, in a run's store."""

    store: RunStore
    settings: Settings
    stored_matrix: Matrix | None  # None to compute its rows again

    @property
    def training(self) -> TrainingSet:
        """The training images' classes and groups."""
        return reader.read_training(self.store)

    @property
    def columns(self) -> NDArray[np.int32]:
        """The image of each of the matrix's columns."""
        return reader.read_columns(self.store)

    @property
    def column_pixels(self) -> NDArray[np.uint8]:
        """The working images of the matrix's columns."""
        return reader.read_column_pixels(self.store)

    @property
    def has_matrix(self) -> bool:
        """Whether the matrix is stored. If not, its rows are computed as they are read."""
        return self.stored_matrix is not None

    @property
    def matrix_shape(self) -> tuple[int, int, int]:
        """The matrix's candidates, windows and columns."""
        return len(self.candidates(slice(None))), len(self.settings.windows), len(self.columns)

    @property
    def reach(self) -> int:
        """The largest shift in any window."""
        return max(self.settings.windows)

    @property
    def memo(self) -> Memo:
        """Where this process keeps the images that it has turned."""
        return reader.turned_images(self.store)

    def pixels(self, images: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Read working images."""
        if len(self.columns) == len(self.training.index):
            return self.column_pixels.take(images, axis=0)
        return self.store.tiles("images/pixels").take(self.training.index[images])

    def candidates(self, rows: Rows) -> Candidates:
        """Read candidates, with their sources as columns of the matrix."""
        return reader.read_candidates(self.store)[rows]

    def matrix(self, rows: Rows, columns: NDArray[np.integer] | None = None) -> NDArray[np.uint16]:
        """Read `ncc[candidate, window, column]`, for all columns or some ascending ones."""
        if self.stored_matrix:
            return self.stored_matrix.take(rows, columns)
        pixels = self.column_pixels
        return self.matcher(rows)(pixels if columns is None else pixels[columns])

    def matcher(self, rows: Rows) -> Searcher:
        """Prepare to compute some rows of the matrix."""
        windows, matching = (
            centred_windows(self.settings.windows),
            recipe_for(self.settings).matching,
        )
        candidates, framing = self.candidates(rows), self.training.framing
        return Searcher(
            self.column_pixels, candidates, windows, framing, signed=matching.signed, memo=self.memo
        )
