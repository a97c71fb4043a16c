"""Decode a surveyed source into working images, and settle its split."""

import hashlib
import logging
import math
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from distfrag.images import split
from distfrag.images.channels import COLOUR, has_colour, resized
from distfrag.images.entries import TRAIN, Box, Entry
from distfrag.images.survey import Survey, check_classes, framing_for, read_each
from distfrag.images.working import COPIES, Framing, warped_copies
from distfrag.settings import PAPER_PIXELS, Settings

log = logging.getLogger(__name__)

#: Detail copies are at most as large as the 2005 paper's faces, and this many bytes in all.
_DETAIL_PIXELS, _DETAIL_BYTES = PAPER_PIXELS, 2**26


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
    typical = statistics.median(entry.area for entry in entries)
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

    def read(entries: Sequence[Entry], framing: Framing) -> tuple[dict[int, _Decoded], list[str]]:
        decode = partial(_decode, framing, detail_shape(entries, framing))
        return read_each(
            decode, entries, skip_bad=settings.skip_bad, threads=threads, progress=progress
        )

    framing = framing_for(found.training, settings)
    decoded, skipped = read(found.entries, framing)
    entries = [found.entries[index] for index in decoded]
    contents: list[Hashable] = [
        hashlib.sha256(image.pixels.tobytes()).digest() for image in decoded.values()
    ]
    check_classes(entries)
    if entries[0].picture is None:
        split.check_labels(entries, contents)
    else:  # scikit-learn's estimators take conflicting labels as noise
        contents = list(zip(contents, (entry.label for entry in entries), strict=True))
    if settings.graded:  # it sees mirror images alike, so within a class they are repeats too
        first: dict[Hashable, Hashable] = {}
        contents = [
            first.setdefault((entry.label, image.either_way), content)
            for entry, image, content in zip(entries, decoded.values(), contents, strict=True)
        ]
    elif any(image.coloured for image in decoded.values()):
        log.info("The paper preset sees these images in grey. The default one uses their colour.")
    splits, origins = split.assign(entries, contents, settings.train_per_class, settings.split_seed)

    # Test images must decide neither the working images' height nor their channels.
    trained = [index for index, side in enumerate(splits) if side == TRAIN]
    if (settled := framing_for([entries[index] for index in trained], settings)) != framing:
        framing = settled
        decoded, _ = read(entries, framing)
    images = list(decoded.values())
    if COLOUR in framing.channels and not any(
        has_colour(images[index].pixels[-1]) for index in trained
    ):
        framing = replace(framing, channels=framing.channels[:-1])

    # A candidate is judged without its own source, so a class's only image is followed by copies.
    sizes = Counter(entries[index].label for index in trained)
    alone = [index for index in trained if sizes[entries[index].label] == 1]
    rows = np.sort(np.append(np.arange(len(entries)), np.repeat(alone, COPIES))).astype(np.int64)
    first_row = np.searchsorted(rows, np.arange(len(entries))).astype(np.int32)
    pixels = np.stack([images[row].pixels[: len(framing.channels)] for row in rows])
    for index in alone:
        entry = entries[index]
        for row, copy in enumerate(
            warped_copies(framing.cut(entry.picture or entry.file, entry.box).picture, framing),
            first_row[index] + 1,
        ):
            pixels[row] = framing.working(copy)
    return Images(
        pixels=pixels,
        detail=np.stack([images[row].detail for row in rows]),
        label=np.array([entry.label for entry in entries])[rows],
        split=np.array(splits)[rows],
        path=np.array([entry.path for entry in entries])[rows],
        group=np.array([entry.group for entry in entries])[rows],
        box=np.array([image.box for image in images], np.int32)[rows],
        origin=first_row[origins][rows],
        framing=replace(framing, boxed=found.boxed),
        skipped=found.skipped + skipped,
    )


class _Decoded(NamedTuple):
    pixels: NDArray[np.uint8]
    detail: NDArray[np.uint8]
    box: Box
    either_way: bytes  # a digest that the picture shares with its mirror image
    coloured: bool


def _decode(framing: Framing, detail: tuple[int, int], entry: Entry) -> _Decoded:
    picture, box = framing.cut(entry.picture or entry.file, entry.box)
    rgb = picture.convert("RGB")
    either_way = min(hashlib.sha256(way.tobytes()).digest() for way in (rgb, ImageOps.mirror(rgb)))
    coloured = rgb.getchannel("R") != rgb.getchannel("B")
    return _Decoded(
        framing.working(picture), resized(picture.convert("L"), *detail), box, either_way, coloured
    )
