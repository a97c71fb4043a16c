"""Learn a finder from the training images' boxes, and frame the photos that have none."""

import logging
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import listed
from distfrag.images.decoding import Batch
from distfrag.images.files.decode import decode
from distfrag.images.files.stored import Channel
from distfrag.images.loading import Framed
from distfrag.images.photos import Photos, digest_of, read_photo
from distfrag.images.sources.entries import TRAIN, Entry
from distfrag.settings import TURNED
from distfrag.stages.context import Context
from distfrag.stages.windows import fit_classifier
from distfrag.store.frames import Frames, encode_finder, read_finder, read_frames
from distfrag.store.run_store import RunStore
from distfrag.store.schema import BOXES
from distfrag.store.tables import csv_file
from distfrag.training.finder import learn_finder
from distfrag.training.scenes import Scene
from distfrag.training.types import Map
from distfrag.training.window_sizes import level_pixels
from distfrag.version import __version__

log = logging.getLogger(__name__)

#: A task frames at most so many photos, and fewer if that would leave under so many tasks.
_PHOTOS_PER_TASK, _TASKS = 64, 32
#: So many of the least sure photos are kept for the report, in squares of this side.
_PREVIEWS, _PREVIEW_SIDE = 48, 192

#: The bytes of a finder, and the attributes of its group.
Stored = tuple[NDArray[np.uint8], dict[str, Any]]


def run(context: Context, earlier: Stored | None = None) -> None:
    """Fill what is missing of the `frames` group, and write the boxes as a manifest.

    The `earlier` finder serves again if it was learnt from the same examples.
    """
    store, photos = context.store, context.photos
    assert photos
    entries, channel = photos.unboxed, photos.settings.channel
    size = min(math.ceil(len(entries) / _TASKS), _PHOTOS_PER_TASK)
    if not store.has("frames") or store.missing_bands(["frames/finder"]):
        finder, notes = _learn(photos, context.scheduler.map, earlier)
        store.create("frames", notes)
        store.write("frames", {"finder": finder})
        store.allocate("frames/box", (len(entries), 4), (size, 4))
        store.allocate("frames/score", (len(entries),), (size,))
        store.allocate("frames/found", (len(entries),), (size,))
        shape = min(len(entries), _PREVIEWS), _PREVIEW_SIDE, _PREVIEW_SIDE, 3
        store.allocate("frames/preview", shape, (1, *shape[1:]))
        store.allocate("frames/preview_scale", shape[:1], (1,))
    columns = {name: [getattr(e, name) for e in entries] for name in ("path", "label", "split")}
    store.write("frames", {name: np.array(values, str) for name, values in columns.items()})
    read_finder.cache_clear()

    bands = store.missing_bands(["frames/box", "frames/score", "frames/found"])
    tasks = [Batch(band, entries[band * size :][:size]) for band in bands]
    photos.space.map_files("frame", partial(_frame, store, channel), tasks)
    frames = read_frames(store)
    assert frames is not None
    order = frames.least_sure_first
    bands = store.missing_bands(["frames/preview", "frames/preview_scale"])
    tasks = [Batch(band, [entries[order[band]]]) for band in bands]
    photos.space.map_files("preview", partial(_preview, store, channel), tasks)
    store.save(BOXES, csv_file(_manifest(photos, frames)))


def stored_finder(store: RunStore) -> Stored | None:
    """Read the finder that an earlier attempt has left whole."""
    if not store.has("frames"):
        return None
    finder = store.tiles("frames/finder")
    for tile in finder:
        finder.prune(tile)
    return None if finder.missing() else (finder.whole(), store.attributes("frames"))


def framed(store: RunStore, photos: Photos) -> Framed:
    """Give the images with the boxes that were found, and without those in which none was."""
    frames = read_frames(store)
    assert frames is not None
    unboxed = set(photos.unboxed)
    entries = [entry for entry in photos.entries if entry not in unboxed]
    trained, guessed = {entry.label for entry in entries if entry.split == TRAIN}, []
    # A copy of a boxed training photo takes its box, and so is known for a duplicate.
    known = {entry.digest: entry.box for entry in photos.subjects if entry.boxed and entry.digest}
    for row in frames.least_sure_first[::-1]:
        entry = photos.unboxed[row]
        entry = replace(entry, box=known.get(entry.digest, tuple(frames.box[row].tolist())))
        needed = entry.split == TRAIN and entry.label not in trained
        entries += [entry] * (frames.found[row].item() or needed)
        if needed:
            trained.add(entry.label)
            guessed += [entry.path] * (not frames.found[row])
    if guessed:
        heading = (
            "No subject is found in any training photo of some classes, so each learns from one "
            "guessed box. Give these photos boxes:"
        )
        log.warning(listed(heading, guessed))
    return Framed(sorted(entries), store.attributes("frames")["examples"])


def _learn(photos: Photos, run: Map, earlier: Stored | None) -> Stored:
    settings, subjects = photos.settings, photos.subjects
    known, unboxed = photos.read_examples(
        level_pixels(*np.transpose([(e.area, e.pixels) for e in subjects]))
    )
    turned = None if settings.search == "auto" else settings.search == TURNED
    examples = f"{digest_of(known, unboxed)} {turned} {settings.background!r} {__version__}"
    if earlier and earlier[1].get("examples") == examples:
        return earlier
    scenes = [Scene(index, *each) for index, each in enumerate(known)]
    finder, recall = learn_finder(scenes, unboxed, fit_classifier, run, turned)
    notes = {
        "examples": examples,
        "boxes": sum(len(scene.boxes) for scene in scenes),
        "turned": finder.window.turned,
        "threshold": round(finder.threshold, 3),
        "recall": recall,
    }
    return encode_finder(replace(finder, background=settings.background or "")), notes


def _frame(store: RunStore, channel: Channel, batch: Batch) -> None:
    finder = read_finder(store)
    assert finder
    photos = (read_photo(entry, finder.window.most_pixels, channel) for entry in batch.entries)
    outcomes = zip(batch.entries, map(finder.frame, photos), strict=True)
    # A background in which nothing is found is not missed. The recogniser judges all of it.
    best, found = zip(
        *(
            (guess, sure)
            if sure or e.label != finder.background
            else (guess._replace(box=e.box), True)
            for e, (guess, sure) in outcomes
        ),
        strict=True,
    )
    store.tiles("frames/box").write([each.box for each in best], batch.band)
    store.tiles("frames/score").write([max(each.score, -1) for each in best], batch.band)
    store.tiles("frames/found").write(found, batch.band)


def _preview(store: RunStore, channel: Channel, batch: Batch) -> None:
    picture, box = decode(batch.entries[0].file, (), _PREVIEW_SIDE, channel=channel)
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    square = picture.convert("RGB").crop((0, 0, _PREVIEW_SIDE, _PREVIEW_SIDE))
    store.tiles("frames/preview").write([np.asarray(square)], batch.band)
    store.tiles("frames/preview_scale").write([max(picture.size) / max(box)], batch.band)


def _manifest(photos: Photos, frames: Frames) -> dict[str, NDArray[Any]]:
    """List the photos that were framed, the least sure first, and then all the others."""

    def row(entry: Entry, box: Any, score: object) -> list[object]:
        said = Path(entry.file).absolute().as_posix(), entry.label, entry.split, entry.group
        return [*said, *(box or [""] * 4), score]

    unboxed = set(photos.unboxed)
    rows = [
        row(
            photos.unboxed[i],
            frames.box[i].tolist() * frames.found[i].item(),
            round(float(frames.score[i]), 3),
        )
        for i in frames.least_sure_first
    ]
    rows += [row(e, e.box if e.boxed else (), "") for e in photos.entries if e not in unboxed]
    names = "path", "label", "split", "group", "left", "top", "right", "bottom", "score"
    return dict(zip(names, np.array(rows, object).T, strict=True))
