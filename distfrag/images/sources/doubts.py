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
    for kind in ("group", "photo"):
        sides = [{getattr(e, kind) for e in entries if e.split == side} for side in (TRAIN, TEST)]
        if both := sorted(sides[0] & sides[1] - {""}):
            heading = f"The given split has these {kind}s on both sides"
            log.warning(listed(f"{heading}, which can flatter the accuracy:", both, 5))
    photos = {(entry.label, entry.photo) for entry in entries if not entry.split}
    boxes, shots = Counter(e.label for e in entries), Counter(label for label, _ in photos)
    if alone := sorted(label for label, count in shots.items() if count == 1 < boxes[label]):
        heading = (
            "A photo's boxes stay on one side of the split, so these classes of one photo get no "
            "test images. Add photos, or a split column:"
        )
        log.warning(listed(heading, alone, 5))
    spellings = defaultdict(list)
    for label in sorted({entry.label for entry in entries}):
        spellings[tuple(unicodedata.normalize("NFKC", label).casefold().split())].append(label)
    if alike := [" and ".join(map(repr, some)) for some in spellings.values() if some[1:]]:
        log.warning(
            listed("These labels differ only in case or spacing, yet are classes:", alike, 5)
        )
