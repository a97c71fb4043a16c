"""The images that could be decoded, which are decoded again if their framing changes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.images.batches import sort_out
from distfrag.images.channels import COLOUR, rechannelled
from distfrag.images.copies.search import near_copies
from distfrag.images.decoding import (
    Bands,
    Decoded,
    Facts,
    Workspace,
    decode_all,
    detail_shape,
)
from distfrag.images.sources.entries import TEST, Entry
from distfrag.images.sources.framing import framing_for
from distfrag.images.working import Framing
from distfrag.settings import Settings


@dataclass(frozen=True)
class Readable:
    """Entries, what decoding told of each, and where their pixels lie."""

    entries: list[Entry]
    facts: list[Facts]
    rows: NDArray[np.int64]  # in `decoded`
    decoded: Decoded
    skipped: list[str]

    @classmethod
    def of(
        cls, entries: list[Entry], training: list[Entry], settings: Settings, space: Workspace
    ) -> Readable:
        """Decode entries, as the settings frame these training images."""
        framing = _framing(entries, training, settings)
        detail = detail_shape(training, framing)
        return cls.decode(entries, framing, detail, space, skip_bad=settings.skip_bad)

    @classmethod
    def decode(
        cls,
        entries: list[Entry],
        framing: Framing,
        detail: tuple[int, int],
        space: Workspace,
        *,
        skip_bad: bool = False,
    ) -> Readable:
        """Decode entries under a framing."""
        decoded, outcomes = decode_all(entries, framing, detail, space)
        facts, skipped = sort_out(entries, outcomes, skip_bad=skip_bad)
        rows = np.fromiter(facts, np.int64)
        return cls([entries[row] for row in facts], list(facts.values()), rows, decoded, skipped)

    def framed_for(self, training: list[Entry], settings: Settings, space: Workspace) -> Readable:
        """Decode again if other training images call for another framing."""
        framing = _framing(self.entries, training, settings)
        before = self.decoded.framing, self.decoded.detail_shape
        if (framing, detail_shape(training, framing)) == before:
            return self
        return self.decode(self.entries, framing, detail_shape(training, framing), space)

    def under(self, framing: Framing, training: list[Entry], space: Workspace) -> Readable:
        """Decode again if a framing cuts, sizes or blurs images otherwise. Channels can follow."""
        before = self.decoded.framing
        if (framing.crop, framing.width, framing.blur) == (before.crop, before.width, before.blur):
            return self
        framing = replace(framing, channels=before.channels)
        return self.decode(self.entries, framing, detail_shape(training, framing), space)

    def subset(self, indices: NDArray[np.int64]) -> Readable:
        """Keep some of the images."""
        entries, facts = [self.entries[i] for i in indices], [self.facts[i] for i in indices]
        return replace(self, entries=entries, facts=facts, rows=self.rows[indices])

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """The number of each entry's class."""
        return np.unique([entry.label for entry in self.entries], return_inverse=True)[1]

    def near_copies(
        self, asked: NDArray[np.int64], known: NDArray[np.int64], space: Workspace
    ) -> NDArray[np.void]:
        """Pair the asked images with their known near-copies, as indices into `entries`."""
        by_row = np.full(self.rows[-1] + 1, -1)
        by_row[self.rows] = self.labels
        run = partial(space.map, "near-copies")
        pairs = near_copies(
            self.decoded.sketch.take, by_row, self.rows[asked], self.rows[known], run
        )
        for side in ("image", "like"):
            pairs[side] = np.searchsorted(self.rows, pairs[side])
        return pairs


def _framing(entries: Sequence[Entry], training: Sequence[Entry], settings: Settings) -> Framing:
    """Frame the images for decoding, with colour if any that may be trained on can have it."""
    framing = framing_for(training, settings)
    return framing if any(e.coloured for e in entries if e.split != TEST) else in_grey(framing)


def typical_width(entries: Sequence[Entry]) -> float:
    """Give the median width of the images' boxes."""
    return float(np.median([entry.box[2] - entry.box[0] for entry in entries]))


def in_grey(framing: Framing) -> Framing:
    """Leave out the colour channel."""
    return replace(framing, channels=tuple(name for name in framing.channels if name != COLOUR))


@dataclass(frozen=True)
class TrainingImages:
    """The training images, before it is settled how they are looked at."""

    labels: NDArray[np.int64]  # ascending, from 0
    groups: NDArray[np.integer]  # equal for images that no fold may separate
    framing: Framing  # as the settings alone would have it
    #: Stores the working images of some rows under any framing, for tasks to read.
    pixels: Callable[[Framing, NDArray[np.int64]], Bands]
    run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # a function, on tasks
    width: float = 0  # of a typical one in its file, after any fixed crop; 0 if unknown


class Samples:
    """The `pixels` of `TrainingImages`. It decodes a sample once for each way of cutting it."""

    def __init__(self, read: Readable, space: Workspace) -> None:
        self._read, self._space = read, space
        self._known: dict[Hashable, Readable] = {}

    def __call__(self, framing: Framing, rows: NDArray[np.int64]) -> Bands:
        """Store the working images of some rows."""
        if (key := (framing.crop, framing.blur, rows.tobytes())) not in self._known:
            some = self._read.subset(rows)
            self._known[key] = some.under(framing, some.entries, self._space)
        some = self._known[key]
        stored = self._space.allocate((len(rows), *framing.shape), len(rows))
        task = some.decoded, some.rows, [facts.size for facts in some.facts]
        list(self._space.map("sample", partial(_store, stored, framing.channels), [task]))
        return stored


def _store(
    out: Bands, channels: Sequence[str], task: tuple[Decoded, NDArray[np.int64], list[float]]
) -> None:
    decoded, rows, sizes = task
    out.write(rechannelled(decoded.pixels.take(rows), decoded.framing.channels, channels, sizes), 0)
