"""Which files are images, and which library opens them."""

# A `Path` takes as long to make as a small file takes to read.
# ruff: noqa: PTH116, PTH122, PTH123

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import IO

from distfrag.images.files import pillow, tiff
from distfrag.images.files.limits import MOST_PIXELS, allowing
from distfrag.images.files.stored import TOO_LARGE, BadImageError, Channel, Stored, explained

_NAMES = "JPEG, PNG, TIFF, PGM, PPM, BMP, GIF, WebP, AVIF, HEIC or JPEG 2000"
_EXTENSION = re.compile(
    r"\.(jpe?g|jpe|jfif|png|p[gpbn]m|bmp|gif|tiff?|webp|avif|hei[cf]|hif|jp2|j2k)", re.I
)
#: Pictures that are not read. Many raw files would pass for a TIFF, but only of their thumbnail.
OTHER_PICTURES = re.compile(
    r"\.(3fr|arw|cr[23]|dcr|dng|erf|iiq|k(25|dc)|m[eo][fs]|n(ef|rw)|orf|pef|raf|rw[2l]|sr[2fw]"
    r"|eps|fits?|icloud|pam|svg|x[bp]m)",
    re.I,
)
#: How a JPEG, PNG, GIF, TIFF, WebP, AVIF or HEIC file begins, and no document does.
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(avif|hei[cx]|mif1)", re.S
)
_START = 16


def is_image(file: Path) -> bool:
    """Say whether a file is, or by its name or first bytes should be, an image that is read."""
    if _EXTENSION.fullmatch(file.suffix):
        return True
    if OTHER_PICTURES.fullmatch(file.suffix) or not file.is_file():
        return False
    with suppress(BadImageError), opened(file, (1,)):
        return True
    with suppress(OSError), file.open("rb") as stream:
        return bool(_SIGNATURE.match(stream.read(_START)))
    return False


@contextmanager
def opened(
    file: str | Path, channel: Channel, spare: pillow.Spare = lambda _: 1
) -> Iterator[Stored]:
    """Open an image and read only its header. A failure becomes a `BadImageError`."""
    with explained(), open_file(file) as stream:
        image = _identified(stream, os.path.splitext(file)[1], channel, spare)
        if (pixels := math.prod(image.size)) > MOST_PIXELS:
            raise BadImageError(TOO_LARGE)
        with allowing(pixels):
            yield image


def open_file(file: str | Path, buffering: int = -1) -> IO[bytes]:
    """Open a file, but not a pipe or a device, which might never end."""
    if not S_ISREG(os.stat(file).st_mode):
        raise BadImageError("it is not a file")
    return open(file, "rb", buffering)


def _identified(stream: IO[bytes], suffix: str, channel: Channel, spare: pillow.Spare) -> Stored:
    start = stream.read(_START)
    if not OTHER_PICTURES.fullmatch(suffix):
        if start.startswith(tiff.SIGNATURES):
            return tiff.stored(stream, channel)
        if (image := pillow.identify(stream, start)) is not None:
            return pillow.stored(image, stream, spare)
    if suffix == ".icloud":
        raise BadImageError("it is still in iCloud; download it")
    if not suffix or _EXTENSION.fullmatch(suffix):
        raise BadImageError(f"it is damaged, or is no {_NAMES}")
    raise BadImageError(
        f"{suffix} files are not read; convert them to PNG or TIFF, "
        f"or leave them out with --exclude '*{suffix}'"
    )
