"""What a stage is given."""

from collections.abc import Callable
from dataclasses import dataclass

from distfrag.images.loading import Loaded
from distfrag.runtime.types import Scheduler
from distfrag.settings import Settings
from distfrag.stages.data import RunData
from distfrag.store.matrix import Matrix
from distfrag.store.run_store import RunStore


@dataclass(frozen=True)
class Context:
    """One attempt at a run."""

    store: RunStore
    settings: Settings
    scheduler: Scheduler
    load_images: Callable[[], Loaded]
    matrix: Matrix
    tile: tuple[int, int] | None  # candidates and images in a chunk of the matrix

    @property
    def data(self) -> RunData:
        """The run's inputs, as training reads them."""
        return RunData(self.store, self.settings, self.matrix)
