"""List the images in a folder with a sub-folder per class, or `train/` and `test/` of those."""

import logging
import os
import re
from collections.abc import Iterator
from itertools import filterfalse, product
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.files.formats import OTHER_PICTURES, is_image
from distfrag.images.sources.entries import TRAIN, Entry, canonical, split_named

log = logging.getLogger(__name__)

#: What archives, file servers and Windows add to folders, and hidden files, except those that
#: stand for a photo that is still in iCloud.
_LITTER = re.compile(r"__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|\..*(?<!\.icloud)")
_UNREAD = "These are broken links, or pictures of a kind that is not read:"
#: Names that together mark a folder as the output of `run`, `export` or `diff`.
_OUTPUTS = ({"run.zarr"}, {"fragments.csv", "distinctive"}, {"differences.json", "maps"})


def read_folder(root: Path) -> list[Entry]:
    """List a folder's images. Sub-folders of a class belong to that class."""
    start, above = len(root.parts), frozenset([root.resolve()])
    entries, classless, empty = [], [], []
    unread: list[Path] = []
    for parent, split in _splits(root).items():
        for child in _children(parent):
            files = list(_images(child, above, unread))
            if not child.is_dir():
                classless += files
            elif not files and not _holds_output(child):
                empty.append(child)
            else:
                names = (canonical("/".join(file.parts[start:])) for file in files)
                label = canonical(child.name)
                entries += [
                    Entry(label, name, (), split, "", file)
                    for name, file in zip(names, files, strict=True)
                ]
    _tell(_UNREAD, unread, root)
    if not entries:
        raise InputError(
            f"{root} has no sub-folders of images. Give each class a sub-folder of its own."
        )
    _tell("These images are in no class's folder, so they are left out:", classless, root)
    _tell("These folders hold no images:", empty, root)
    return entries


def images_under(folder: Path) -> Iterator[Path]:
    """Yield the images in a folder, at any depth."""
    unread: list[Path] = []
    image = None
    for image in _images(folder, frozenset(), unread):
        yield image
    _tell(_UNREAD, unread, folder.parent)
    if image is None:
        log.warning("%s holds no images.", folder)


def _splits(root: Path) -> dict[Path, str]:
    """Give the folders that hold the classes, each with its split, if any."""
    folders = _folders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    # Classes may be called "train" and "test" too; theirs hold images rather than folders.
    if any(split == TRAIN and _folders(folder) for folder, split in splits.items()):
        others = [folder for folder in folders if folder not in splits]
        _tell(f"Only the train and test folders of {root} are read, not:", others, root)
        return splits
    sides = (
        [f for f in folders if re.search(word, f.name, re.I)] for word in ("train", "test|val")
    )
    for one, other in product(*sides):
        if one != other and {f.name for f in _folders(one)} & {f.name for f in _folders(other)}:
            raise InputError(
                f"{one.name} and {other.name} in {root} look like a split, not like two classes. "
                "Call them train and test."
            )
    return {root: ""}


def _tell(heading: str, paths: list[Path], root: Path) -> None:
    if paths:
        log.warning(listed(heading, [path.relative_to(root).as_posix() for path in paths]))


def _images(path: Path, ancestors: frozenset[Path], unread: list[Path]) -> Iterator[Path]:
    """Yield the images at or under `path`, and note what else the user may take for one."""
    for file in _files(path, ancestors):
        if is_image(file):
            yield file
        elif OTHER_PICTURES.fullmatch(file.suffix) or not file.exists():
            unread.append(file)


def _files(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the files at or under `path`, following links but not round in circles."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in ancestors:
        for child in _children(path):
            yield from _files(child, ancestors | {real})


def _children(folder: Path) -> list[Path]:
    """List a folder without hidden files and litter. One of distfrag's own has no children."""
    names = _names(folder)
    return [] if _is_output(names) else [folder / name for name in sorted(names)]


def _folders(parent: Path) -> list[Path]:
    return [path for path in _children(parent) if path.is_dir() and not _holds_output(path)]


def _holds_output(folder: Path) -> bool:
    """Recognise an output, or a folder that has nothing else at any depth."""
    names = _names(folder) if folder.is_dir() else set()
    inner = (folder / name for name in names)
    return _is_output(names) or (
        bool(names) and all(not path.is_symlink() and _holds_output(path) for path in inner)
    )


def _is_output(names: set[str]) -> bool:
    return any(marks <= names for marks in _OUTPUTS)


def _names(folder: Path) -> set[str]:
    return set(filterfalse(_LITTER.fullmatch, os.listdir(folder)))  # noqa: PTH208
