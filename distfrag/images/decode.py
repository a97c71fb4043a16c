"""Turn an image file into upright, cropped, 8-bit pixels."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from distfrag.errors import InputError
from distfrag.images.entries import Box

#: Named, because some of Pillow's other formats start outside programs.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
_EXTENSION = re.compile(r"\.(jpe?g|jpe|jfif|png|p[gpbn]m|bmp|gif|tiff?|webp|avif|hei[cf])", re.I)
#: A large JPEG is decoded at a fraction of its size that keeps this many pixels on each side.
_ENOUGH = 320
#: Depths that cameras and scanners put into 16-bit files.
_DEPTHS = (8, 10, 12, 14, 16)
_GREY_MODES = ("1", "L", "I", "F")
_FEW_LEVELS = 32
#: Interpolation and noise take floats this far outside their range; they are clipped to it.
_OVERSHOOT = 0.2

_Turn = Image.Transpose
_UPRIGHT = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)


class BadImageError(InputError):
    """A file is missing, damaged or not an image."""


def is_image(file: Path) -> bool:
    """Say whether a file is, or by its name should be, an image."""
    if _EXTENSION.fullmatch(file.suffix):
        return True
    with suppress(BadImageError), _opened(file):
        return True
    return False


def header(file: Path, box: Box) -> tuple[Box, bool]:
    """Give the box to cut from the upright image, and whether its mode allows colour."""
    with _opened(file) as image:
        return _checked(box, _upright_size(image)), not image.mode.startswith(_GREY_MODES)


def decode(file: Path, box: Box, side: int | None) -> tuple[Image.Image, Box]:
    """Read `box` of the upright image as `L` or `RGB`, and give the box.

    A large JPEG comes reduced, to at least `side` pixels a side, unless that is None.
    """
    with _opened(file) as image:
        width, height = _upright_size(image)
        left, top, right, bottom = box = _checked(box, (width, height))
        spare = 1 if side is None else min(right - left, bottom - top) / max(side, _ENOUGH)
        stored_width = image.width
        draft = (
            image.draft(None, (math.ceil(image.width / spare), math.ceil(image.height / spare)))
            if spare >= 2
            else None
        )
        scale = draft[1][2] / stored_width if draft else 1
        turn = _turn(image)
        image.load()
        upright = image if turn is None else image.transpose(turn)
        left, top, right, bottom = (round(edge * scale) for edge in box)
        return eight_bit(upright.crop((left, top, right, bottom))), box


def from_memory(image: Image.Image | ArrayLike, box: Box) -> tuple[Image.Image, Box]:
    """Do as `decode` for a Pillow image, or an array of shape (y, x) or (y, x, colour)."""
    if isinstance(image, Image.Image):
        picture = image if (turn := _turn(image)) is None else image.transpose(turn)
    else:
        values = np.asarray(image)
        values = values[..., 0] if values.shape[2:] == (1,) else values
        if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)) or not values.size:
            raise InputError(
                f"An image has the shape (height, width) or (height, width, 3), not {values.shape}."
            )
        if values.dtype.kind not in "buif" or not np.isfinite(values).all():
            raise InputError("An image must hold real numbers, without NaN or infinity.")
        picture = Image.fromarray(to_uint8(values))
    left, top, right, bottom = box = _checked(box, picture.size)
    return eight_bit(picture.crop((left, top, right, bottom))), box


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        if file.exists() and not file.is_file():
            raise BadImageError("it is not a file")
        # Through a file object: Pillow decodes a rotated TIFF wrongly when it maps a path.
        with file.open("rb") as stream, Image.open(stream, formats=FORMATS) as image:
            yield image
    except InputError:
        raise
    except UnidentifiedImageError:
        raise BadImageError(
            f"it is damaged, or in none of the formats {', '.join(FORMATS)}"
        ) from None
    except Exception as error:  # decoders raise many kinds on damaged files
        raise BadImageError(
            getattr(error, "strerror", None) or f"it is damaged ({error})"
        ) from None


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Say what makes the loaded image upright. Broken EXIF counts as none, as in viewers."""
    if image.format == "TIFF":  # Pillow has already turned it
        return None
    if image.format == "PNG" and "exif" not in image.info:  # looking further would decode it
        return None
    with suppress(Exception):
        return _UPRIGHT.get(image.getexif()[ExifTags.Base.Orientation])
    return None


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _turn(image) in _SIDEWAYS else image.size


def _checked(box: Box, size: tuple[int, int]) -> Box:
    if box and (min(box) < 0 or box[2] > size[0] or box[3] > size[1]):
        raise InputError(
            f"the crop {','.join(map(str, box))} reaches outside its {size[0]} x {size[1]} pixels"
        )
    return box or (0, 0, *size)


def eight_bit(image: Image.Image) -> Image.Image:
    """Convert any of Pillow's modes to `L` or `RGB`, as a viewer would show it."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        # On white, unless the picture is white too and only its outline would be lost.
        for backdrop in ("white", "black"):
            image = Image.alpha_composite(Image.new("RGBA", layer.size, backdrop), layer).convert(
                "RGB"
            )
            if np.asarray(image).min() < 255 or not np.asarray(layer)[..., 3].any():
                break
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_uint8(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale deep or floating-point pixels from the narrowest usual range that holds them.

    >>> to_uint8(np.array([0, 2048, 4095])), to_uint8(np.array([0.0, 0.5, 1.0]))
    (array([  0, 128, 255], dtype=uint8), array([  0, 128, 255], dtype=uint8))
    """
    if values.dtype == np.uint8:
        return values
    numbers = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high, fractional = float(numbers.min()), float(numbers.max()), values.dtype.kind in "fb"
    slack = _OVERSHOOT * fractional
    if low >= -slack * high:
        low, tops = 0, [1] * fractional + [2**depth - 1 for depth in _DEPTHS]
        top = next((top for top in tops if high <= top * (1 + slack)), high)
        # Small fractions are not levels out of 255, which would round them all away.
        high = high if top > 1 and high < _FEW_LEVELS and (numbers % 1).any() else top
    return np.rint((numbers - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
