"""Warn of labels and splits that are allowed, but are more often a slip."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from distfrag.errors import listed
from distfrag.images.sources.entries import TEST, TRAIN, Entry

log = logging.getLogger(__name__)


def point_out_doubts(entries: Sequence[Entry]) -> None:
    """Name what straddles a given split, classes that cannot be split, and labels alike."""
    _warn_of_both_sides(entries)
    _warn_of_single_photos(entries)
    _warn_of_spellings(entries)


def _warn_of_both_sides(entries: Sequence[Entry]) -> None:
    for kind in ("group", "photo"):
        trained, tested = (
            {getattr(entry, kind) for entry in entries if entry.split == side}
            for side in (TRAIN, TEST)
        )
        if both := sorted((trained & tested) - {""}):
            heading = f"The given split has these {kind}s on both sides"
            log.warning(listed(f"{heading}, which can flatter the accuracy:", both, 5))


def _warn_of_single_photos(entries: Sequence[Entry]) -> None:
    unsplit = {(entry.label, entry.photo) for entry in entries if not entry.split}
    photos = Counter(label for label, _ in unsplit)
    boxes = Counter(entry.label for entry in entries)
    if alone := sorted(label for label in photos if photos[label] == 1 and boxes[label] > 1):
        heading = (
            "A photo's boxes stay on one side of the split, so these classes of one photo get no "
            "test images. Add photos, or a split column:"
        )
        log.warning(listed(heading, alone, 5))


def _warn_of_spellings(entries: Sequence[Entry]) -> None:
    spellings = defaultdict(list)
    for label in sorted({entry.label for entry in entries}):
        spellings[tuple(unicodedata.normalize("NFKC", label).casefold().split())].append(label)
    if alike := [" and ".join(map(repr, some)) for some in spellings.values() if len(some) > 1]:
        heading = "These labels differ only in case or spacing, yet are classes:"
        log.warning(listed(heading, alike, 5))
