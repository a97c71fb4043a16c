"""Decode a surveyed source into working images, and settle its split."""

import hashlib
import logging
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from distfrag.errors import InputError
from distfrag.images.batches import Map, attempt, batches, sort_out
from distfrag.images.channels import COLOUR, has_colour, resized
from distfrag.images.sources import split
from distfrag.images.sources.entries import TRAIN, Box, Entry
from distfrag.images.sources.survey import Survey, check_classes, framing_for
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
    split_group: NDArray[np.int32]  # the first image that must stay on its side of any split
    framing: Framing
    skipped: list[str]


def detail_shape(entries: Sequence[Entry], framing: Framing) -> tuple[int, int]:
    """Size the detail copies: no larger than a typical source, no smaller than a working image."""
    typical = statistics.median(entry.area for entry in entries)
    pixels = min(typical, _DETAIL_PIXELS, _DETAIL_BYTES / len(entries))
    scale = max(1, math.sqrt(pixels / (framing.height * framing.width)))
    return round(framing.height * scale), round(framing.width * scale)


def load(found: Survey, settings: Settings, run: Map = map) -> Images:
    """Decode the images, in batches that `run` maps over, and split them."""

    def read(entries: Sequence[Entry], framing: Framing) -> tuple[dict[int, _Decoded], list[str]]:
        decode = partial(_decode, framing, detail_shape(entries, framing))
        outcomes = chain.from_iterable(run(decode, list(batches(entries))))
        return sort_out(entries, outcomes, skip_bad=settings.skip_bad)

    framing = framing_for(found.training, settings)
    decoded, skipped = read(found.entries, framing)
    entries = [found.entries[index] for index in decoded]
    check_classes(entries)
    contents = _contents(entries, list(decoded.values()), settings)
    splits, origins = split.assign(entries, contents, settings.train_per_class, settings.split_seed)

    # Test images must decide neither the working images' height nor their channels.
    trained = [index for index, side in enumerate(splits) if side == TRAIN]
    if (settled := framing_for([entries[index] for index in trained], settings)) != framing:
        framing = settled
        decoded, _ = read(entries, framing)
    images = list(decoded.values())
    if not any(images[index].tinted for index in trained):
        framing = replace(framing, channels=tuple(c for c in framing.channels if c != COLOUR))
    if not settings.graded and any(image.coloured for image in images):
        log.info("The paper preset sees these images in grey. The default one uses their colour.")

    # A candidate is judged without its own source, so a class's only image is followed by copies.
    sizes = Counter(entries[index].label for index in trained)
    alone = [index for index in trained if sizes[entries[index].label] == 1]
    rows = np.sort(np.append(np.arange(len(entries)), np.repeat(alone, COPIES))).astype(np.int64)
    first_row = np.searchsorted(rows, np.arange(len(entries))).astype(np.int32)
    pixels = np.stack([images[row].pixels[: len(framing.channels)] for row in rows])
    copies = run(partial(_copies, framing), [entries[index] for index in alone])
    for index, warped in zip(alone, copies, strict=True):
        pixels[first_row[index] + 1 :][:COPIES] = warped
    return Images(
        pixels=pixels,
        detail=np.stack([images[row].detail for row in rows]),
        label=np.array([entry.label for entry in entries])[rows],
        split=np.array(splits)[rows],
        path=np.array([entry.path for entry in entries])[rows],
        group=np.array([entry.group for entry in entries])[rows],
        box=np.array([image.box for image in images], np.int32)[rows],
        origin=first_row[origins][rows],
        split_group=first_row[split.split_groups(entries, origins)][rows],
        framing=replace(framing, boxed=found.boxed),
        skipped=found.skipped + skipped,
    )


class _Decoded(NamedTuple):
    detail: NDArray[np.uint8]
    box: Box
    either_way: bytes  # a digest that the picture shares with its mirror image
    coloured: bool  # the picture, at all
    pixels: NDArray[np.uint8] = np.empty(0, np.uint8)
    digest: bytes = b""  # of `pixels`
    tinted: bool = False  # the colour channel, visibly


def _decode(
    framing: Framing, detail: tuple[int, int], entries: Sequence[Entry]
) -> list[_Decoded | InputError]:
    small = []

    def read(entry: Entry) -> _Decoded:
        picture, box = framing.cut(entry.picture or entry.file, entry.box)
        small.append(framing.shrink(picture))
        grey = picture.convert("L")
        coloured = picture.mode == "RGB" and picture != grey.convert("RGB")
        ways = (picture, ImageOps.mirror(picture)) if coloured else (grey, ImageOps.mirror(grey))
        either_way = min(hashlib.sha256(way.tobytes()).digest() for way in ways)
        return _Decoded(resized(grey, *detail), box, either_way, coloured)

    outcomes = [attempt(read, entry) for entry in entries]
    working: Iterator[NDArray[np.uint8]] = iter(framing.working(small) if small else ())
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, _Decoded):
            pixels = next(working)
            tinted = (
                COLOUR in framing.channels and entries[index].coloured and has_colour(pixels[-1])
            )
            digest = hashlib.sha256(pixels.tobytes()).digest()
            outcomes[index] = outcome._replace(pixels=pixels, digest=digest, tinted=tinted)
    return outcomes


def _contents(
    entries: Sequence[Entry], images: Sequence[_Decoded], settings: Settings
) -> Sequence[Hashable]:
    """Give values that are equal for identical images, and refuse one under two labels."""
    contents: list[Hashable] = [image.digest for image in images]
    if entries[0].picture is None:
        split.check_labels(entries, contents)
    else:  # scikit-learn's estimators take conflicting labels as noise
        contents = list(zip(contents, (entry.label for entry in entries), strict=True))
    if not settings.graded:
        return contents
    # The default recogniser sees mirror images alike, so within a class they are repeats too.
    first: dict[Hashable, Hashable] = {}
    return [
        first.setdefault((entry.label, image.either_way), content)
        for entry, image, content in zip(entries, images, contents, strict=True)
    ]


def _copies(framing: Framing, entry: Entry) -> NDArray[np.uint8]:
    picture, _ = framing.cut(entry.picture or entry.file, entry.box)
    return framing.working([framing.shrink(copy) for copy in warped_copies(picture, framing)])
