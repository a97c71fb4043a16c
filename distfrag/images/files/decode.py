"""Turn an image file, or an image in memory, into upright, cropped, 8-bit pixels."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from PIL import Image

from distfrag.errors import InputError
from distfrag.images.files.arrays import pixels_of
from distfrag.images.files.crop import Crop, box_in
from distfrag.images.files.depth import Pixels, Samples, opaque
from distfrag.images.files.formats import opened
from distfrag.images.files.intensity import IntensityRange, Range, joint_range, robust_range
from distfrag.images.files.limits import BAND_PIXELS, LARGE, allowing, room_for
from distfrag.images.files.pillow import is_coloured
from distfrag.images.files.stored import Channel
from distfrag.images.sources.entries import Box

#: A large picture is reduced by a whole factor that keeps this many pixels on each side.
_ENOUGH = 320
#: The modes in which to average those that Pillow cannot.
_AVERAGED = {"1": "L", "P": "RGB", "LAB": "RGB"}

#: The signature, and a header chunk (width, height, depth, colour type) that the pixels follow.
_PLAIN_PNG = re.compile(rb"\x89PNG\r\n\x1a\n.{4}IHDR(.{4})(.{4})\x08([\0\2\4\6]).{11}IDAT", re.S)


class Header(NamedTuple):
    """What a file tells before it is decoded."""

    size: tuple[int, int]  # the upright image's width and height
    coloured: bool  # False if it is stored in grey
    deep: bool  # whether its values need scaling to 8 bits
    planes: int  # channels or pages to choose from
    held: int  # pixels in memory while it is decoded


def header(file: str | Path, box: Box = (), *, channel: Channel = ()) -> Header:
    """Read a file's header, to learn what `decode` would do with `box`."""
    with opened(file, channel, lambda size: _spare(box or (0, 0, *size), _ENOUGH)) as image:
        return Header(image.size, image.coloured, image.deep, image.planes, image.held)


def plain_png_header(start: bytes) -> Header | None:
    """Do as `header`, ten times as fast, for the start of an 8-bit PNG that has no metadata.

    Data sets of very many tiny images are mostly such files.
    """
    if not (found := _PLAIN_PNG.match(start)):
        return None
    width, height = int.from_bytes(found[1]), int.from_bytes(found[2])
    if not 0 < width * height <= LARGE:
        return None
    return Header((width, height), found[3] in b"\2\6", False, 1, width * height)


def header_of(pixels: Pixels) -> Header:
    """Describe an image in memory as `header` describes a file."""
    if isinstance(pixels, Samples):
        return Header(pixels.size, pixels.values.ndim > 2, pixels.deep, 1, 0)
    return Header(pixels.size, is_coloured(pixels), False, 1, 0)


def decode(
    file: Path,
    box: Box | Crop,
    side: int | None,
    *,
    intensity_range: IntensityRange = "image",
    channel: Channel = (),
) -> tuple[Image.Image, Box]:
    """Read a part of an image file.

    Parameters
    ----------
    file
        An image of any format that is read.
    box
        What to cut from the upright image; empty for all of it.
    side
        A large picture comes reduced, to at least so many pixels a side. None keeps them all.
    intensity_range
        The values of a deep image that become black and white, such as `common_range` gives.
        8-bit images stay as they are.
    channel
        Which of several channels or pages to read, from 1: one as grey, or up to three as RGB.

    Returns
    -------
    picture : Image
        In mode `L` or `RGB`.
    box : Box
        What was cut, in the upright image's pixels.
    """
    (cut,) = decode_each(file, [box], side, intensity_range=intensity_range, channel=channel)
    return cut


def decode_each(
    file: Path,
    boxes: Sequence[Box | Crop],
    side: int | None,
    *,
    intensity_range: IntensityRange = "image",
    channel: Channel = (),
) -> Iterator[tuple[Image.Image, Box]]:
    """Yield what `decode` gives for each box, but decode once for boxes that need one scale."""

    def spare(box: Box | Crop, size: tuple[int, int]) -> float:
        return 1 if side is None else _spare(box_in(size, box), max(side, _ENOUGH))

    def scale(box: Box | Crop) -> float:
        with opened(file, channel, partial(spare, box)) as image:
            return image.scale

    groups = [list(run) for _, run in groupby(boxes, scale)] if len(boxes) > 1 else [boxes]
    for alike in groups:
        with opened(file, channel, partial(spare, alike[0])) as image, room_for(image.held):
            cuts = [box_in(image.size, box) for box in alike]
            pixels = image.read()
            for cut in cuts:
                edges = tuple(round(edge * image.scale) for edge in cut)
                factor = int(spare(cut, image.size) * image.scale)
                yield _converted(pixels, edges, factor, intensity_range), cut


def from_memory(
    image: Pixels | ArrayLike,
    box: Box | Crop,
    *,
    intensity_range: IntensityRange = "image",
    channel: Channel = (),
) -> tuple[Image.Image, Box]:
    """Do as `decode` for a Pillow image, or an array of shape (y, x) or (y, x, channel)."""
    pixels = pixels_of(image, channel)
    cut = box_in(pixels.size, box)
    with allowing(math.prod(pixels.size)):
        return _converted(pixels, cut, 1, intensity_range), cut


def common_range(
    images: Iterable[Any], boxes: Iterable[Box] | None = None, *, channel: Channel = ()
) -> IntensityRange:
    """Measure one intensity range for several images, so that their grey levels are comparable.

    Parameters
    ----------
    images
        Files, Pillow images or arrays. Those of 8 bits are passed over without being decoded. So
        are those that cannot be read, which `decode` or `from_memory` will explain.
    boxes
        The part of each that counts. By default, all of it.
    channel
        As for `decode`.

    Returns
    -------
    IntensityRange
        For `decode` and `from_memory`: the values that become black and white or, if no image is
        deep, "image".

    Examples
    --------
    >>> import numpy as np
    >>> cool = np.arange(30000, 30100).reshape(10, 10)
    >>> common_range([cool, cool + 400])
    (29995.05, 30503.95)
    """
    parts = boxes or repeat(())
    return joint_range(
        _range(image, box, channel) for image, box in zip(images, parts, strict=False)
    )


def _range(image: Any, box: Box, channel: Channel) -> Range | None:
    def measured(pixels: Pixels) -> Range | None:
        if isinstance(pixels, Samples) and pixels.deep:
            return robust_range(pixels.crop(box_in(pixels.size, box)).values)
        return None

    with suppress(InputError):
        if not isinstance(image, str | PathLike):
            return measured(pixels_of(image, channel))
        with opened(Path(image), channel) as file:
            if file.deep:
                with room_for(file.held):
                    return measured(file.read())
    return None


def _spare(box: Box, side: int) -> float:
    """Say how many times over a box has `side` pixels a side."""
    return min(box[2] - box[0], box[3] - box[1]) / side


def _converted(pixels: Pixels, box: Any, factor: int, scale: IntensityRange) -> Image.Image:
    """Cut a box, bring it to 8 bits and, if it is large, reduce it by a factor."""
    if isinstance(pixels, Samples):  # scaled first, so that outliers are not averaged in
        pixels = pixels.crop(box).scaled(scale)
        box = 0, 0, *pixels.size
    large = (box[2] - box[0]) * (box[3] - box[1]) > LARGE
    return opaque(_reduced(pixels, box, factor) if large and factor >= 2 else pixels.crop(box))


def _reduced(picture: Image.Image, box: Any, factor: int) -> Image.Image:
    """Average a box's pixels in squares, a band at a time, so that no second copy is made."""
    left, top, right, bottom = box
    mode = "RGBA" if picture.has_transparency_data else _AVERAGED.get(picture.mode, picture.mode)
    small = Image.new(
        mode, (math.ceil((right - left) / factor), math.ceil((bottom - top) / factor))
    )
    rows = factor * math.ceil(BAND_PIXELS / factor / (right - left))
    for y in range(top, bottom, rows):
        band = picture.crop((left, y, right, min(y + rows, bottom)))
        small.paste(band.convert(mode).reduce(factor), (0, (y - top) // factor))
    return small
