"""Read the `frames` group: a run's finder, and what it found in the photos that had no box."""

import io
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.images.sources.entries import TEST
from distfrag.model.finder import Finder
from distfrag.store.finder_file import finder_members, rebuild_finder
from distfrag.store.run_store import RunStore


@dataclass(frozen=True)
class Frames(Columns):
    """The photos that had no box, in the order of label and path."""

    path: NDArray[np.str_]
    label: NDArray[np.str_]
    split: NDArray[np.str_]
    box: NDArray[np.int32]  # (photo, 4)
    score: NDArray[np.float32]
    found: NDArray[np.bool_]  # False where the box is only the best guess

    @property
    def missed(self) -> Self:
        """The test photos in which nothing is found. They count as mistakes."""
        return self[~self.found & (self.split == TEST)]

    @property
    def least_sure_first(self) -> NDArray[np.intp]:
        """Their order by score, beginning with those in which nothing is found."""
        return np.lexsort((self.score, self.found))


def read_frames(store: RunStore) -> Frames | None:
    """Read what the finder found, or give None for a run without one."""
    if not store.has("frames"):
        return None
    return Frames(**{field.name: store.read(f"frames/{field.name}") for field in fields(Frames)})


def encode_finder(finder: Finder) -> NDArray[np.uint8]:
    """Give the bytes of `frames/finder`."""
    np.savez(file := io.BytesIO(), allow_pickle=False, **finder_members(finder))
    return np.frombuffer(file.getvalue(), np.uint8)


@lru_cache(maxsize=1)
def read_finder(store: RunStore) -> Finder | None:
    """Read a run's finder, if it has one."""
    if not store.has("frames"):
        return None
    with np.load(io.BytesIO(store.read("frames/finder").tobytes())) as arrays:
        return rebuild_finder(arrays)
