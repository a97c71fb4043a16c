"""List the images in a folder with a sub-folder per class, or with `train/` and `test/`."""

import logging
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.files.signed import is_signed
from distfrag.images.sources.entries import TRAIN, Entry, canonical, split_named
from distfrag.images.sources.masks import find_masks
from distfrag.images.sources.tables import read_table, relabelled, table_of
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


def read_folder(root: Path) -> list[Entry]:
    """List a folder's images.

    Parameters
    ----------
    root
        Holds a sub-folder for each class, to which all below it belongs. Or it holds `train/` and
        `test/`, each with such sub-folders or with a table of labels. A table that divides the
        images otherwise than the sub-folders do overrules them.

    Returns
    -------
    list of Entry
        With paths relative to `root`, and without masks. Pictures of a kind that is not read are
        among them, so that they stop a run unless they are excluded.
    """
    folders = sub_folders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    training = [folder for folder, split in splits.items() if split == TRAIN]
    flat = [folder for folder in splits if not sub_folders(folder)]
    tabled = any(table_of(f) and (flat or len(sub_folders(f)) < 2) for f in training)
    # Classes may be called "train" and "test" too, among others; theirs hold images, not folders.
    if not tabled and not any(map(sub_folders, training)):
        _check_not_split(root, folders)
        return relabelled(root, _read_classes(root, {root: ""}), ())
    others = [folder for folder in folders if folder not in splits]
    warn_of(f"Only the train and test folders of {root} are read, not:", others, root)
    if not tabled:
        return relabelled(root, _read_classes(root, splits), splits)
    in_order = sorted(splits, key=lambda folder: splits[folder] != TRAIN)  # for its faults first
    return [entry for folder in in_order for entry in read_table(folder, splits)]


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
    worded = {f.name: words for f in folders if (words := _side_words(f.name))}
    # `freight_train` and `steam_train` are classes: a split has a side that is not for training.
    if {any(word.startswith(TRAIN) for word in words) for words in worded.values()} == {
        True,
        False,
    }:
        named = list(worded)
    # One other folder may hold annotations; with more, `train` is a class like `car` and `bus`.
    if len(named) >= max(2, len(folders) - 1):
        raise InputError(
            f"{' and '.join(named)} in {root} look like a split, but have no class folders. "
            "Call them train and test, and put the labels in train/metadata.csv and "
            "test/metadata.csv, with the columns file_name and label; or give a CSV manifest as "
            "the source. If they are classes, rename them."
        )


def _side_words(name: str) -> list[str]:
    """List the words in a name that stand for a side of a split."""
    return [word.lower() for word in _WORDS.findall(name) if _SIDE.fullmatch(word)]
