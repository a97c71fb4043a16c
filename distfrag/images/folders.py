"""List the images in a folder with a sub-folder per class, or `train/` and `test/` of those."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.entries import TRAIN, Entry, canonical, split_named
from distfrag.images.files import OTHER_PICTURES, is_image

log = logging.getLogger(__name__)

#: What archives, file servers and Windows add to folders, besides hidden files.
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
#: Names that together mark a folder as the output of `run`, `export` or `diff`.
_OUTPUTS = ({"run.zarr"}, {"fragments.csv", "distinctive"}, {"differences.json", "maps"})


def read_folder(root: Path) -> list[Entry]:
    """List a folder's images. Sub-folders of a class belong to that class."""
    folders = _folders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    # Classes may be called "train" and "test" too; theirs hold images rather than folders.
    if not any(split == TRAIN and _folders(folder) for folder, split in splits.items()):
        splits = {root: ""}
    elif others := [folder.name for folder in folders if folder not in splits]:
        log.warning(listed(f"Only the train and test folders of {root} are read, not:", others))

    start, above = len(root.parts), frozenset([root.resolve()])
    entries: list[Entry] = []
    classless, empty, unread = [], [], []
    for parent, split in splits.items():
        for child in _children(parent):
            count, label = len(entries), canonical(child.name)
            for file in _files(child, above):
                name = canonical("/".join(file.parts[start:]))
                if not is_image(file):
                    if OTHER_PICTURES.fullmatch(file.suffix) or not file.exists():
                        unread.append(name)
                elif file is child:
                    classless.append(name)
                else:
                    entries.append(Entry(label, name, (), split, "", file))
            if len(entries) == count and child.is_dir() and not _holds_output(child):
                empty.append("/".join(child.parts[start:]))
    for heading, names in (
        ("These are broken links, or pictures of a kind that is not read:", unread),
        ("These images are in no class's folder, so they are left out:", classless * bool(entries)),
        ("These folders hold no images:", empty * bool(entries)),
    ):
        if names:
            log.warning(listed(heading, names))
    if not entries:
        raise InputError(
            f"{root} has no sub-folders of images. Give each class a sub-folder of its own."
        )
    return entries


def images_under(folder: Path) -> Iterator[Path]:
    """Yield the images in a folder, at any depth."""
    for file in _files(folder, frozenset()):
        if is_image(file):
            yield file
        elif OTHER_PICTURES.fullmatch(file.suffix):
            log.warning("%s is passed over: %s files are not read.", file, file.suffix)


def _files(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the files at or under `path`, following links but not round in circles."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in ancestors:
        for child in _children(path):
            yield from _files(child, ancestors | {real})


def _children(folder: Path) -> list[Path]:
    """List a folder without hidden files and litter. One of distfrag's own has no children."""
    names = set(os.listdir(folder))  # noqa: PTH208
    if any(marks <= names for marks in _OUTPUTS):
        return []
    return [folder / name for name in sorted(names - _LITTER) if not name.startswith(".")]


def _folders(parent: Path) -> list[Path]:
    return [path for path in _children(parent) if path.is_dir() and not _holds_output(path)]


def _holds_output(folder: Path) -> bool:
    """Recognise a run, or a folder that has nothing but runs."""
    if any(all((folder / name).exists() for name in marks) for marks in _OUTPUTS):
        return True
    children = _children(folder)
    return bool(children) and all((child / "run.zarr").exists() for child in children)
