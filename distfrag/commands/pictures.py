"""List and read the images that `diff` and `inspect` are given, as files or in memory."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from distfrag.images.files.decode import decode, from_memory
from distfrag.images.sources.entries import Box
from distfrag.images.sources.folders import images_under
from distfrag.images.working import ImageLike, is_one_image

Images = ImageLike | Iterable[ImageLike]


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
    image: Any, enough: int | None = None, box: Box = (), **how: Any
) -> tuple[Image.Image, tuple[int, int]]:
    """Read an image and give its own shape. Keep `enough` pixels a side, or with None all."""
    if isinstance(image, str | PathLike):
        picture, box = decode(Path(image), box, enough, **how)
    else:
        picture, box = from_memory(image, box, **how)
    if enough and (shorter := min(picture.size)) > 2 * enough:
        width, height = (length * enough // shorter for length in picture.size)
        picture = picture.resize((width, height), Image.Resampling.BOX)
    return picture, (box[3] - box[1], box[2] - box[0])
