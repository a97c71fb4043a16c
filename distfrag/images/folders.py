"""List the images in a folder with a sub-folder per class, or `train/` and `test/` of those."""

import logging
from collections.abc import Iterator
from pathlib import Path

from distfrag.errors import InputError, listed
from distfrag.images.decode import is_image
from distfrag.images.entries import TRAIN, Entry, canonical, split_named

log = logging.getLogger(__name__)


def read_folder(root: Path) -> list[Entry]:
    """List a folder's images. Sub-folders of a class belong to that class."""
    folders = [path for path in _children(root) if path.is_dir()]
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    # Classes may be called "train" and "test" too; theirs hold images rather than folders.
    if not any(
        split == TRAIN and any(map(Path.is_dir, _children(folder)))
        for folder, split in splits.items()
    ):
        splits = {root: ""}
    elif others := [folder.name for folder in folders if folder not in splits]:
        log.warning(listed(f"Only the train and test folders of {root} are read, not:", others))

    entries, classless, empty = [], [], []
    for parent, split in splits.items():
        for child in _children(parent):
            files = list(images_under(child, frozenset([root.resolve()])))
            if not child.is_dir():
                classless += [str(file.relative_to(root)) for file in files]
                continue
            if not files:
                empty.append(str(child.relative_to(root)))
            label = canonical(child.name)
            entries += [
                Entry(label, canonical(file.relative_to(root).as_posix()), (), split, "", file)
                for file in files
            ]
    if not entries:
        raise InputError(
            f"{root} has no sub-folders of images. Give each class a sub-folder of its own."
        )
    if classless:
        log.warning(
            listed("These images are in no class's folder, so they are left out:", classless)
        )
    if empty:
        log.warning(listed("These folders hold no images:", empty))
    return entries


def _children(folder: Path) -> list[Path]:
    """List a folder without hidden files, archive litter or the output of a run."""
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".")
        and path.name != "__MACOSX"
        and not (path / "run.zarr").exists()
    )


def images_under(path: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the images at or under `path`, following links but not round in circles."""
    if not path.is_dir():
        yield from filter(is_image, [path])
    elif (real := path.resolve()) not in ancestors:
        for child in _children(path):
            yield from images_under(child, ancestors | {real})
