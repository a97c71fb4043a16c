"""Which of a source's images teach a finder, and which it must frame."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain

import numpy as np

from distfrag.errors import InputError, about, listed
from distfrag.images.batches import batches
from distfrag.images.boxes import Boxes
from distfrag.images.decoding import Batch, Workspace
from distfrag.images.files.stored import Channel
from distfrag.images.pyramid import Photo
from distfrag.images.sources.entries import TEST, TRAIN, Entry
from distfrag.settings import Settings

#: A finder learns from at most so many photos with boxes, without the subject, and without boxes.
_BOXED, _EMPTY, _UNBOXED = 100, 400, 48
#: Each of those kinds also has at most so many pixels, once reduced.
_PIXELS = 2**25


def needs_finder(entries: Sequence[Entry], settings: Settings) -> bool:
    """Say whether a run learns a finder. Refuse a background class that it cannot use."""
    labels = {entry.label for entry in entries if entry.split != TEST}
    if settings.background is None:
        boxes = (e.boxed and e.area < e.pixels and e.split != TEST for e in entries)
        return settings.frame and not settings.crop and any(boxes)
    if settings.background not in labels:
        heading = f"--background names {settings.background!r}, but the classes to train on are:"
        raise InputError(listed(heading, [*map(repr, sorted(labels))], 10))
    return True


@dataclass(frozen=True)
class Photos:
    """A source's images, once their split is settled."""

    entries: Sequence[Entry]
    settings: Settings
    space: Workspace

    @cached_property
    def subjects(self) -> list[Entry]:
        """The training images' boxes. If none has one, they are crops, and each is its own."""
        trained = [e for e in self._not_background if e.split == TRAIN]
        return [entry for entry in trained if entry.boxed] or trained

    @cached_property
    def unboxed(self) -> list[Entry]:
        """The images that the finder frames. As in prediction, any test image without a box is."""
        if isinstance(self.settings.crop, tuple):
            return []
        photos = set(self._not_background) if self.subjects[0].boxed else ()
        return [e for e in self.entries if not e.boxed and (e.split == TEST or e in photos)]

    @property
    def _not_background(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.label != self.settings.background]

    def read_examples(self, pixels: int) -> tuple[list[tuple[Photo, Boxes]], list[Photo]]:
        """Decode a sample of the training photos, reduced to about so many pixels.

        Returns
        -------
        known : list of (Photo, ndarray of shape (subject, 4))
            Photos with their boxes, and then those of the background class with none.
        unboxed : list of Photo
        """
        boxes = defaultdict(list)
        for entry in self.subjects:
            boxes[entry.photo].append(entry.box)
        empty = [e for e in self.entries if e.label == self.settings.background]
        kinds = (self.subjects, _BOXED), (empty, _EMPTY), (self.unboxed, _UNBOXED)
        boxed, empty, unboxed = (_sample(entries, most, pixels) for entries, most in kinds)
        tasks = [Batch(0, some) for some in batches(boxed + empty + unboxed)]
        read = partial(_read, pixels, self.settings.channel)
        photos = chain.from_iterable(self.space.map_files("read photos", read, tasks))
        known = [(next(photos), np.array(boxes[entry.photo], np.float64)) for entry in boxed]
        known += [(next(photos).part(np.array(entry.box)), np.empty((0, 4))) for entry in empty]
        return known, list(photos)


def read_photo(entry: Entry, pixels: int, channel: Channel) -> Photo:
    """Decode the whole of an entry's image, in grey."""
    with about(entry.path):
        return Photo.read(entry.picture or entry.file, pixels, channel)


def digest_of(known: Sequence[tuple[Photo, Boxes]], unboxed: Sequence[Photo]) -> str:
    """Hash the result of `Photos.read_examples`."""
    digest = hashlib.sha256()
    for photo, boxes in [*known, *((photo, np.empty(0)) for photo in unboxed)]:
        digest.update(photo.picture.tobytes() + repr((photo.box.tolist(), boxes.tolist())).encode())
    return digest.hexdigest()


def _sample(entries: Sequence[Entry], most: int, pixels: int) -> list[Entry]:
    """Draw some training photos, each by one of its entries."""
    photos = {entry.photo: entry for entry in entries if entry.split == TRAIN}
    drawn = sorted(photos.values(), key=lambda entry: entry.lot(0))[:most]
    totals = accumulate(min(entry.pixels, 2 * pixels) for entry in drawn)
    return drawn[: sum(total <= _PIXELS for total in totals)]


def _read(pixels: int, channel: Channel, batch: Batch) -> list[Photo]:
    return [read_photo(entry, pixels, channel) for entry in batch.entries]
