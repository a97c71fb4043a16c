"""List and read the images that `diff` and `inspect` are given, as files or in memory."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from distfrag.images.files.decode import decode, from_memory
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.files.stored import Channel
from distfrag.images.sources.entries import Box
from distfrag.images.sources.folders import images_under
from distfrag.images.working import ImageLike, is_one_image

type Images = ImageLike | Iterable[ImageLike]


def each_image(given: Any) -> Iterator[Any]:
    """Give the paths and images in memory that a file, a folder, an image or a list stands for."""
    if isinstance(given, str | PathLike):
        yield from images_under(Path(given)) if Path(given).is_dir() else [Path(given)]
    elif is_one_image(given) or not isinstance(given, Iterable):
        yield given
    else:
        for item in given:
            yield from each_image(item)


def read_picture(
    image: ImageLike,
    enough: int | None = None,
    box: Box = (),
    *,
    intensity_range: IntensityRange,
    channel: Channel,
) -> tuple[Image.Image, tuple[int, int]]:
    """Read an image from a file or from memory.

    Parameters
    ----------
    image
        A file, a Pillow image or an array.
    enough
        A large picture is reduced, to at least so many pixels a side. None keeps them all.
    box, intensity_range, channel
        As for `decode`.

    Returns
    -------
    picture : Image
        In mode `L` or `RGB`.
    shape : tuple of int
        Its height and width before any reduction.
    """
    if isinstance(image, str | PathLike):
        picture, box = decode(
            Path(image), box, enough, intensity_range=intensity_range, channel=channel
        )
    else:
        picture, box = from_memory(image, box, intensity_range=intensity_range, channel=channel)
    shorter = min(picture.size)
    if enough and shorter > 2 * enough:
        width, height = (length * enough // shorter for length in picture.size)
        picture = picture.resize((width, height), Image.Resampling.BOX)
    return picture, (box[3] - box[1], box[2] - box[0])
