"""Find the images that a table names without their folder or their extension."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from distfrag.images.files.formats import is_image
from distfrag.images.sources.entries import canonical, split_named
from distfrag.images.sources.walk import children

#: A table in such a folder describes the folders beside it.
TABLE_FOLDERS = ("annotations", "annotation", "labels", "metadata")
#: So many folders may be missing from the start of a name.
_DEPTH = 3
_IMAGE_FOLDER = re.compile(r"image|img|photo|picture", re.I)


def look_up(table: Path, names: Collection[str], split: str) -> dict[str, list[str]]:
    """Find the files whose paths end in some names, with or without their extension.

    Parameters
    ----------
    table
        Files are sought below its folder, and beside that if it is one of `TABLE_FOLDERS`.
    names
        Paths or ids, as the table has them.
    split
        The one that the table gives them, if any.

    Returns
    -------
    dict
        For each name that is found, the paths that it may stand for, from the table's folder.
        Where there is a choice, folders that are named for the table's split, or for images, win.
    """
    root = table.parent
    start = root / ".." if root.absolute().name.casefold() in TABLE_FOLDERS else root
    depth = _DEPTH + max(name.count("/") for name in names)
    found = defaultdict(list)
    for file in _files(start, depth):
        parts = file.parts[len(root.parts) :]
        for end in (canonical("/".join(parts[first:])) for first in range(len(parts))):
            for name in {end, os.path.splitext(end)[0]}:  # noqa: PTH122
                if name in names and (name == end or is_image(file)):
                    found[name].append("/".join(parts))
    sides = _splits_in(table.stem) or {split}
    narrowed = _in_folders(found, lambda folder: sides & _splits_in(folder))
    return _in_folders(narrowed, _IMAGE_FOLDER.search)


def _files(folder: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError):  # the table may lie beside folders that are closed to the user
        for child in children(folder):
            if not child.is_dir():
                yield child
            elif depth:
                yield from _files(child, depth - 1)


def _in_folders(
    found: dict[str, list[str]], suits: Callable[[str], object]
) -> dict[str, list[str]]:
    """If some name has several paths, keep only those whose folders suit, unless none does."""
    if not any(len(paths) > 1 for paths in found.values()):
        return dict(found)
    kept = {
        name: suited
        for name, paths in found.items()
        if (suited := [path for path in paths if suits(path.rpartition("/")[0])])
    }
    return kept or dict(found)


def _splits_in(name: str) -> set[str]:
    return {split for word in re.findall(r"[A-Za-z]+", name) if (split := split_named(word))}
