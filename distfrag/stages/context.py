"""What a stage is given."""

from dataclasses import dataclass

from distfrag.images.loading import Loaded
from distfrag.images.photos import Photos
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
    matrix: Matrix
    tile: tuple[int, int] | None  # candidates and images in a chunk of the matrix
    images: Loaded | None = None  # for the ingest stage alone
    photos: Photos | None = None  # for the frame stage alone

    @property
    def data(self) -> RunData:
        """The run's inputs, as training reads them."""
        return RunData(self.store, self.settings, self.matrix if self.matrix.exists() else None)
