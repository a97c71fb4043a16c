"""Foresee the search and the channels that a run will choose, by its own pilot study."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError, listed
from distfrag.host import machine
from distfrag.host.blas import at_most
from distfrag.host.threads import in_order
from distfrag.images.decoding import Bands, Workspace, detail_shape
from distfrag.images.readable import Readable, Samples, TrainingImages, in_grey, typical_width
from distfrag.images.sources.framing import framing_for
from distfrag.images.sources.survey import Survey
from distfrag.images.working import Framing
from distfrag.pipeline.shape import framed_already
from distfrag.settings import Settings
from distfrag.store.run_store import in_memory
from distfrag.store.scratch import scratch
from distfrag.training.choice import choose


def expected_framing(found: Survey, settings: Settings) -> Framing:
    """Choose as the ingest stage does, but decode only the pilot's sample.

    A run keeps near-copies out of its sample, and takes in the photos that a finder has framed.
    So a close choice may still go the other way.
    """
    plain = framing_for(entries := framed_already(found, settings), settings)
    plain, detail = plain if found.coloured else in_grey(plain), detail_shape(entries, plain)
    labels = np.unique([entry.label for entry in entries], return_inverse=True)[1]

    with in_memory() as store, scratch(store) as allocate, at_most(1):
        space = Workspace(allocate, _on_threads, _on_threads)

        @cache
        def decoded(rows: tuple[int, ...]) -> Samples:
            some = [entries[row] for row in rows]
            read = Readable.decode(some, plain, detail, space, skip_bad=settings.skip_bad)
            if not read.entries:
                raise InputError(listed("None of these images can be read:", read.skipped))
            # The next readable image stands in for a skipped one.
            places = np.searchsorted(read.rows, np.arange(len(rows))).clip(max=len(read.rows) - 1)
            return Samples(read.subset(places), space)

        def pixels(framing: Framing, rows: NDArray[np.int64]) -> Bands:
            return decoded(tuple(rows.tolist()))(framing, np.arange(len(rows)))

        groups, run = np.arange(len(entries)), partial(_on_threads, "choose")
        return choose(
            TrainingImages(labels, groups, plain, pixels, run, typical_width(entries)), settings
        )


def _on_threads(_title: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    return list(in_order(function, tasks, machine.cores()))
