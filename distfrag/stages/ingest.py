"""Store the working images, so that no later stage needs the source files."""

import math
from dataclasses import asdict
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.images.decoding import Bands
from distfrag.images.loading import Images, Loaded
from distfrag.images.working import Framing
from distfrag.runtime.types import Scheduler
from distfrag.stages.context import Context
from distfrag.store.run_store import CHUNK_BYTES, RunStore
from distfrag.store.schema import GROUPS

_CHUNKS_PER_TASK = 8


def run(context: Context) -> None:
    """Write the `images` group."""
    assert context.images
    write_images(context.store, context.images, context.scheduler)


def write_images(store: RunStore, images: Loaded, scheduler: Scheduler) -> None:
    """Move loaded images from their workspace into a run."""
    notes = {"skipped": images.skipped, "near_copies": images.near_copies}
    store.create("images", {"framing": asdict(images.framing), **notes})
    store.write("images", images.columns)
    decoded, rows = images.decoded, np.stack([images.decoded_row, images.warped_row])
    for path, shape, source, warped in (
        ("images/pixels", images.framing.shape, decoded.pixels, images.warped),
        ("images/detail", decoded.detail_shape, decoded.detail, None),
    ):
        count = rows.shape[1]
        size = math.ceil(count / math.ceil(count * math.prod(shape) / CHUNK_BYTES))
        store.allocate(path, (count, *shape), (size, *shape))
        step = size * _CHUNKS_PER_TASK
        tasks = [(at // size, rows[:, at : at + step]) for at in range(0, count, step)]
        scheduler.map("ingest", partial(_copy, store, path, source, warped), tasks)


def read_images(store: RunStore) -> Images:
    """Read the whole `images` group."""
    arrays = {name: store.read(f"images/{name}") for name in GROUPS["images"]}
    texts = {name: np.array(a.tolist()) for name, a in arrays.items() if a.dtype.kind == "T"}
    attributes = store.attributes("images")
    framing = Framing.from_json(attributes["framing"])
    return Images(**arrays | texts, framing=framing, skipped=attributes["skipped"])


def _copy(
    store: RunStore,
    path: str,
    source: Bands,
    warped: Bands | None,
    task: tuple[int, NDArray[np.int64]],
) -> None:
    (first_band, (rows, warped_rows)), tiles = task, store.tiles(path)
    values = source.take(rows)[:, : tiles.shape[1]]  # without a colour channel that is not used
    if warped is not None:
        values[warped_rows >= 0] = warped.take(warped_rows[warped_rows >= 0])
    for band, at in enumerate(range(0, len(rows), tiles.chunks[0]), first_band):
        tiles.write(values[at : at + tiles.chunks[0]], band)
