"""Find the files under a folder, and tell images from documents, litter and distfrag's outputs."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from distfrag.errors import listed
from distfrag.images.files.formats import OTHER_PICTURES, is_image

log = logging.getLogger(__name__)

#: What archives, file servers and Windows add to folders, and hidden files, except those that
#: stand for a photo that is still in iCloud.
_LITTER = re.compile(r"__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|\..*(?<!\.icloud)")
#: Names that together mark a folder as the output of `run`, `export` or `diff`.
_OUTPUTS = ({"run.zarr"}, {"fragments.csv", "distinctive"}, {"differences.json", "maps"})
#: Files that hold no image, though they may not be plain text.
_DOCUMENTS = re.compile(
    r"\.(txt|[ct]sv|ini|db|sqlite|lnk|docx?|xls[xm]?|pptx?|od[pst]|pages|numbers|parquet|cache"
    r"|pyc|exe|dll|so|pth?|ckpt|onnx|distfrag|mp3|wav|m4a)",
    re.I,
)
#: Files that are no images, but may have some inside.
_CONTAINERS = re.compile(r"\.(pdf|zip|tar|tgz|7z|rar|mp4|m4v|mov|avi|mkv|webm|mts|3gp|wmv)", re.I)
#: Plain text has no control characters, apart from white space, in this many first bytes.
_CONTROL, _SNIFFED = re.compile(rb"[\0-\x08\x0e-\x1a]"), 4096


@dataclass
class Others:
    """Files that are not read, although the user may expect it."""

    pictures: list[Path] = field(default_factory=list)  # of other kinds, or of no known kind
    unopened: list[Path] = field(default_factory=list)  # broken links, videos, PDFs and archives

    def warn_of_unopened(self, root: Path) -> None:
        """Name the files that may lead to images."""
        warn_of("Broken links, videos, PDFs and archives are left out:", self.unopened, root)


def images_in(path: Path, others: Others, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the images at or under `path`, following links but not round in circles."""
    if not path.is_dir():
        yield from _sorted_out([path], others)
    elif (real := path.resolve()) not in above:
        files = []
        for child in _children(path):
            if _is_folder(child):
                yield from images_in(path / child.name, others, above | {real})
            else:
                files.append(path / child.name)
        yield from _sorted_out(files, others)


def children(folder: Path) -> list[Path]:
    """List a folder without hidden files and litter. One of distfrag's own has no children."""
    return [folder / child.name for child in _children(folder)]


def sub_folders(parent: Path) -> list[Path]:
    """List the folders in a folder, without distfrag's outputs."""
    folders = (parent / child.name for child in _children(parent) if _is_folder(child))
    return [folder for folder in folders if not holds_output(folder)]


def holds_output(folder: Path) -> bool:
    """Recognise an output, or a folder that has nothing else at any depth."""
    found = _listing(folder)
    return _is_output(found) or (
        bool(found)
        and all(c.is_dir(follow_symlinks=False) and holds_output(folder / c.name) for c in found)
    )


def warn_of(heading: str, paths: list[Path], root: Path) -> None:
    """List files under a heading, if there are any."""
    if paths:
        log.warning(listed(heading, [path.relative_to(root).as_posix() for path in paths]))


def _sorted_out(files: Iterable[Path], others: Others) -> Iterator[Path]:
    """Yield the images among one folder's files, and note the others that matter."""
    images, rest = [], []
    for file in files:
        if is_image(file):
            images.append(file)
            yield file
        else:
            rest.append(file)
    # A raw file, a Live Photo's video or a sidecar belongs to the image of its name.
    names = {name for image in images for name in (image.stem, image.name)} if rest else ()
    for file in (file for file in rest if file.stem not in names):
        if not file.exists() or _CONTAINERS.fullmatch(file.suffix):
            others.unopened.append(file)
        elif OTHER_PICTURES.fullmatch(file.suffix) or not _is_document(file):
            others.pictures.append(file)


def _is_document(file: Path) -> bool:
    if _DOCUMENTS.fullmatch(file.suffix) or not file.is_file():
        return True
    with suppress(OSError), file.open("rb") as stream:
        start = stream.read(_SNIFFED)
        return start.startswith((b"\xff\xfe", b"\xfe\xff")) or not _CONTROL.search(start)
    return False


def _children(folder: Path) -> list[os.DirEntry[str]]:
    found = _listing(folder)
    return [] if _is_output(found) else sorted(found, key=lambda child: child.name)


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return [child for child in found if not _LITTER.fullmatch(child.name)]


def _is_folder(child: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a link that leads to itself
        return child.is_dir()
    return False


def _is_output(found: list[os.DirEntry[str]]) -> bool:
    names = {child.name for child in found}
    return any(marks <= names for marks in _OUTPUTS)
