"""Which files are images, and how they are opened."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from distfrag.errors import InputError

#: Named, because some of Pillow's other formats start outside programs.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF")
_EXTENSION = re.compile(
    r"\.(jpe?g|jpe|jfif|png|p[gpbn]m|bmp|gif|tiff?|webp|avif|hei[cf]|hif)", re.I
)
#: Pictures that are not read. Many raw files would pass for a TIFF, but only of their thumbnail.
OTHER_PICTURES = re.compile(
    r"\.(arw|cr[23]|dng|nef|orf|pef|raf|rw2|dcm|eps|exr|icloud|j2k|jp2|jxl|psd|svg|tga|xcf)", re.I
)
#: How a JPEG, PNG, GIF, TIFF, WebP, AVIF or HEIC file begins, and no document does.
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(avif|hei[cx]|mif1)", re.S
)

#: Twice the largest phone photographs. Pillow's own limit is lower than those.
MOST_PIXELS = 400_000_000
_TOO_LARGE = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
#: The pixels that a process's threads may be decoding at once, unless one image has more.
PIXELS_AT_ONCE = 2**28

register_heif_opener()
# glibc keeps freed blocks of under 32 MB for their thread, so each would hoard a photo's worth.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)


class BadImageError(InputError):
    """A file is missing, damaged, too large or not an image."""


def is_image(file: Path) -> bool:
    """Say whether a file is, or by its name or first bytes should be, an image."""
    if _EXTENSION.fullmatch(file.suffix):
        return True
    if OTHER_PICTURES.fullmatch(file.suffix) or not file.is_file():
        return False
    with suppress(BadImageError), opened(file):
        return True
    with suppress(OSError), file.open("rb") as stream:
        return bool(_SIGNATURE.match(stream.read(16)))
    return False


@contextmanager
def opened(file: Path) -> Iterator[Image.Image]:
    """Lend an image of which only the header is read. Any failure becomes a `BadImageError`."""
    with explained():
        if file.exists() and not file.is_file():
            raise BadImageError("it is not a file")
        if OTHER_PICTURES.fullmatch(file.suffix):
            raise BadImageError(f"{file.suffix} files are not read; convert it to PNG or JPEG")
        # Through a file object: Pillow decodes a rotated TIFF wrongly when it maps a path.
        with file.open("rb") as stream, Image.open(stream, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise BadImageError(_TOO_LARGE)
            if _in_deep_planes(image):
                raise BadImageError("its 16-bit colours lie in separate planes; interleave them")
            yield image


@contextmanager
def explained() -> Iterator[None]:
    """Turn a decoder's failure into a `BadImageError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadImageError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise BadImageError(
            f"it is damaged, or is no readable kind of {', '.join(FORMATS)} "
            "(floats must be 32-bit grey)"
        ) from None
    except Exception as error:  # decoders raise many kinds on damaged files
        reason = f"it is damaged ({str(error).strip() or 'or closed before it was read'})"
        raise BadImageError(getattr(error, "strerror", None) or reason) from None


def _in_deep_planes(image: Image.Image) -> bool:
    """Recognise the kind of TIFF that Pillow decodes to noise or to black."""
    tags = getattr(image, "tag_v2", {})
    planes = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    return planes and max(tags.get(ExifTags.Base.BitsPerSample, [8])) > 8


_decoding: list[int] = []
_room = threading.Condition()


@contextmanager
def room_for(pixels: int) -> Iterator[None]:
    """Wait until there is memory to decode so many pixels, however many threads are at it."""
    with _room:
        _room.wait_for(lambda: not _decoding or sum(_decoding) + pixels <= PIXELS_AT_ONCE)
        _decoding.append(pixels)
    try:
        yield
    finally:
        with _room:
            _decoding.remove(pixels)
            _room.notify_all()
