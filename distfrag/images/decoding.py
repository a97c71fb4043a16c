"""Decode files into working images, a band at a time, and keep only small facts in memory."""

import hashlib
import math
import statistics
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from distfrag.errors import InputError
from distfrag.images.batches import attempt
from distfrag.images.channels import CHANNELS, COLOUR, Shrunk, channels, has_colour, resized, shrink
from distfrag.images.copies.likeness import distances, thumbnails
from distfrag.images.copies.search import SKETCH, sketches
from distfrag.images.sources.entries import Box, Entry
from distfrag.images.working import COPIES, Cut, Framing, warped_copies
from distfrag.settings import PAPER_PIXELS

#: Detail copies are at most as large as the 2005 paper's faces, and the training images' take at
#: most this many bytes in all.
_DETAIL_PIXELS, _DETAIL_BYTES = PAPER_PIXELS, 2**26
#: A task decodes about so many pixels, or as many images as give so many bytes.
_TASK_PIXELS, _TASK_BYTES = 2**23, 2**21
#: To read an image of so few pixels is mostly Python, with a dozen short waits for the GIL. Threads
#: that do so at once are slower than one, so they take turns, and compute channels meanwhile.
_TINY, _reading_tiny = 96 * 96, threading.Lock()


class Bands(Protocol):
    """An array of bytes outside memory, cut into bands along its first axis. Tasks can carry it."""

    def write(self, values: ArrayLike, band: int, /) -> None:
        """Store one band."""

    def take(self, rows: NDArray[np.integer] | slice) -> NDArray[Any]:
        """Read some rows."""


class Batch(NamedTuple):
    """The images of one band."""

    band: int
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Workspace:
    """Where images are worked on. Each map takes a title, a function and its tasks."""

    scratch: Callable[[tuple[int, ...], tuple[int, ...], Any], Bands]  # of shape, chunks and type
    map: Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
    map_files: Callable[[str, Callable[[Any], Any], Sequence[Batch]], Iterable[Any]]

    def allocate(self, shape: tuple[int, ...], rows: int) -> Bands:
        """Make an array of bytes, with so many rows in each band."""
        return self.scratch(shape, (rows, *shape[1:]), np.uint8)


class Facts(NamedTuple):
    """What decoding tells of an image."""

    box: Box
    size: float  # as the size channel would show it
    coloured: bool  # the picture, at all
    tinted: bool  # the colour channel, visibly
    digest: bytes  # of the working image
    grey_digest: bytes  # of that, without its colour channel
    either_way: bytes  # a digest that the picture shares with its mirror image


@dataclass(frozen=True)
class Decoded:
    """Images in the order of their entries. The row of one that cannot be read is blank."""

    framing: Framing
    detail_shape: tuple[int, int]
    colour_shape: tuple[int, int, int]
    pixels: Bands  # (image, channel, y, x)
    detail: Bands  # (image, y, x)
    colour: Bands  # (image, y, x, 3): small copies for pictures; black if there is no colour
    sketch: Bands  # (image, byte): for the search for near-copies


def detail_shape(training: Sequence[Entry], framing: Framing) -> tuple[int, int]:
    """Size the detail copies: no larger than a typical source, no smaller than a working image."""
    typical = statistics.median(entry.area for entry in training)
    # In powers of two, so that a few images more or fewer seldom change the size.
    pixels = min(typical, _DETAIL_PIXELS, _DETAIL_BYTES >> (len(training) - 1).bit_length())
    scale = max(1, math.sqrt(pixels / (framing.height * framing.width)))
    return round(framing.height * scale), round(framing.width * scale)


def colour_shape(entries: Sequence[Entry], framing: Framing) -> tuple[int, int, int]:
    """Size the colour copies: half a working image each way, or a pixel if all files are grey."""
    if not any(entry.coloured for entry in entries):
        return 1, 1, 3
    return math.ceil(framing.height / 2), math.ceil(framing.width / 2), 3


def decode_all(
    entries: Sequence[Entry], framing: Framing, detail: tuple[int, int], space: Workspace
) -> tuple[Decoded, list[Facts | InputError]]:
    """Decode images into a workspace.

    Parameters
    ----------
    entries
        The images, with their headers read.
    framing
        How each becomes a working image.
    detail
        The height and width of the larger grey copies.
    space
        Runs the tasks, and holds what they write.

    Returns
    -------
    decoded
        The arrays.
    outcomes
        For each entry, its facts or the reason why it cannot be read.
    """
    size = _band_size(entries, math.prod(framing.shape) + math.prod(detail))
    colour = colour_shape(entries, framing)
    shapes = framing.shape, detail, colour, (SKETCH,)
    arrays = (space.allocate((len(entries), *shape), size) for shape in shapes)
    decoded = Decoded(framing, detail, colour, *arrays)
    outcomes = space.map_files("decode", partial(_decode, decoded), _batches(entries, size))
    return decoded, list(chain.from_iterable(outcomes))


def warp_all(entries: Sequence[Entry], framing: Framing, space: Workspace) -> Bands:
    """Make the working images of `COPIES` warped copies of each entry, in consecutive rows."""
    size = _band_size(entries, COPIES * math.prod(framing.shape))
    warped = space.allocate((COPIES * len(entries), *framing.shape), COPIES * size)
    list(space.map_files("warp", partial(_warp, framing, warped), _batches(entries, size)))
    return warped


def load_kernels() -> None:
    """Call each kernel on a toy, which compiles it if this machine has never done so."""
    toy = channels([shrink(Image.new("L", (3, 3)), CHANNELS, 2, 2)], CHANNELS)
    distances(*2 * [thumbnails(toy[:, 0])])


def _band_size(entries: Sequence[Entry], image_bytes: int) -> int:
    pixels = sum(own[0].pixels for own in _by_photo(entries)) + 1
    return max(1, min(_TASK_BYTES // image_bytes, _TASK_PIXELS * len(entries) // pixels))


def _by_photo(entries: Sequence[Entry]) -> Iterable[list[Entry]]:
    """Gather the consecutive boxes of each photo, which are cut from one decoding."""
    return ([*own] for _, own in groupby(entries, lambda entry: entry.path))


def _batches(entries: Sequence[Entry], size: int) -> list[Batch]:
    return [Batch(at // size, entries[at : at + size]) for at in range(0, len(entries), size)]


class _Read(NamedTuple):
    small: Shrunk
    detail: NDArray[np.uint8] | None  # None if that is the grey channel
    box: Box
    rgb: NDArray[np.uint8] | None  # the colour copy, if the picture has colour
    either_way: bytes


def _decode(decoded: Decoded, batch: Batch) -> list[Facts | InputError]:
    framing, count = decoded.framing, len(batch.entries)
    with _reading_tiny if all(entry.pixels <= _TINY for entry in batch.entries) else nullcontext():
        outcomes: list[Any] = [*chain(*(_read(decoded, own) for own in _by_photo(batch.entries)))]
    good = {row: read for row, read in enumerate(outcomes) if isinstance(read, _Read)}
    pixels = np.zeros((count, *framing.shape), np.uint8)
    detail = np.zeros((count, *decoded.detail_shape), np.uint8)
    colour = np.zeros((count, *decoded.colour_shape), np.uint8)
    if good:
        pixels[list(good)] = framing.working([read.small for read in good.values()])
    greys = len(framing.channels) - (COLOUR in framing.channels)
    for row, read in good.items():
        detail[row] = pixels[row, 0] if read.detail is None else read.detail
        if coloured := read.rgb is not None:
            colour[row] = read.rgb
        digest = hashlib.sha256(pixels[row, :greys].data)
        grey_digest = digest.digest()
        digest.update(pixels[row, greys:].data)
        tinted = coloured and COLOUR in framing.channels and has_colour(pixels[row, greys])
        outcomes[row] = Facts(
            read.box,
            read.small.size,
            coloured,
            tinted,
            digest.digest(),
            grey_digest,
            read.either_way,
        )
    decoded.pixels.write(pixels, batch.band)
    decoded.detail.write(detail, batch.band)
    decoded.colour.write(colour, batch.band)
    decoded.sketch.write(sketches(detail), batch.band)
    return outcomes


def _read(decoded: Decoded, entries: Sequence[Entry]) -> Sequence[_Read | InputError]:
    """Read the boxes of one photo. If it is damaged, each has that outcome."""

    def read(first: Entry) -> list[_Read]:
        cuts = decoded.framing.cut_each(first.picture or first.file, [e.box for e in entries])
        return [_shrink(decoded, cut) for cut in cuts]

    outcome = attempt(read, entries[0])
    return [outcome] * len(entries) if isinstance(outcome, InputError) else outcome


def _shrink(decoded: Decoded, cut: Cut) -> _Read:
    picture, box = cut.picture, cut.box
    grey, content = picture, picture.tobytes()
    if picture.mode == "RGB":
        grey = picture.convert("L")
        if content == grey.convert("RGB").tobytes():
            picture, content = grey, grey.tobytes()
    ways = content, picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).tobytes()
    either_way = hashlib.sha256(min(ways)).digest()
    small = decoded.framing.shrink(cut._replace(picture=picture))
    same = decoded.detail_shape == small.grey.shape and not decoded.framing.blur
    detail = None if same else resized(grey, *decoded.detail_shape)
    rgb = small.rgb
    if rgb is None and picture is not grey:  # the working image leaves colour out
        rgb = resized(picture, *decoded.colour_shape[:2])
    return _Read(small, detail, box, rgb, either_way)


def _warp(framing: Framing, warped: Bands, batch: Batch) -> None:
    cuts = (framing.cut(entry.picture or entry.file, entry.box) for entry in batch.entries)
    copies = [framing.shrink(copy) for each in cuts for copy in warped_copies(each, framing)]
    warped.write(framing.working(copies), batch.band)
