"""Decode a surveyed source into working images, and settle its split."""

import hashlib
import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.images import split
from distfrag.images.decode import decode
from distfrag.images.entries import TRAIN, Entry
from distfrag.images.survey import Survey, check_classes, framing_for, read_each
from distfrag.images.working import COPIES, Framing, grey, warped_copies
from distfrag.settings import Settings

#: Detail copies are at most as large as the 2005 paper's faces, and this many bytes in all.
_DETAIL_PIXELS, _DETAIL_BYTES = 310 * 200, 2**26


@dataclass(frozen=True)
class Images:
    """Working images with their labels and split, in the order of label and path."""

    pixels: NDArray[np.uint8]  # (image, channel, y, x)
    detail: NDArray[np.uint8]  # (image, y, x): larger, in grey
    label: NDArray[np.str_]
    split: NDArray[np.str_]  # "train", "test" or "duplicate"
    path: NDArray[np.str_]
    group: NDArray[np.str_]
    box: NDArray[np.int32]  # (image, 4): what was cut from the upright file
    origin: NDArray[np.int32]  # the image that this one repeats or is warped from, or itself
    framing: Framing
    skipped: list[str]


def detail_shape(entries: Sequence[Entry], framing: Framing) -> tuple[int, int]:
    """Size the detail copies: no larger than a typical source, no smaller than a working image."""
    typical = statistics.median((e.box[3] - e.box[1]) * (e.box[2] - e.box[0]) for e in entries)
    pixels = min(typical, _DETAIL_PIXELS, _DETAIL_BYTES / len(entries))
    scale = max(1, math.sqrt(pixels / (framing.height * framing.width)))
    return round(framing.height * scale), round(framing.width * scale)


def load(
    found: Survey,
    settings: Settings,
    threads: int = 1,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Images:
    """Decode the images and split them."""

    def read(
        entries: Sequence[Entry], framing: Framing
    ) -> tuple[dict[int, tuple[NDArray[np.uint8], ...]], list[str]]:
        detail = detail_shape(entries, framing)

        def resized(entry: Entry) -> tuple[NDArray[np.uint8], ...]:
            picture = decode(entry.file, entry.box, 2 * max(framing.shape))
            return framing.working(picture), grey(picture, *detail)

        return read_each(
            resized, entries, skip_bad=settings.skip_bad, threads=threads, progress=progress
        )

    framing = framing_for(found.training, settings)
    decoded, skipped = read(found.entries, framing)
    entries = [found.entries[index] for index in decoded]
    contents = [hashlib.sha256(working.tobytes()).digest() for working, _ in decoded.values()]
    check_classes(entries)
    split.check_labels(entries, contents)
    splits, origins = split.assign(entries, contents, settings.train_per_class, settings.split_seed)

    training = [entry for entry, side in zip(entries, splits, strict=True) if side == TRAIN]
    if (settled := framing_for(training, settings)) != framing:  # test images must not shape it
        framing = settled
        decoded, _ = read(entries, framing)

    # A candidate is judged without its own source, so a class's only image is followed by copies.
    sizes = Counter(entry.label for entry in training)
    alone = np.array(
        [
            side == TRAIN and sizes[entry.label] == 1
            for entry, side in zip(entries, splits, strict=True)
        ]
    )
    rows = np.repeat(np.arange(len(entries)), 1 + COPIES * alone)
    first_row = np.searchsorted(rows, np.arange(len(entries))).astype(np.int32)
    pictures = list(decoded.values())
    pixels, detail = (np.stack([pictures[row][kind] for row in rows]) for kind in range(2))
    for row in first_row[alone]:
        pixels[row + 1 : row + 1 + COPIES] = warped_copies(pixels[row])
    return Images(
        pixels=pixels,
        detail=detail,
        label=np.array([entry.label for entry in entries])[rows],
        split=np.array(splits)[rows],
        path=np.array([entry.path for entry in entries])[rows],
        group=np.array([entry.group for entry in entries])[rows],
        box=np.array([entry.box for entry in entries], np.int32)[rows],
        origin=first_row[origins][rows],
        framing=framing,
        skipped=found.skipped + skipped,
    )
