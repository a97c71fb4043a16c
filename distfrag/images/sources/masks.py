"""Find the segmentation masks that data sets keep among their photographs."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from distfrag.errors import InputError, listed
from distfrag.images.files.decode import decode
from distfrag.images.sources.entries import Entry

log = logging.getLogger(__name__)

_WORD = re.compile(
    r"(?<![a-z])(mask|seg|segmentation|gt|ground.?truth|label|annotation|trimap|matte)s?(?![a-z])"
)
#: Another file's stem ends a name, or starts at one of its first so many words and numbers.
_TOKEN, _LEADING = re.compile(r"[^\W\d_]+|\d+"), 4
_DIGITS = re.compile(r"\d+")
#: Pairs that are decoded to judge all the files that are named in one way.
_SAMPLE = 5
#: Files that no word marks as masks are looked at only if they are this share of the source.
_LEAST_SHARE = 0.05
#: A mask has at most so many grey levels in this share of its foreground.
_LEVELS, _PLAIN = 8, 0.9
#: If compression or soft edges have blurred it, this share of its foreground is near the far end
#: of its range: within that share of the range.
_TWO_TONE, _NEAR = 0.6, 1 / 8


class _Candidate(NamedTuple):
    """A file that may be a mask, and a photograph to hold it against."""

    mask: Entry
    photo: Entry
    certain: bool  # whether it has both a mask's name and that photograph's


class _Name(NamedTuple):
    folder: str  # below the class's
    stem: str
    extension: str


def without_masks(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out the masks among a folder's images, and name them.

    A mask is called one, or its name contains another image's. That alone would also take
    photographs, so a sample of those that are named alike must have only flat areas too.

    Parameters
    ----------
    entries
        Images whose paths are relative to the source.

    Returns
    -------
    list of Entry
        The others, in the order given.
    """
    alike = defaultdict(list)
    for naming, candidate in _candidates(entries):
        alike[naming].append(candidate)
    masks: set[str] = set()
    for naming, candidates in alike.items():
        if _WORD.fullmatch(naming) or len(candidates) >= _LEAST_SHARE * len(entries):
            sample = candidates[:: math.ceil(len(candidates) / _SAMPLE)]
            if 2 * sum(map(_is_mask, sample)) > len(sample):
                masks.update(candidate.mask.path for candidate in candidates)
    if masks:
        heading = "These are masks, so they are left out. A manifest can list them as images:"
        log.warning(listed(heading, sorted(masks), 5))
    return [entry for entry in entries if entry.path not in masks]


def _candidates(entries: Sequence[Entry]) -> Iterator[tuple[str, _Candidate]]:
    """Yield what may be masks, each with the way in which it is named."""
    names = list(map(_name, entries))
    words = [_WORD.search(f"{name.folder}/{name.stem}") for name in names]
    by_stem: dict[tuple[str, str], dict[str, list[Entry]]] = defaultdict(dict)
    by_class = {}  # any one photograph of each
    for entry, name, word in zip(entries, names, words, strict=True):
        if not word:
            by_stem[entry.split, entry.label].setdefault(name.stem, []).append(entry)
            by_class[entry.label] = entry
    lengths = {key: sorted({*map(len, stems)}, reverse=True) for key, stems in by_stem.items()}
    every_length = sorted(set().union(*lengths.values()), reverse=True)
    mask_classes = {label for label in {e.label for e in entries} if _WORD.fullmatch(label.lower())}
    anywhere = {}  # photographs by stem, for the masks that have a top folder to themselves
    if mask_classes:
        pairs = zip(entries, names, strict=True)
        anywhere = {name.stem: entry for entry, name in pairs if entry.label not in mask_classes}

    for entry, name, word in zip(entries, names, words, strict=True):
        stem, key = name.stem, (entry.split, entry.label)
        if word:
            own = _WORD.sub("", stem).strip("-_. ")
        elif entry.label in mask_classes:
            own = stem if stem in anywhere else _stem_within(stem, anywhere, every_length)
        else:
            own = _stem_within(stem, by_stem[key], lengths[key])
        twins = by_stem[key].get(own) or by_stem[key].get(stem, [])
        twin = next((other for other in twins if other is not entry), None)
        if entry.label in mask_classes and (photo := anywhere.get(own)):
            yield entry.label.lower(), _Candidate(entry, photo, certain=False)
        elif word and (photo := twin or by_class.get(entry.label)):
            yield word[0], _Candidate(entry, photo, certain=twin is not None)
        elif twin:
            affixes = _DIGITS.sub("", stem.replace(own, "*", 1))
            yield (
                f"{name.folder}/{affixes}.{name.extension}",
                _Candidate(entry, twin, certain=False),
            )


def _stem_within(stem: str, others: Container[str], lengths: Sequence[int]) -> str:
    """Find the longest of other stems in a stem, or else give that. No number is cut in two.

    >>> [_stem_within(stem, {"1", "face1"}, [5, 1]) for stem in ("bin_face1m", "11")]
    ['face1', '11']
    """
    shorter = [length for length in lengths if 0 < length < len(stem)]
    if not shorter:
        return stem
    starts = [0, *(token.start() for token in islice(_TOKEN.finditer(stem), _LEADING))]
    for length in shorter:
        for start in (*starts, len(stem) - length):
            end = start + length
            if end <= len(stem) and stem[start:end] in others:
                cuts = (stem[at - 1 : at + 1] for at in (start, end) if 0 < at < len(stem))
                if not any(map(str.isdigit, cuts)):
                    return stem[start:end]
    return stem


def _name(entry: Entry) -> _Name:
    below = entry.path.partition("/")[2] if entry.split else entry.path
    *folders, name = below.removeprefix(f"{entry.label}/").lower().split("/")
    stem, dot, extension = name.rpartition(".")
    return _Name("/".join(folders), stem if dot else name, extension)


def _is_mask(candidate: _Candidate) -> bool:
    with suppress(InputError):
        return _is_flat(candidate.mask) and (candidate.certain or not _is_flat(candidate.photo))
    return False


def _is_flat(entry: Entry) -> bool:
    picture, _ = decode(entry.file, (), 0, channel=(1,))
    grey = picture.convert("L")
    counts = np.array(grey.histogram())
    levels = np.flatnonzero(counts)
    background = counts.argmax()
    counts[background] = 0
    if np.sort(counts)[-_LEVELS:].sum() >= _PLAIN * counts.sum():
        return True
    distance = np.abs(np.arange(len(counts)) - background) / np.ptp(levels)
    return bool(counts[distance > 1 - _NEAR].sum() >= _TWO_TONE * counts[distance > _NEAR].sum())
