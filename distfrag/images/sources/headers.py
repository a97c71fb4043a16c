"""Read the headers of a source's files in batches, and fit the crop to them."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import IO, NamedTuple

from distfrag.errors import InputError, listed
from distfrag.images.batches import Map, attempt
from distfrag.images.files.crop import box_in
from distfrag.images.files.decode import Header, header, plain_png_header
from distfrag.images.files.formats import open_file
from distfrag.images.files.signed import has_signature
from distfrag.images.files.stored import Channel, explained
from distfrag.images.sources.entries import TEST, Box, Entry
from distfrag.images.working import fixed_crop
from distfrag.settings import Settings

log = logging.getLogger(__name__)

#: Files are read in about so many tasks, unless those would be smaller or larger than this.
_TASKS, _FEWEST_FILES, _MOST_FILES = 256, 16, 512
#: The bytes that are read of a file first, and then at a time.
_START, _CHUNK = 2**12, 2**16
#: A batch of files, each with the box that will be cut from it.
type Files = Sequence[tuple[str, Box]]


class Seen(NamedTuple):
    """What is learnt of a file without decoding it."""

    header: Header | None  # None for a picture that distfrag drew, if those are passed over
    digest: bytes = b""  # of its content, if that is asked for


def read_headers(
    entries: Sequence[Entry], settings: Settings, run: Map, *, hashed: bool, own: bool
) -> list[Seen | InputError]:
    """Read each entry's header, or give the reason why it has none.

    Parameters
    ----------
    entries
        Files, as their source lists them.
    settings
        Give the crop and the channel.
    run
        Maps over batches, which hold only names and boxes.
    hashed
        Whether to hash each file's content too.
    own
        Whether pictures that distfrag drew count as images.

    Returns
    -------
    list of Seen or InputError
        One for each entry.
    """
    crop = settings.crop if isinstance(settings.crop, tuple) else ()
    files = [(str(entry.file), entry.box or crop) for entry in entries]
    size = min(max(_FEWEST_FILES, len(files) // _TASKS), _MOST_FILES)
    batches = list(batched(files, size, strict=False))
    return list(chain.from_iterable(run(partial(_read, settings.channel, hashed, own), batches)))


def file_digest(file: Path) -> bytes:
    """Hash a file's content."""
    with open_file(file, buffering=0) as stream:
        return _digest(b"", stream)


def _digest(start: bytes, rest: IO[bytes]) -> bytes:
    digest = hashlib.sha256(start)
    while chunk := rest.read(_CHUNK):
        digest.update(chunk)
    return digest.digest()


def _read(channel: Channel, hashed: bool, own: bool, files: Files) -> list[Seen | InputError]:
    def seen(named: tuple[str, Box]) -> Seen:
        file, box = named
        with explained(), open_file(file, buffering=0) as stream:
            start = stream.read(_START)
            if not own and has_signature(start):
                return Seen(None)
            found = plain_png_header(start) if file.endswith(".png") else None
            found = found or header(file, box, channel=channel)
            return Seen(found, _digest(start, stream) if hashed else b"")

    return [attempt(seen, named) for named in files]


def framed(
    entries: Sequence[Entry], outcomes: Sequence[Seen | InputError], settings: Settings
) -> list[Entry | InputError]:
    """Give each entry what its header tells, and the box to cut.

    Parameters
    ----------
    entries
        Images, as their source lists them.
    outcomes
        From `read_headers`.
    settings
        Give the crop, which applies to entries without a box.

    Returns
    -------
    list of Entry or InputError
        Each entry, completed, or the reason why it cannot be used.
    """
    read = [
        (entry, seen.header.size)
        for entry, seen in zip(entries, outcomes, strict=True)
        if isinstance(seen, Seen) and seen.header
    ]
    crop_size = settings.crop_size or _crop_size(read, settings.crop)
    crop = fixed_crop(settings.crop, crop_size)

    def complete(entry: Entry, seen: Seen | InputError) -> Entry | InputError:
        if isinstance(seen, InputError):
            return seen
        assert seen.header
        size, coloured, deep, _, held = seen.header
        actual = f"{size[0]} x {size[1]}"
        if entry.drawn_on and entry.drawn_on != actual:
            return InputError(
                f"its box was drawn on {entry.drawn_on} pixels, but upright it has {actual}. "
                "Give the photos that were labelled, or correct the boxes and the size"
            )
        try:
            box = box_in(size, entry.box or crop)
        except InputError as error:
            return error
        return replace(
            entry,
            box=box,
            pixels=size[0] * size[1],
            coloured=coloured,
            held=held,
            deep=deep,
            crop_size=crop_size,
            digest=seen.digest,
            boxed=bool(entry.box),
        )

    done = list(map(complete, entries, outcomes, strict=True))
    if outside := [
        given.path
        for given, kept in zip(entries, done, strict=True)
        if given.box and isinstance(kept, Entry) and 2 * kept.area < given.area
    ]:
        heading = "Most of a box lies outside these photos. Was it drawn on another size of them?"
        log.warning(listed(heading, outside, 5))
    return done


def _crop_size(
    images: Sequence[tuple[Entry, tuple[int, int]]], crop: Box | str | None
) -> tuple[int, int] | None:
    """Take a crop to be for the commonest size that holds it, or the smallest of several such."""
    if not isinstance(crop, tuple):
        return None
    training = [(entry, size) for entry, size in images if entry.split != TEST]
    sizes = Counter([size for entry, size in training if not entry.box] or [s for _, s in training])
    fitting = [size for size in sizes if size[0] >= crop[2] and size[1] >= crop[3]]
    chosen = min(fitting, key=lambda size: (-sizes[size], size), default=None)
    if chosen and len(sizes) > 1:
        log.warning(
            "The images have %d sizes. The crop is taken to be for %d x %d pixels, and is scaled "
            "for the others. If it is for another size, give that as --crop-size.",
            len(sizes),
            *chosen,
        )
    return chosen
