"""List the images in a folder with a sub-folder per class, or with `train/` and `test/`."""

import logging
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NoReturn

from distfrag.errors import InputError
from distfrag.images.files.signed import is_signed
from distfrag.images.sources import names
from distfrag.images.sources.entries import TRAIN, Entry, canonical, split_named
from distfrag.images.sources.masks import without_masks
from distfrag.images.sources.rows import NoHeaderError
from distfrag.images.sources.tables import own_table, read_table, relabelled, table_of
from distfrag.images.sources.unread import refuse_box_files, refuse_unread_kinds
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
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def read_folder(root: Path, label_by: str | None = None) -> list[Entry]:
    """List a folder's images.

    Parameters
    ----------
    root
        Holds a sub-folder for each class, to which all below it belongs, or a table of labels. Or
        it holds `train/`, `val/` and `test/`, each with one of those. A table that divides the
        images otherwise than the sub-folders do overrules them.
    label_by
        A regular expression that finds the labels in the files' names instead.

    Returns
    -------
    list of Entry
        With paths relative to `root`, and without masks. Pictures of a kind that is not read are
        among them, so that they stop a run unless they are excluded.
    """
    folders = sub_folders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    training = [folder for folder, split in splits.items() if split == TRAIN]
    any_flat = any(not sub_folders(folder) for folder in splits)
    # Whether a table, rather than class folders, labels the training images.
    tabled = any(table_of(f) and (any_flat or len(sub_folders(f)) < 2) for f in training)
    # Classes may be called "train" and "test" too, among others; theirs hold images, not folders.
    is_split = tabled or any(label_by or sub_folders(folder) for folder in training)
    if is_split:
        others = [f for f in folders if f not in splits and _has_images(f)]
        warn_of(f"Only the train, val and test folders of {root} are read, not:", others, root)
    if label_by:
        return _read_names(root, splits if is_split else {root: ""}, label_by)
    if is_split:
        return _read_sides(root, splits, tabled=tabled)
    _check_not_split(root, folders)
    if table := own_table(root, has_classes=sum(map(_has_images, folders)) > 1):
        return read_table(table, root, root, "")
    return relabelled(root, _read_classes(root, {root: ""}), ())


def images_under(folder: Path) -> Iterator[Path]:
    """Yield the images in a folder, at any depth, and then name the pictures that are not read."""
    others = Others()
    image = None
    for image in images_in(folder, others):
        if not is_signed(image):
            yield image
    heading = "These are of a kind that is not read. To use them, convert them to PNG or TIFF:"
    warn_of(heading, [file for file in others.pictures if not is_signed(file)], folder.parent)
    others.warn_of_unopened(folder.parent)
    if image is None:
        log.warning("%s holds no images.", folder)


def _has_images(folder: Path) -> bool:
    return any(images_in(folder, Others()))


def _read_sides(root: Path, splits: dict[Path, str], *, tabled: bool) -> list[Entry]:
    """List the sides of a split, each by its class folders or else by its table."""
    inside = {side: {canonical(f.name) for f in sub_folders(side)} for side in splits}
    classes = set().union(*(inside[side] for side in splits if splits[side] == TRAIN))

    def has_classes(side: Path) -> bool:
        known = not classes.isdisjoint(inside[side])
        several = len(inside[side]) > 1
        if tabled:
            return known and several and not table_of(side)
        return known or several

    by_folders = {side: split for side, split in splits.items() if has_classes(side)}
    entries = relabelled(root, _read_classes(root, by_folders), by_folders) if by_folders else []
    for side in sorted(splits.keys() - by_folders, key=lambda side: (splits[side] != TRAIN, side)):
        rows: list[Entry] = []
        if table := table_of(side):
            try:
                rows = read_table(table, root, side, splits[side])
            except NoHeaderError:  # a test set's table may list images without labels
                if splits[side] == TRAIN:
                    raise
        cause = (
            f"The images in {side} have no labels: no folders named for the classes, and no rows "
            "in a table with the columns file_name and label."
        )
        if not rows and splits[side] == TRAIN:
            raise InputError(cause)
        if not rows and _has_images(side):
            log.warning("%s They are left out; `distfrag predict` can label them.", cause)
        entries += rows
    return entries


def _read_names(root: Path, splits: dict[Path, str], pattern: str) -> list[Entry]:
    """List all that is under some folders, with the labels that a pattern finds."""
    entries = []
    others = Others()
    for parent, split in splits.items():
        entries += _entries(root, [*images_in(parent, others), *others.pictures], "", split)
        others.pictures.clear()
    others.warn_of_unopened(root)
    if not entries:
        _refuse_without_classes(root, [])
    return without_masks(names.labelled(entries, pattern))


def _entries(root: Path, files: list[Path], label: str, split: str) -> list[Entry]:
    start = len(root.parts)
    return [Entry(label, canonical("/".join(f.parts[start:])), (), split, "", f) for f in files]


def _read_classes(root: Path, splits: dict[Path, str]) -> list[Entry]:
    """List the class folders in each of some folders, which have a split unless it is empty."""
    above = frozenset([root.resolve()])
    entries, classless, empty = [], [], []
    others = Others()
    for parent, split in splits.items():
        for child in children(parent):
            files = list(images_in(child, others, above))
            if not child.is_dir():
                classless += files
            elif files or others.pictures or holds_output(child):
                entries += _entries(root, files + others.pictures, canonical(child.name), split)
            else:
                empty.append(child)
            others.pictures.clear()
    if len({entry.label for entry in entries}) < 2:
        refuse_box_files(root, [*classless, *(entry.file for entry in entries)][:3])
    if not entries:
        _refuse_without_classes(root, classless)
    others.warn_of_unopened(root)
    warn_of("These images are in no class's folder, so they are left out:", classless, root)
    warn_of("These folders hold no images:", empty, root)
    return without_masks(entries)


def _refuse_without_classes(root: Path, images: list[Path]) -> NoReturn:
    """Say what a folder holds in place of classes of images."""
    if not images:
        refuse_unread_kinds(sorted(filter(Path.is_file, root.rglob("[!.]*"))))
        raise InputError(f"{root} holds no images of a kind that is read, such as JPEG or PNG.")
    raise InputError(
        f"The images in {root}, such as {images[0].name}, are in no class folders, and no table "
        "labels them.\n  If their names hold the labels, give a regular expression, such as "
        "--label-by '^([^._]+)' for all before the first dot or underscore.\n"
        "  Otherwise add a metadata.csv with the columns file_name and label, or sort them into "
        "folders."
    )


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
    worded = {f.name: words for f in folders if (words := _side_words(f.name))}
    # `freight_train` and `steam_train` are classes: a split has a side that is not for training.
    for_training = [any(word.startswith(TRAIN) for word in words) for words in worded.values()]
    if any(for_training) and not all(for_training):
        named = list(worded)
    # One other folder may hold annotations; with more, `train` is a class like `car` and `bus`.
    if len(named) >= max(2, len(folders) - 1):
        raise InputError(
            f"{' and '.join(named)} in {root} look like a split, but have no class folders. "
            "Call them train and test, and put the labels in train/metadata.csv and "
            "test/metadata.csv, with the columns file_name and label; or give a CSV or COCO file "
            "as the source. If the file names hold the labels, give --label-by. If the folders are "
            "classes, rename them."
        )


def _side_words(name: str) -> list[str]:
    """List the words in a name that stand for a side of a split."""
    return [word.lower() for word in _WORDS.findall(name) if _SIDE.fullmatch(word)]
