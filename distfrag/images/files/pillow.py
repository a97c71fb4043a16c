"""Read photographs and drawings with Pillow, leaving its global settings as they are."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image
lazy from imagecodecs import png_decode
lazy from pillow_heif import HeifImageFile

from distfrag.images.files.depth import Pixels, Samples
from distfrag.images.files.limits import MOST_PIXELS, allowing
from distfrag.images.files.stored import UPRIGHT, Stored, upright_size

#: Named, because some of Pillow's other formats start outside programs.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000")
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
#: The markers of the JPEG segments that give the image's size.
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}

#: Says how many times over an image of some width and height has the pixels that are needed.
type Spare = Callable[[tuple[int, int]], float]


def identify(stream: IO[bytes], start: bytes) -> Image.Image | None:
    """Read the header of a file that begins with `start`, if it has one of our formats.

    Unlike `Image.open`, this needs neither a higher limit nor a HEIF plugin for the whole process.
    """
    for reader, accepts in _readers():
        if accepts(start) is True:
            with (
                suppress(SyntaxError, IndexError, TypeError, struct.error),
                allowing(_jpeg_pixels(stream) if start.startswith(b"\xff\xd8") else 0),
            ):
                return _header(reader, stream)
    return None


def stored(image: Any, stream: IO[bytes], spare: Spare) -> Stored:
    """Describe an image that `identify` has opened, and ask a JPEG's decoder to reduce it."""
    turn = _turn(image)
    width, height = image.size
    size = upright_size(image.size, turn)
    held = width * height
    coloured = is_coloured(image)
    if deep_bands := _deep_bands(image, stream):

        def read() -> Samples:
            samples = Samples.of(deep_bands())
            return samples if turn is None else samples.transpose(turn)

        return Stored(size, coloured, True, read, 3 * held)
    scale = 1.0
    # Only a JPEG's draft is the image itself; a HEIF's is its thumbnail.
    if image.format in ("JPEG", "MPO") and (factor := spare(size)) >= 2:
        draft = image.draft(None, (math.ceil(width / factor), math.ceil(height / factor)))
        scale = draft[1][2] / width if draft else 1
        # A progressive JPEG's decoder holds all of it, whatever size it gives.
        held = held if "progressive" in image.info else image.width * image.height
    return Stored(size, coloured, _is_deep(image), partial(upright, image), held, scale=scale)


def upright(image: Image.Image) -> Pixels:
    """Decode an image, and turn it as its EXIF says."""
    turn = _turn(image)
    image.load()
    picture = image if turn is None else image.transpose(turn)
    return Samples(np.asarray(picture)) if _is_deep(picture) else picture


def is_coloured(image: Image.Image) -> bool:
    """Say whether an image's mode can hold colour."""
    return image.mode.partition(";")[0] not in _GREY_MODES


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _deep_bands(image: Any, stream: IO[bytes]) -> Callable[[], Any] | None:
    """Give a decoder for 16-bit colour or transparency, of which Pillow keeps the high bytes."""
    if not image.tile:
        return None
    codec, _, offset, layout = image.tile[0]

    def content(start: int) -> bytes:
        stream.seek(start)
        return stream.read()

    def png() -> Any:
        return png_decode(content(0))

    def ppm() -> Any:
        shape = image.height, image.width, 3
        return np.frombuffer(content(offset), ">u2", math.prod(shape)).reshape(shape)

    if image.format == "PNG" and ";16" in str(layout) and not _is_deep(image):
        return png
    return ppm if codec == "ppm" and layout == ("RGB", 65535) else None


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Say what makes the image upright, once loaded. Broken EXIF counts as none, as in viewers."""
    if image.format == "TIFF" or (image.format == "PNG" and not image.info):
        return None  # Pillow has already turned a TIFF
    with suppress(Exception):
        # A PNG's own method would decode it, to look behind the pixels, where browsers do not.
        exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()
        return UPRIGHT.get(exif[ExifTags.Base.Orientation])
    return None


@cache
def _readers() -> list[tuple[Any, Any]]:
    Image.init()
    return [*(Image.OPEN[name] for name in FORMATS), (_heif, lambda start: start[4:8] == b"ftyp")]


def _heif(stream: IO[bytes], name: str) -> Image.Image:
    """Open a HEIF file. Only such a file loads its library."""
    return HeifImageFile(stream, name)


def _header(reader: Callable[[IO[bytes], str], Image.Image], stream: IO[bytes]) -> Image.Image:
    with suppress(Image.DecompressionBombError):
        stream.seek(0)
        return reader(stream, "")
    with allowing(MOST_PIXELS):
        stream.seek(0)
        return reader(stream, "")


def _jpeg_pixels(stream: IO[bytes]) -> int:
    """Find a JPEG's size before Pillow does, which warns of a large one as it reads the header."""
    stream.seek(2)
    while len(segment := stream.read(9)) == 9:
        flag, marker, length, _, height, width = struct.unpack(">BBHBHH", segment)
        if marker in _FRAME_MARKERS:
            return int(width * height)
        if flag != 0xFF or marker == 0xFF:  # padding, which hides the next segment
            break
        stream.seek(length - 7, 1)
    return MOST_PIXELS
