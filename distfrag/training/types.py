"""What training needs from its surroundings: a way to run tasks, its data, and tiled storage."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.images.views import Memo
from distfrag.training.data import TrainingSet

Rows = NDArray[np.integer] | slice


class Map(Protocol):
    """Runs independent tasks anywhere, and gives their results in order."""

    def __call__[Task, Result](
        self, title: str, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Call `function` on each task, showing progress under `title`."""


class Tiled(Protocol):
    """A small handle to a stored array, which is written and read in whole tiles."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's sizes."""

    @property
    def chunks(self) -> tuple[int, ...]:
        """A tile's sizes."""

    def read(self, *tile: int) -> NDArray[Any]:
        """Read the tile at a place in the grid. Omitted indices are 0."""

    def write(self, values: ArrayLike, *tile: int) -> None:
        """Store the tile at a place in the grid. Omitted indices are 0."""

    def take(self, rows: Rows, columns: NDArray[np.integer] | None = None) -> NDArray[Any]:
        """Read some rows of the first axis. Any `columns` ascend along the last."""


class Scratch(Protocol):
    """Makes arrays that last until the end of the stage."""

    def __call__(self, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike) -> Tiled:
        """Describe an array for tasks to fill."""


class Data(Protocol):
    """A small handle to a run's inputs. Images are numbered as in the training set."""

    @property
    def training(self) -> TrainingSet:
        """The training images' classes and groups."""

    @property
    def columns(self) -> NDArray[np.int32]:
        """The image of each of the matrix's columns."""

    @property
    def column_pixels(self) -> NDArray[np.uint8]:
        """The working images of the matrix's columns."""

    @property
    def has_matrix(self) -> bool:
        """Whether the matrix is stored. If not, its rows are computed as they are read."""

    @property
    def matrix_shape(self) -> tuple[int, int, int]:
        """The matrix's candidates, windows and columns."""

    @property
    def reach(self) -> int:
        """The largest shift in any window."""

    @property
    def memo(self) -> Memo:
        """Where this process keeps the images that it has turned."""

    def pixels(self, images: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Read working images."""

    def candidates(self, rows: Rows) -> Candidates:
        """Read candidates, with their sources as columns of the matrix."""

    def matrix(self, rows: Rows, columns: NDArray[np.integer] | None = None) -> NDArray[np.uint16]:
        """Read `ncc[candidate, window, column]`, for all columns or some ascending ones."""


def even_chunk(size: int, most: int) -> int:
    """Give the chunk that cuts `size` into the fewest nearly equal parts of at most `most`.

    >>> even_chunk(10, 4), even_chunk(10, 9)
    (4, 5)
    """
    return math.ceil(size / math.ceil(size / most)) if size else 1


def spans(array: Tiled, axis: int) -> list[slice]:
    """Give the extent of each tile along an axis."""
    size, chunk = array.shape[axis], array.chunks[axis]
    return [slice(start, min(start + chunk, size)) for start in range(0, size, chunk)]


def call[Result](task: Callable[[], Result]) -> Result:
    """Run a task that carries its own arguments."""
    return task()
