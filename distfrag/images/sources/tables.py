"""Take the labels of a folder's images from the tables that lie among them."""

import logging
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.files.formats import is_image
from distfrag.images.sources.coco import is_coco
from distfrag.images.sources.entries import Entry, canonical
from distfrag.images.sources.lookup import TABLE_FOLDERS
from distfrag.images.sources.manifest import locate_file, read_manifest, usable_rows
from distfrag.images.sources.walk import Others, children, images_in, warn_of

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv")
#: The names of a table that labels all below it, even both sides of a split.
_SHARED = ("metadata", "labels")
_SHARED_FILES = [stem + suffix for stem in _SHARED for suffix in _TABLES]


def relabelled(root: Path, entries: list[Entry], sides: Iterable[Path]) -> list[Entry]:
    """Label images by their tables, if those divide them otherwise than their folders do.

    Parameters
    ----------
    root
        The source. Tables are sought at any depth.
    entries
        Its images, labelled by their folders.
    sides
        Its `train/` and `test/`, if it has them.

    Returns
    -------
    list of Entry
        As they were, or with the tables' labels, groups and boxes.

    Raises
    ------
    InputError
        If the tables contradict the folders, but do not label every image.
    """
    tables = {table for side in sides if (table := table_of(side))}
    inner = map(Path, {entry.path.rpartition("/")[0] for entry in entries})
    for folder in {root / up for path in inner for up in (path, *path.parents)}:
        tables |= {folder / name for name in _SHARED_FILES if (folder / name).is_file()}
    pairs = {(entry.label, row.label) for entry, row in _rows(tables, entries, usable_rows)}
    if all(len(set(labels)) == len(pairs) for labels in zip(*pairs, strict=True)):
        return entries  # folders and labels correspond one to one

    tables = set(filter(usable_rows, tables))
    found = [
        replace(row, path=entry.path, file=entry.file, split=entry.split or row.split)
        for entry, row in _rows(tables, entries, read_manifest)
    ]
    cause = f"The labels in {min(tables)} do not follow the folders"
    if missing := sorted({entry.path for entry in entries} - {entry.path for entry in found}):
        advice = "Add them or, if the folders are the classes, move the table away:"
        raise InputError(listed(f"{cause}, and these images have no row. {advice}", missing, 5))
    log.warning("%s. They are used; to learn the folders, move the table away.", cause)
    return list(dict.fromkeys(found))


def _rows(
    tables: set[Path], entries: list[Entry], read: Callable[[Path], list[Entry]]
) -> Iterator[tuple[Entry, Entry]]:
    """Pair images with the rows that name them."""
    by_file = {entry.file: entry for entry in entries} if tables else {}
    rows = (row for table in sorted(tables) for row in read(table))
    return ((by_file[row.file], row) for row in rows if row.file in by_file)


def tables_in(folder: Path) -> list[Path]:
    """List the CSV and COCO files in a folder, and in its folders for annotations."""
    found = children(folder)
    for inner in list(found):
        if inner.name.casefold() in TABLE_FOLDERS and inner.is_dir():
            found += children(inner)
    return [file for file in found if file.suffix.lower() in _TABLES or is_coco(file)]


def table_of(side: Path) -> Path | None:
    """Find the table that labels the images of `train/` or `test/`: in it, or else beside it."""
    inside, beside = tables_in(side), tables_in(side.parent)
    return _only(
        [file for file in inside if file.stem == "metadata"],
        inside,
        [file for file in beside if side.name.casefold() in file.stem.casefold()],
        [file for file in beside if file.stem in _SHARED],
    )


def own_table(root: Path, *, has_classes: bool) -> Path | None:
    """Find the table that labels a folder's images, unless its class folders are to do that."""
    shared = [root / name for name in _SHARED_FILES]
    if has_classes:  # then it must name images that are in none of them
        loose = {file for file in children(root) if is_image(file)}
        tables = [t for t in shared if loose and any(row.file in loose for row in usable_rows(t))]
    else:
        tables = tables_in(root)
    table = _only([file for file in tables if file in shared], tables)
    if tables and not table:
        names = [file.relative_to(root).as_posix() for file in tables]
        raise InputError(listed(f"{root} has several tables. Give one as the source:", names, 5))
    return table


def _only(*choices: Sequence[Path]) -> Path | None:
    """Give the file of the first choice that has exactly one."""
    return next((files[0] for files in choices if len(files) == 1), None)


def read_table(table: Path, root: Path, folder: Path, split: str) -> list[Entry]:
    """List the images that a table names, and warn of those that it does not.

    Parameters
    ----------
    table
        A manifest somewhere under `root`.
    root
        The source.
    folder
        The source again, or the side of its split that the table labels.
    split
        That side's. If it is empty, the table's own column counts.

    Returns
    -------
    list of Entry
        With paths relative to `root`.
    """
    start = canonical(table.parent.relative_to(root).as_posix())
    shared = folder != root and table.stem in _SHARED and not table.is_relative_to(folder)
    entries = []
    for row in read_manifest(table):
        path = posixpath.normpath(posixpath.join(start, row.path))
        file = locate_file(root, path)
        if not shared or file.is_relative_to(folder):
            entries.append(replace(row, path=path, file=file, split=split or row.split))
    if entries:
        unlisted = sorted(set(images_in(folder, Others())) - {entry.file for entry in entries})
        warn_of(f"These images have no row in {table.name}, so they are left out:", unlisted, root)
    return entries
