"""Cut out what is recognised of an image: its box, its crop, or the subjects that are found."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from distfrag.errors import about
from distfrag.images.boxes import areas, sides
from distfrag.images.channels import Shrunk
from distfrag.images.files.arrays import pixels_of
from distfrag.images.files.decode import decode
from distfrag.images.files.depth import Pixels, Samples
from distfrag.images.pyramid import Photo, read_whole
from distfrag.images.sources.entries import Box
from distfrag.images.working import Cut, Framing, ImageLike
from distfrag.model.finder import Detection, Finder

#: Stands for an image in which nothing is found. No fragment matches it.
NOTHING = Cut(Image.new("L", (1, 1)), (), 1)


class Subject(NamedTuple):
    """One subject that is found in a photo."""

    box: Box  # left, top, right and bottom, in the upright photo's pixels
    score: float  # the finder's: about 1 for a typical subject, and -1 for a typical background
    label: str
    probability: float  # of that label


class Read(NamedTuple):
    """An image that is cut and resized."""

    small: Shrunk
    box: Box  # empty if no subject is found


def held(index: int, image: Any) -> tuple[str, ImageLike | Pixels]:
    """Name an image, and copy one in memory: a video's reader fills one buffer with every frame."""
    if isinstance(image, str | PathLike):
        return str(image), image
    with about(name := f"Image {index}"):
        return name, pixels_of(image) if isinstance(image, Image.Image) else np.array(image)


def cut_main(image: ImageLike | Samples, box: Box, framing: Framing, finder: Finder | None) -> Cut:
    """Cut an image by its own box, or else by the crop, or else by the finder."""
    if box or finder is None or framing.crop not in ((), "auto"):
        return framing.cut(image, box)
    whole = _Whole(image, framing, finder)
    best, found = finder.frame(whole.photo)
    return whole.cut(best.box) if found else NOTHING


def cut_all(
    image: ImageLike | Samples, top: int | None, framing: Framing, finder: Finder
) -> list[tuple[Detection, Cut]]:
    """Find and cut the subjects that pass the finder's threshold, or else the best `top`."""
    whole = _Whole(image, framing, finder)
    found = finder.detect(whole.photo, top)
    return [(each, whole.cut(each.box, alone=len(found) == 1)) for each in found]


class _Whole:
    """An image that is searched and then cut, with as little decoding as will do."""

    def __init__(self, image: ImageLike | Samples, framing: Framing, finder: Finder) -> None:
        self._image, self._framing = image, framing
        self._picture, box = read_whole(image, finder.window.most_pixels, framing.channel)
        self.photo = Photo.of(self._picture, box, finder.window.most_pixels)

    def cut(self, box: Box, *, alone: bool = True) -> Cut:
        framing, own = self._framing, np.array(box, np.float64)
        scale = self._picture.width / self.photo.box[2]
        enough = scale == 1 or scale * sides(own).min() >= 2 * max(framing.shape)
        if enough and framing.crop != "auto" and framing.intensity_range == "image":
            part = self._picture.crop(np.rint(scale * own).tolist())
            return Cut(part, box, float(np.sqrt(areas(own))))
        return framing.cut(self._image if alone else self._in_full, box)

    @cached_property
    def _in_full(self) -> ImageLike | Samples:
        if not isinstance(self._image, str | PathLike):
            return self._image
        scaling, channel = self._framing.intensity_range, self._framing.channel
        return decode(Path(self._image), (), None, intensity_range=scaling, channel=channel)[0]
