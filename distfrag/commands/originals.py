"""A run's images at their full size, where their files are still as they were."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from distfrag.errors import InputError
from distfrag.images.channels import resized
from distfrag.images.files.decode import decode
from distfrag.images.files.limits import allowing
from distfrag.images.sources.listing import read_source
from distfrag.images.sources.manifest import locate_file
from distfrag.images.working import Framing
from distfrag.store.pictures import read_pictures
from distfrag.store.run_store import RunStore

#: An original is the one that was trained on if its grey levels are this close, on average.
_SAME_IMAGE = 4
#: A frame is reduced to at most so many times the run's copy.
_MOST_ZOOM = 8


class Originals:
    """Reads the files of a run's images.

    Parameters
    ----------
    store, framing
        The run's.
    source
        The folder or manifest that it was given.
    """

    def __init__(self, store: RunStore, framing: Framing, source: Path) -> None:
        self._store, self._framing, self._source = store, framing, source
        self._paths, self._frames = store.read("images/path"), store.read("images/box")
        #: The images whose files were asked for, and are gone or changed.
        self.gone: set[int] = set()

    def copy(self, image: int) -> Image.Image:
        """Give the run's own small copy of an image's frame."""
        return read_pictures(self._store, np.array([image]))[0]

    def whole(self, image: int) -> Image.Image | None:
        """Read an image's file at full size, if it still shows what the run's copy does."""
        path, frame = self._paths[image], self._frames[image].tolist()
        detail = self._store.tiles("images/detail").take(np.array([image]))[0]
        root = self._source if self._source.is_dir() else self._source.parent
        with suppress(InputError):
            picture, _ = decode(
                self._outside.get(path) or locate_file(root, path),
                (),
                None,
                intensity_range=self._framing.intensity_range,
                channel=self._framing.channel,
            )
            cut, inside = _cut(picture, frame)
            now = resized(cut.convert("L"), *detail.shape).astype(np.int16)
            weights = np.asarray(inside.resize(detail.shape[::-1], Image.Resampling.NEAREST))
            if weights.any() and np.average(np.abs(now - detail), weights=weights) < _SAME_IMAGE:
                return picture
        self.gone.add(image)
        return None

    def framed(self, image: int) -> Image.Image:
        """Give an image's frame as sharp as it can be had. The run's copy fills in any overhang."""
        copy = self.copy(image)
        if (picture := self.whole(image)) is None:
            return copy
        cut, inside = _cut(picture, self._frames[image].tolist())
        if not np.asarray(inside).all():
            cut = Image.composite(cut, copy.convert(cut.mode).resize(cut.size), inside)
        return cut.reduce(max(1, cut.width // (_MOST_ZOOM * copy.width)))

    @cached_property
    def _outside(self) -> dict[str, Path]:
        """The files outside a manifest's folder, which only the manifest knows of."""
        with suppress(InputError):
            if self._source.is_file():
                return {each.path: each.file for each in read_source(self._source) if each.typed}
        return {}


def _cut(picture: Image.Image, frame: list[int]) -> tuple[Image.Image, Image.Image]:
    """Cut a frame, which may overhang, and mark where it is inside the picture."""
    left, top, right, bottom = frame
    with allowing((right - left) * (bottom - top)):
        box = left, top, right, bottom
        return picture.crop(box), Image.new("1", picture.size, 1).crop(box)
