"""Take labels and groups from file names, by a regular expression."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from distfrag.errors import InputError, listed
from distfrag.images.sources.entries import Entry, canonical

log = logging.getLogger(__name__)


def grouped(entries: Sequence[Entry], pattern: str) -> list[Entry]:
    """Group entries by what a pattern finds in their file names. The others keep their group."""
    keys = _found(entries, pattern, "--group-by", "")
    return [replace(e, group=key or e.group) for e, key in zip(entries, keys, strict=True)]


def labelled(entries: Sequence[Entry], pattern: str) -> list[Entry]:
    """Label entries by what a pattern finds in their file names, and leave out the others."""
    keys = _found(entries, pattern, "--label-by", " these, which are left out")
    return [replace(e, label=key) for e, key in zip(entries, keys, strict=True) if key]


def _found(entries: Sequence[Entry], pattern: str, option: str, fate: str) -> list[str]:
    """Give what a pattern's brackets, or else all of it, find in each file name."""
    search = re.compile(canonical(pattern)).search
    matches = (search(PurePosixPath(entry.path).name) for entry in entries)
    keys = ["/".join(found.groups("") or [found[0]]) if found else "" for found in matches]
    unmatched = [entry.path for entry, key in zip(entries, keys, strict=True) if not key]
    if entries and not any(keys):
        raise InputError(f"{option} '{pattern}' finds nothing in names such as {unmatched[0]}.")
    if unmatched:
        log.warning(listed(f"{option} '{pattern}' finds nothing in{fate}:", unmatched, 5))
    return keys
