"""List the images in a folder with a sub-folder per class, or with `train/` and `test/`."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.files.signed import is_signed
from distfrag.images.sources.entries import TRAIN, Entry, canonical, split_named
from distfrag.images.sources.manifest import locate_file, read_manifest
from distfrag.images.sources.masks import find_masks
from distfrag.images.sources.walk import (
    Others,
    children,
    holds_output,
    images_in,
    sub_folders,
    warn_of,
)

log = logging.getLogger(__name__)

#: What the sides of a split are called, whether or not such a folder is read.
_SIDE = re.compile(
    r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)([-_ ]?(set|images|data|\d+))?", re.I
)
_TABLES = (".csv", ".tsv")
#: The names of a table that labels both sides.
_SHARED = ("metadata", "labels")


def read_folder(root: Path) -> list[Entry]:
    """List a folder's images.

    Parameters
    ----------
    root
        Holds a sub-folder for each class, to which all below it belongs. Or it holds `train/` and
        `test/`, each with such sub-folders or with a table of labels.

    Returns
    -------
    list of Entry
        With paths relative to `root`, and without masks. Pictures of a kind that is not read are
        among them, so that they stop a run unless they are excluded.
    """
    folders = sub_folders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    training = [folder for folder, split in splits.items() if split == TRAIN]
    tabled = any(len(sub_folders(folder)) < 2 and _table(folder) for folder in training)
    # Classes may be called "train" and "test" too, among others; theirs hold images, not folders.
    if not tabled and not any(map(sub_folders, training)):
        _check_not_split(root, folders)
        return _read_classes(root, {root: ""})
    others = [folder for folder in folders if folder not in splits]
    warn_of(f"Only the train and test folders of {root} are read, not:", others, root)
    if not tabled:
        return _read_classes(root, splits)
    in_order = sorted(splits, key=lambda folder: splits[folder] != TRAIN)  # for its faults first
    return [entry for folder in in_order for entry in _read_table(folder, splits)]


def images_under(folder: Path) -> Iterator[Path]:
    """Yield the images in a folder, at any depth, and then name the pictures that are not read."""
    others, image = Others(), None
    for image in images_in(folder, others):
        if not is_signed(image):
            yield image
    heading = "These are of a kind that is not read. To use them, convert them to PNG or TIFF:"
    warn_of(heading, [file for file in others.pictures if not is_signed(file)], folder.parent)
    others.warn_of_unopened(folder.parent)
    if image is None:
        log.warning("%s holds no images.", folder)


def _read_classes(root: Path, splits: dict[Path, str]) -> list[Entry]:
    """List the class folders in each of some folders, which have a split unless it is empty."""
    start, above = len(root.parts), frozenset([root.resolve()])
    entries, classless, empty, others = [], [], [], Others()
    for parent, split in splits.items():
        for child in children(parent):
            files = list(images_in(child, others, above))
            if not child.is_dir():
                classless += files
            elif (files := files + others.pictures) or holds_output(child):
                names = (canonical("/".join(file.parts[start:])) for file in files)
                label = canonical(child.name)
                entries += [
                    Entry(label, name, (), split, "", file)
                    for name, file in zip(names, files, strict=True)
                ]
            else:
                empty.append(child)
            others.pictures.clear()
    others.warn_of_unopened(root)
    if not entries:
        raise InputError(
            f"{root} has no sub-folders of images. Give each class a sub-folder of its own or, "
            "if the labels are in a table, give that as the source."
        )
    warn_of("These images are in no class's folder, so they are left out:", classless, root)
    warn_of("These folders hold no images:", empty, root)
    if masks := {mask.path: None for mask in find_masks(entries)}:
        heading = "These are masks, so they are left out. A manifest can list them as images:"
        log.warning(listed(heading, list(masks), 5))
    return [entry for entry in entries if entry.path not in masks]


def _check_not_split(root: Path, folders: list[Path]) -> None:
    """Refuse to learn the sides of a split as classes."""
    sides = [
        [f for f in folders if re.search(word, f.name, re.I)] for word in ("train", "test|val")
    ]
    for one, other in product(*sides):
        inside = ({f.name for f in sub_folders(side)} for side in (one, other))
        if one != other and set.intersection(*inside):
            raise InputError(
                f"{one.name} and {other.name} in {root} look like a split, not like two classes. "
                "Call them train and test."
            )
    named = [folder.name for folder in folders if _SIDE.fullmatch(folder.name)]
    # One other folder may hold annotations; with more, `train` is a class like `car` and `bus`.
    if len(named) >= max(2, len(folders) - 1):
        raise InputError(
            f"{' and '.join(named)} in {root} look like a split, but have no class folders. "
            "Put the labels in train/metadata.csv and test/metadata.csv, with the columns "
            "file_name and label, or give a CSV manifest as the source. If they are classes, "
            "rename them."
        )


def _table(folder: Path) -> Path | None:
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


def _read_table(folder: Path, splits: dict[Path, str]) -> list[Entry]:
    """List the images of `train/` or `test/` that its table names."""
    root, split, rest = folder.parent, splits[folder], splits.keys() - {folder}
    advice = "Label them in a table with the columns file_name and label, or move the folder away."
    if (table := _table(folder)) is None:
        raise InputError(f"The images in {folder} have no labels. {advice}")
    entries, shared = [], table.parent == root and table.stem in _SHARED
    for row in read_manifest(table):
        # A table beside the folder may name its images with or without it.
        file = row.file if row.file.is_relative_to(folder) else locate_file(folder, row.path)
        if shared and not row.file.is_relative_to(folder) and not _is_meant(file, row, split, rest):
            continue
        inside = file.is_relative_to(root)
        path = canonical(file.relative_to(root).as_posix()) if inside else row.path
        entries.append(replace(row, path=path, file=file, split=split))
    if not entries:
        raise InputError(f"{table} labels none of the images in {folder}. {advice}")
    unlisted = sorted(set(images_in(folder, Others())) - {entry.file for entry in entries})
    warn_of(f"These images have no row in {table.name}, so they are left out:", unlisted, root)
    return entries


def _is_meant(file: Path, row: Entry, split: str, other_sides: set[Path]) -> bool:
    """Say whether a row of the table for both sides stands for the `file` of its name."""
    if file == row.file or row.split not in ("", split) or not file.exists():
        return False
    if not row.split and any(locate_file(side, row.path).exists() for side in other_sides):
        raise InputError(
            f"Both sides of the split have a {row.path}. "
            "In the table of labels, put the folder before each name."
        )
    return True
