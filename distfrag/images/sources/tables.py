"""Take the labels of a folder's images from the tables that lie among them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from distfrag.errors import InputError, listed
from distfrag.images.sources.entries import Entry, canonical
from distfrag.images.sources.manifest import read_manifest, usable_rows
from distfrag.images.sources.walk import Others, children, images_in, warn_of

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv")
#: The names of a table that labels all below it, even both sides of a split.
_SHARED = ("metadata", "labels")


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

    Raises
    ------
    InputError
        If the tables contradict the folders, but do not label every image.
    """
    scopes = {table: side for side in sides if (table := table_of(side))}
    inner = map(Path, {entry.path.rpartition("/")[0] for entry in entries})
    names = [stem + suffix for stem in _SHARED for suffix in _TABLES]
    for folder in sorted({root / up for path in inner for up in (path, *path.parents)}):
        scopes |= {folder / name: folder for name in names if (folder / name).is_file()}
    pairs = {(entry.label, row.label) for entry, row in _rows(root, scopes, entries, usable_rows)}
    if all(len(set(labels)) == len(pairs) for labels in zip(*pairs, strict=True)):
        return entries

    scopes = {table: scope for table, scope in scopes.items() if usable_rows(table)}
    found = [
        replace(row, path=entry.path, file=entry.file, split=entry.split or row.split)
        for entry, row in _rows(root, scopes, entries, read_manifest)
    ]
    cause = f"The labels in {next(iter(scopes))} do not follow the folders"
    if missing := sorted({entry.path for entry in entries} - {entry.path for entry in found}):
        advice = "Add them or, if the folders are the classes, move the table away:"
        raise InputError(listed(f"{cause}, and these images have no row. {advice}", missing, 5))
    log.warning("%s. They are used; to learn the folders, move the table away.", cause)
    return list(dict.fromkeys(found))


def _rows(
    root: Path, scopes: dict[Path, Path], entries: list[Entry], read: Callable[[Path], list[Entry]]
) -> Iterator[tuple[Entry, Entry]]:
    """Pair images with the rows that give their paths, or an end that only one of those has."""
    by_file = {entry.file: entry for entry in entries} if scopes else {}
    by_end = defaultdict(list)
    for entry in by_file.values():
        names = entry.path.split("/")
        for start in range(len(names)):
            by_end["/".join(names[start:])].append(entry)
    for table, scope in scopes.items():
        prefix = "".join(f"{canonical(name)}/" for name in scope.relative_to(root).parts)
        for row in read(table):
            if exact := by_file.get(row.file):
                yield exact, row
                continue
            alike = (e for e in by_end[str(PurePosixPath(row.path))] if e.path.startswith(prefix))
            if (only := next(alike, None)) and not next(alike, None):
                yield only, row


def table_of(folder: Path) -> Path | None:
    """Find the table that labels the images of `train/` or `test/`: in it, or else beside it."""
    inside, beside = (
        [file for file in children(parent) if file.suffix.lower() in _TABLES]
        for parent in (folder, folder.parent)
    )
    choices = (
        [file for file in inside if file.stem == "metadata"],
        inside,
        [file for file in beside if folder.name.casefold() in file.stem.casefold()],
        [file for file in beside if file.stem in _SHARED],
    )
    return next((files[0] for files in choices if len(files) == 1), None)


def read_table(folder: Path, splits: dict[Path, str]) -> list[Entry]:
    """List the images of `train/` or `test/` that its table names."""
    root, split = folder.parent, splits[folder]
    advice = "Label them in a table with the columns file_name and label, or move the folder away."
    if (table := table_of(folder)) is None:
        raise InputError(f"The images in {folder} have no labels. {advice}")
    entries, shared = [], table.parent == root and table.stem in _SHARED
    for row in read_manifest(table):
        if shared and not row.file.is_relative_to(folder):
            continue
        inside = row.file.is_relative_to(root)
        path = canonical(row.file.relative_to(root).as_posix()) if inside else row.path
        entries.append(replace(row, path=path, split=split))
    if not entries:
        raise InputError(f"{table} labels none of the images in {folder}. {advice}")
    unlisted = sorted(set(images_in(folder, Others())) - {entry.file for entry in entries})
    warn_of(f"These images have no row in {table.name}, so they are left out:", unlisted, root)
    return entries
