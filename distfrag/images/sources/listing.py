"""List a source's images under names that tell nothing of the folders above it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from distfrag.errors import InputError
from distfrag.images.files.formats import is_image
from distfrag.images.sources.entries import Entry, canonical
from distfrag.images.sources.folders import read_folder
from distfrag.images.sources.manifest import read_manifest
from distfrag.images.sources.unread import refuse_unread_kinds


def read_source(source: Path, label_by: str | None = None) -> list[Entry]:
    """List the images of a folder or a manifest.

    Parameters
    ----------
    source
        A folder of classes, or a CSV or COCO manifest.
    label_by
        A regular expression that finds the labels in the names of a folder's files.

    Returns
    -------
    list of Entry
        Their paths go into models and reports, which people share, so none is absolute or leads
        upwards. An image outside the source's folder is named by the end of its path.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir():
        return _named_below(source, read_folder(source, label_by))
    refuse_unread_kinds([source])
    if is_image(source):
        raise InputError(f"{source} is one image. Give a folder of classes, or a manifest.")
    if label_by:
        raise InputError(f"--label-by is for a folder of images. {source} has labels of its own.")
    return _named_below(source.parent, read_manifest(source))


def _named_below(root: Path, entries: list[Entry]) -> list[Entry]:
    """Rename the entries whose paths are absolute or lead upwards."""
    full = {
        entry.path: Path(os.path.normpath(entry.file.absolute()))
        for entry in entries
        if _may_lead_out(entry.path)
    }
    if not full:
        return entries
    root = Path(os.path.normpath(root.absolute()))
    names = {f: f.relative_to(root).as_posix() for f in full.values() if f.is_relative_to(root)}
    taken = {*names.values(), *(entry.path for entry in entries if entry.path not in full)}
    names |= _ends(sorted(set(full.values()) - names.keys()), taken)
    return [
        replace(entry, path=canonical(names[full[entry.path]]), typed=entry.path)
        if entry.path in full
        else entry
        for entry in entries
    ]


def _may_lead_out(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/" or (".." in path and ".." in path.split("/"))


def _ends(files: Sequence[Path], taken: set[str]) -> dict[Path, str]:
    """Name files by their own name and their folder's, or by as many more as tell them apart."""
    names: dict[Path, str] = {}
    # A folder that holds them all may be anything, such as a home folder.
    length = 1 if len({file.parent for file in files}) == 1 else 2
    while files:
        ends = {file: "/".join(file.parts[1:][-length:]) for file in files}
        uses = Counter([*ends.values(), *taken, *names.values()])
        names |= {f: end for f, end in ends.items() if uses[end] == 1 or length >= len(f.parts)}
        files = [file for file in files if file not in names]
        length += 1
    return names
