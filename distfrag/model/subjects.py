"""Cut out what is recognised of an image: its box, its crop, or the subjects that are found."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from distfrag.images.files.decode import decode
from distfrag.images.files.depth import Samples
from distfrag.images.pyramid import Photo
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


def cut_main(image: ImageLike | Samples, box: Box, framing: Framing, finder: Finder | None) -> Cut:
    """Cut an image by its own box, or else by the crop, or else by the finder."""
    if finder and not box and framing.crop in ((), "auto"):
        (box, _), found = finder.frame(
            Photo.read(image, finder.window.most_pixels, framing.channel)
        )
        if not found:
            return NOTHING
    return framing.cut(image, box)


def cut_all(
    image: ImageLike | Samples, top: int | None, framing: Framing, finder: Finder
) -> list[tuple[Detection, Cut]]:
    """Find and cut the subjects that pass the finder's threshold, or else the best `top`."""
    found = finder.detect(Photo.read(image, finder.window.most_pixels, framing.channel), top)
    if len(found) > 1 and isinstance(image, str | PathLike):  # once, rather than for each
        reading = framing.intensity_range, framing.channel
        image, _ = decode(Path(image), (), None, intensity_range=reading[0], channel=reading[1])
    return [(each, framing.cut(image, each.box)) for each in found]
