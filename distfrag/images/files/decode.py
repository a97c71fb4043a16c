"""Turn an image file into upright, cropped, 8-bit pixels."""

import math
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps

from distfrag.errors import InputError
from distfrag.images.files.depth import add_low_bytes, eight_bit, to_uint8
from distfrag.images.files.formats import explained, opened, room_for
from distfrag.images.sources.entries import Box

#: A large picture is reduced by a whole factor that keeps this many pixels on each side.
_ENOUGH = 320
#: A JPEG's decoder does that at any size. Other pictures are reduced if they have more pixels.
_LARGE = 2**22
_GREY_MODES = ("1", "L", "I", "F")
#: The modes in which to average those that Pillow cannot.
_AVERAGED = {"1": "L", "P": "RGB", "I;16": "I", "I;16B": "I", "I;16L": "I"}
#: Pillow's names for 16-bit colour, of which it keeps the high bytes.
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
#: High bytes under this mean at most 14 bits of data, so the low bytes matter.
_DIM = 64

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


class Header(NamedTuple):
    """What a file tells before it is decoded."""

    box: Box  # to cut from the upright image
    pixels: int  # in the whole image
    coloured: bool  # False if it is stored in grey
    held: int  # pixels in memory while it is decoded


def header(file: Path, box: Box) -> Header:
    """Read a file's header, and check that `box` fits it."""
    with opened(file) as image:
        box, pixels = _checked(box, _upright_size(image)), image.width * image.height
        coloured = not image.mode.startswith(_GREY_MODES)
        _, held = _draft(image, _spare(box, _ENOUGH))
        return Header(box, pixels, coloured, held)


def decode(file: Path, box: Box, side: int | None) -> tuple[Image.Image, Box]:
    """Read `box` of the upright image as `L` or `RGB`, and give the box.

    A large picture comes reduced, to at least `side` pixels a side, unless that is None.
    """
    with opened(file) as image:
        box, turn = _checked(box, _upright_size(image)), _turn(image)
        spare = 1 if side is None else _spare(box, max(side, _ENOUGH))
        scale, held = _draft(image, spare)
        edges: Any = tuple(round(edge * scale) for edge in box)
        large = (edges[2] - edges[0]) * (edges[3] - edges[1]) > _LARGE
        with room_for(held):
            _load(image, file)
            picture = image if turn is None else image.transpose(turn)
            if large and spare * scale >= 2:
                picture = eight_bit(_reduced(picture, edges, int(spare * scale)))
            else:
                picture = eight_bit(picture.crop(edges))
            return ImageOps.invert(picture) if _is_negative(image) else picture, box


def from_memory(image: Image.Image | ArrayLike, box: Box) -> tuple[Image.Image, Box]:
    """Do as `decode` for a Pillow image, or an array of shape (y, x) or (y, x, colour)."""
    if isinstance(image, Image.Image):
        with explained():
            turn = _turn(image)
            image.load()
        picture = image if turn is None else image.transpose(turn)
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
    picture = eight_bit(picture.crop((left, top, right, bottom)))
    picture.info = {}  # or its EXIF would turn it again
    return picture, box


def _spare(box: Box, side: int) -> float:
    """Say how many times over a box has `side` pixels a side."""
    return min(box[2] - box[0], box[3] - box[1]) / side


def _draft(image: Image.Image, spare: float) -> tuple[float, int]:
    """Ask the decoder for a smaller picture. Give its scale, and the pixels that it will hold."""
    width, height = image.size
    wanted = math.ceil(width / spare), math.ceil(height / spare)
    draft = image.draft(None, wanted) if spare >= 2 else None
    # A progressive JPEG's decoder holds all of it, whatever size it gives.
    held = width * height if "progressive" in image.info else image.width * image.height
    return draft[1][2] / width if draft else 1, held


def _load(image: Any, file: Path) -> None:
    """Decode an image. Shallow data in 16-bit colour is decoded again, for its low bytes."""
    tiles = list(image.tile)
    if image.format == "PPM" and image.mode == "RGB" and tiles[0][::3] == ("ppm", ("RGB", 65535)):
        image.tile = tiles = [tiles[0]._replace(codec_name="raw", args="RGB;16B")]
    image.load()
    deep = tiles and _DEEP_COLOUR.search(str(tiles[0].args))
    if not deep or (brightest := max(high for _, high in image.getextrema()[:3])) >= _DIM:
        return
    low_bytes = deep[1] + _OTHER_ORDER[deep[2]]
    with opened(file) as again:
        again.tile = [  # type: ignore[attr-defined]
            tile._replace(args=low_bytes if tile.args == deep[0] else (low_bytes, *tile.args[1:]))
            for tile in tiles
        ]
        add_low_bytes(image, again, brightest)


def _is_negative(image: Image.Image) -> bool:
    """Recognise a TIFF in which 0 is white. Pillow allows for that only up to 8 bits."""
    tags = getattr(image, "tag_v2", {})
    return image.mode[0] in "IF" and tags.get(ExifTags.Base.PhotometricInterpretation) == 0


def _reduced(picture: Image.Image, box: Any, factor: int) -> Image.Image:
    """Average a box's pixels in squares, a band at a time, so that no second copy is made."""
    left, top, right, bottom = box
    mode = "RGBA" if picture.has_transparency_data else _AVERAGED.get(picture.mode, picture.mode)
    small = Image.new(
        mode, (math.ceil((right - left) / factor), math.ceil((bottom - top) / factor))
    )
    rows = factor * math.ceil(_LARGE / factor / (right - left))
    for y in range(top, bottom, rows):
        band = picture.crop((left, y, right, min(y + rows, bottom)))
        small.paste(band.convert(mode).reduce(factor), (0, (y - top) // factor))
    return small


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Say what makes the image upright, once loaded. Broken EXIF counts as none, as in viewers."""
    if image.format == "TIFF":  # Pillow has already turned it
        return None
    with suppress(Exception):
        # A PNG's own method would decode it, to look behind the pixels, where browsers do not.
        exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()
        return _UPRIGHT.get(exif[ExifTags.Base.Orientation])
    return None


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _turn(image) in _SIDEWAYS else image.size


def _checked(box: Box, size: tuple[int, int]) -> Box:
    if box and (min(box) < 0 or box[2] > size[0] or box[3] > size[1]):
        raise InputError(
            f"the crop {','.join(map(str, box))} reaches outside its {size[0]} x {size[1]} pixels"
        )
    return box or (0, 0, *size)
