"""An image as its source lists it, before any pixel is read."""

import hashlib
import posixpath
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

lazy from distfrag.images.files.depth import Pixels

type Box = tuple[int, ...]  # left, top, right, bottom

TRAIN, TEST = "train", "test"
#: An image that repeats a training image. It is neither trained on nor counted.
DUPLICATE = "duplicate"

#: Only in a source's listing: such images become the test images, or are left out.
VALIDATION = "validation"

#: The extensions of files that list images.
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json")

_SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True, order=True)
class Entry:
    """One labelled image. Entries sort by class, then path."""

    label: str
    path: str  # with forward slashes
    box: Box  # empty for the whole image
    split: str  # empty where the source gives none
    group: str
    file: Path
    picture: Pixels | None = field(default=None, compare=False)  # in memory, instead of a file
    pixels: int = field(default=0, compare=False)  # in the whole file, once its header is read
    coloured: bool = field(default=True, compare=False)  # False if it is stored in grey
    held: int = field(default=0, compare=False)  # pixels in memory while it is decoded
    deep: bool = field(default=False, compare=False)  # whether its values need scaling to 8 bits
    crop_size: tuple[int, int] | None = field(default=None, compare=False)  # that --crop is for
    typed: str = field(default="", compare=False)  # the manifest's path, where `path` is shorter
    digest: bytes = field(default=b"", compare=False)  # of the file, if it was hashed
    boxed: bool = field(default=False, compare=False)  # whether `box` came from the source
    drawn_on: str = field(default="", compare=False)  # "640 x 480", if the source says so of `box`

    @property
    def area(self) -> int:
        """The pixels in its box."""
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])

    @property
    def photo(self) -> str:
        """A name that the boxes of one file share, however their rows spell its path."""
        return posixpath.normpath(self.path)

    def lot(self, seed: int) -> bytes:
        """Give a sort key for a seeded shuffle. It does not depend on the other entries."""
        return hashlib.sha256(f"{seed} {self.path} {self.box}".encode()).digest()


def split_named(name: str) -> str | None:
    """Read a folder's or a cell's name for a split."""
    return _SPLITS.get(name.casefold())


def canonical(name: str) -> str:
    """Give one spelling to accented names, which macOS decomposes, and escape stray bytes."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
