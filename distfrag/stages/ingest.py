"""Store the working images, so that no later stage needs the source files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.images.channels import rechannelled
from distfrag.images.decoding import Bands
from distfrag.images.loading import Images, Loaded
from distfrag.images.working import Framing
from distfrag.runtime.types import Scheduler
from distfrag.stages.context import Context
from distfrag.store.run_store import CHUNK_BYTES, RunStore
from distfrag.store.schema import GROUPS

_CHUNKS_PER_TASK = 8


@dataclass(frozen=True)
class _Rows(Columns):
    """Where some of a run's images lie in the workspace, as `Loaded` has it."""

    decoded: NDArray[np.int64]
    warped: NDArray[np.int64]
    size: NDArray[np.float64]


def run(context: Context) -> None:
    """Write the `images` group."""
    assert context.images
    write_images(context.store, context.images, context.scheduler)


def write_images(store: RunStore, images: Loaded, scheduler: Scheduler) -> None:
    """Move loaded images from their workspace into a run."""
    notes = {
        "skipped": images.skipped,
        "near_copies": images.near_copies,
        "split_drawn": images.split_drawn,
    }
    store.create("images", {"framing": asdict(images.framing), **notes})
    store.write("images", images.columns)
    decoded, rows = images.decoded, _Rows(images.decoded_row, images.warped_row, images.sizes)
    channels = decoded.framing.channels, images.framing.channels
    for path, shape, read in (
        (
            "images/pixels",
            images.framing.shape,
            partial(_pixels, decoded.pixels, images.warped, channels),
        ),
        ("images/detail", decoded.detail_shape, partial(_copies, decoded.detail)),
        ("images/colour", decoded.colour_shape, partial(_copies, decoded.colour)),
    ):
        size = math.ceil(len(rows) / math.ceil(len(rows) * math.prod(shape) / CHUNK_BYTES))
        store.allocate(path, (len(rows), *shape), (size, *shape))
        tasks = [*enumerate(rows.batches(size * _CHUNKS_PER_TASK))]
        scheduler.map("ingest", partial(_copy, store, path, read), tasks)


def read_images(store: RunStore) -> Images:
    """Read the whole `images` group."""
    arrays = {name: store.read(f"images/{name}") for name in GROUPS["images"]}
    texts = {name: np.array(a.tolist()) for name, a in arrays.items() if a.dtype.kind == "T"}
    attributes = store.attributes("images")
    framing = Framing.from_json(attributes["framing"])
    return Images(**arrays | texts, framing=framing, skipped=attributes["skipped"])


def _pixels(
    decoded: Bands, warped: Bands, channels: tuple[Sequence[str], Sequence[str]], rows: _Rows
) -> NDArray[np.uint8]:
    """Read working images, and turn the channels that were decoded into those that were chosen."""
    pixels = rechannelled(decoded.take(rows.decoded), *channels, rows.size.tolist())
    if (copies := rows.warped >= 0).any():
        pixels = pixels.copy()  # what is read from a store may not be written
        pixels[copies] = warped.take(rows.warped[copies])
    return pixels


def _copies(decoded: Bands, rows: _Rows) -> NDArray[np.uint8]:
    return decoded.take(rows.decoded)


def _copy(
    store: RunStore, path: str, read: Callable[[_Rows], NDArray[np.uint8]], task: tuple[int, _Rows]
) -> None:
    values, tiles = read(task[1]), store.tiles(path)
    for band, at in enumerate(range(0, len(values), tiles.chunks[0]), task[0] * _CHUNKS_PER_TASK):
        tiles.write(values[at : at + tiles.chunks[0]], band)
