"""What a source holds, learnt from its listing and the images' headers."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from distfrag.errors import InputError, about, listed
from distfrag.host.threads import in_order
from distfrag.images.batches import Map, attempt, batches, sort_out
from distfrag.images.files.arrays import pixels_of
from distfrag.images.files.decode import decode, header_of
from distfrag.images.files.depth import Samples
from distfrag.images.files.stored import BadImageError
from distfrag.images.sources import names, split
from distfrag.images.sources.doubts import point_out_doubts
from distfrag.images.sources.entries import TEST, TRAIN, Entry
from distfrag.images.sources.headers import Seen, file_digest, framed, read_headers
from distfrag.images.sources.listing import read_source
from distfrag.settings import Settings

log = logging.getLogger(__name__)

#: A class's number shares 32 bits with a score while thresholds are sought.
MOST_CLASSES = 2**16 - 1
_ONE_CLASS = """\
  If the classes are in a folder further down, or in a table, give that instead.
  If these are good parts, find defects with: distfrag inspect GOOD IMAGES...
  To find this subject in photos, add a class of images without it, and name that with \
--background."""
_ONE_BOXED_CLASS = """\
  To find this subject in photos, add training rows labelled 'none', and give --background none.
  One will do: a photo without the subject, or a box around a part of a photo that is free of it."""


@dataclass(frozen=True)
class Survey:
    """The images that a job will use."""

    entries: list[Entry]  # in order, each with the box to cut
    training: list[Entry]  # as far as can be told before identical images are known
    skipped: list[str]  # files that cannot be read, each with the reason
    boxed: bool  # whether the source gives training images boxes of their own

    @property
    def coloured(self) -> bool:
        """Whether any training image may have colour."""
        return any(entry.coloured for entry in self.training)

    def digest(self, threads: int = 1) -> str:
        """Hash the images' contents and all that is said of them, wherever their folder lies."""
        unhashed = [entry for entry in self.entries if not entry.digest]
        tasks = in_order(lambda some: [*map(_content, some)], batches(unhashed), threads)
        contents = chain.from_iterable(tasks)
        total = hashlib.sha256()
        for entry in self.entries:
            total.update(entry.digest or next(contents))
            said = entry.label, entry.path, entry.box, entry.split, entry.group
            total.update(repr(said).encode())
            if entry.boxed:
                total.update(b"boxed")
        return total.hexdigest()


def _content(entry: Entry) -> bytes:
    if entry.picture is None:
        return file_digest(entry.file)
    if isinstance(entry.picture, Samples):
        return entry.picture.digest()
    return hashlib.sha256(entry.picture.convert("RGBA").tobytes()).digest()


def survey(source: Path, settings: Settings, threads: int = 1, run: Map | None = None) -> Survey:
    """List a folder or manifest, take the subset that `settings` ask for, and check it.

    Parameters
    ----------
    source
        A folder of classes, or a CSV or COCO manifest.
    settings
        Say which images to take, and how they are cropped.
    threads
        For naming every damaged file, once one is found.
    run
        Maps a function over batches of file names, wherever those files can be read. Given this,
        each file is hashed as its header is read, and `Survey.digest` reads nothing.

    Returns
    -------
    Survey
        The images, each with its header's facts and its box.

    Raises
    ------
    InputError
        If files cannot be read, or their classes cannot be learnt.
    """
    listing = _without_excluded(read_source(source, settings.label_by), settings.exclude)
    listing = split.without_validation(listing)
    while True:  # the subset is drawn again if it held any of distfrag's own pictures
        entries = _subset(listing, settings)
        # A manifest may list any picture, but a folder may have been given distfrag's own.
        seen = read_headers(
            entries, settings, run or map, hashed=bool(run), own=not source.is_dir()
        )
        drawn = {e.path for e, each in zip(entries, seen, strict=True) if each == Seen(None)}
        if not drawn:
            break
        listing = [entry for entry in listing if entry.path not in drawn]

    if settings.group_by:
        entries = names.grouped(entries, settings.group_by)
    boxed = any(entry.box for entry in entries if entry.split != TEST)
    outcomes = framed(entries, seen, settings)
    try:
        found, skipped = sort_out(entries, outcomes, skip_bad=settings.skip_bad)
    except BadImageError:
        # The job stops anyway, so look past the headers too, and name every damaged file at once.
        decoded = partial(attempt, lambda entry: decode(entry.file, (), 0, channel=(1,))[1])
        sort_out(entries, in_order(decoded, entries, threads), skip_bad=False)
        raise
    headers = (each.header for each in seen if isinstance(each, Seen))
    if settings.channel and not any(header and header.planes > 1 for header in headers):
        raise InputError("--channel is for TIFFs of several channels or pages, and there are none.")
    entries = sorted(found.values())
    check_classes(entries)
    point_out_doubts(entries)
    splits, _ = split.assign(
        entries, range(len(entries)), settings.train_per_class, settings.split_seed
    )
    training = [entry for entry, side in zip(entries, splits, strict=True) if side == TRAIN]
    return Survey(entries, training, skipped, boxed)


def _without_excluded(entries: list[Entry], patterns: Sequence[str]) -> list[Entry]:
    for pattern in patterns:
        as_typed = (replace(entry, path=entry.typed) if entry.typed else entry for entry in entries)
        pairs = zip(entries, as_typed, strict=True)
        kept = [entry for entry, typed in pairs if not split.excluded(typed, pattern)]
        if len(kept) == len(entries):
            log.warning("The pattern %r excludes nothing.", pattern)
        entries = kept
    return entries


def _subset(entries: list[Entry], settings: Settings) -> list[Entry]:
    fewest, most, seed = settings.min_per_class, settings.max_per_class, settings.split_seed
    if fewest > 1 or most:
        entries = split.subset(entries, fewest, most, seed)
    if isinstance(settings.train_per_class, int):
        entries = split.thin(entries, settings.train_per_class, seed)
    return sorted(entries)


def survey_arrays(images: Sequence[Any], labels: Sequence[str], settings: Settings) -> Survey:
    """Take images in memory, all for training. Each one's position stands in for its path."""
    digits = len(str(len(images)))
    entries, seen = [], []
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        with about(f"Image {index}"):
            picture = pixels_of(image, settings.channel)
        entries.append(Entry(label, f"{index:0{digits}}", (), TRAIN, "", Path(), picture))
        seen.append(Seen(header_of(picture)))
    found, _ = sort_out(entries, framed(entries, seen, settings), skip_bad=False)
    entries = sorted(found.values())
    check_classes(entries)
    return Survey(entries, entries, [], boxed=False)


def check_classes(entries: Sequence[Entry]) -> None:
    """Refuse classes that cannot be learnt or told from anything."""
    trained = {entry.label for entry in entries if entry.split != TEST}
    if not trained:
        raise InputError(
            "It takes two classes to tell apart, and the source has none to train on "
            "(after any --exclude and --min-per-class)."
        )
    if len(trained) == 1:
        raise InputError(
            f"It takes two classes to tell apart, and the source has only {min(trained)!r} to "
            "train on (after any --exclude and --min-per-class).\n"
            + (_ONE_BOXED_CLASS if any(entry.boxed for entry in entries) else _ONE_CLASS)
        )
    untrained = Counter(entry.label for entry in entries if entry.label not in trained)
    if untrained:
        raise InputError(
            listed(
                "These labels have test images but no training image. Correct them if they are "
                "misspelt, or else leave their images out:",
                [f"{label!r} ({count} images)" for label, count in untrained.items()],
            )
        )
    if len(trained) > MOST_CLASSES:
        raise InputError(f"The source has {len(trained):,} classes; the limit is {MOST_CLASSES:,}.")
