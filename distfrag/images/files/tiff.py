"""Read TIFF files: scientific ones with tifffile, and those that hold colour models with Pillow."""

import math
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.TiffImagePlugin import TiffImageFile
lazy from tifffile import TiffFile

from distfrag.errors import InputError
from distfrag.images.files.arrays import composite
from distfrag.images.files.depth import Pixels, Samples, is_deep
from distfrag.images.files.pillow import upright
from distfrag.images.files.stored import (
    UPRIGHT,
    BadImageError,
    Channel,
    Stored,
    chosen_planes,
    upright_size,
)

#: How a TIFF or a BigTIFF begins.
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: Values of the tag PhotometricInterpretation.
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE = range(4)
#: Values of the tag ExtraSamples that stand for transparency.
_PREMULTIPLIED, _STRAIGHT = _ALPHAS = (1, 2)
_GDAL_NODATA = 42113


def stored(stream: IO[bytes], channel: Channel) -> Stored:
    """Describe a TIFF's image. Pages of its size, and samples that are no colours, are channels."""
    stream.seek(0)
    # Other files of an OME data set are images of their own.
    file = TiffFile(stream, is_ome=False, is_mmstack=False)
    if not file.pages:
        raise BadImageError("it is damaged (it has no page)")
    first: Any = file.pages.first
    pages: list[Any] = [
        page
        for page in file.pages
        if page.shape == first.shape and (page is first or not page.aspage().is_mask)
    ]
    if first.dtype is None or first.dtype.kind not in "buif" or first.imagedepth > 1:
        raise BadImageError("it holds complex numbers or a volume; save a plane of real numbers")
    turn = UPRIGHT.get(first.tags.valueof(ExifTags.Base.Orientation))
    size = upright_size((first.imagewidth, first.imagelength), turn)
    bands = _bands(first)
    each = bands if _has_channels(first) else 1  # planes to choose from in a page
    count = len(pages) * each
    chosen = [
        (pages[index // each], index % each)
        for index in chosen_planes(channel, count, "channels or pages")
    ]
    coloured = len(chosen) > 1 or first.photometric == _PALETTE or (each == 1 and bands > 1)
    # ImageJ's palettes only tint the channels for display.
    tinted = first.photometric == _PALETTE and file.is_imagej and count > 1
    for_pillow = _needs_pillow(first) and not tinted
    if len(chosen) > 1 and (each < bands or for_pillow):
        raise InputError("its pages are whole pictures, so --channel can choose only one")
    if for_pillow:
        read = partial(_with_pillow, stream, chosen[0][0].index)
        return Stored(size, coloured, False, read, math.prod(size), count)

    def samples() -> Samples:
        if each == 1 and len(chosen) == 1:
            found = _picture(chosen[0][0])
        else:
            found = composite([_values(page)[..., band] for page, band in chosen])
        return found if turn is None else found.transpose(turn)

    # The values, a copy of them, and their grey levels.
    held = math.ceil(len(chosen) * first.size * (first.dtype.itemsize + 1) / 2)
    return Stored(size, coloured, is_deep(first.dtype), samples, held, count)


def _needs_pillow(page: Any) -> bool:
    """Recognise palettes, CMYK, YCbCr and Lab, packed pixels, and 8-bit premultiplied colours."""
    premultiplied = page.extrasamples[:1] == (_PREMULTIPLIED,) and page.photometric == _RGB
    bits = page.bitspersample
    return bool(page.photometric > _RGB or bits in (1, 2, 4) or (premultiplied and bits == 8))


def _bands(page: Any) -> int:
    """Count a page's samples, apart from transparency."""
    return int(page.samplesperpixel - _has_alpha(page))


def _has_alpha(page: Any) -> bool:
    return len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHAS


def _has_channels(page: Any) -> bool:
    """Say whether a page's samples are measurements to choose from, rather than colours."""
    if page.photometric == _RGB:
        return _bands(page) > 4
    return page.photometric < _RGB and _bands(page) not in (1, 3)


def _picture(page: Any) -> Samples:
    values = _values(page)
    return Samples(
        values[..., :3] if _bands(page) > 1 else values[..., 0],
        values[..., -1] if _has_alpha(page) else None,
        negative=page.photometric == _MIN_IS_WHITE,
    )


def _values(page: Any) -> NDArray[Any]:
    """Decode a page as (y, x, sample), with NaN for the value that it declares to be no data."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (sample, y, x, sample)
    values: NDArray[Any] = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    if _GDAL_NODATA in page.tags and is_deep(values.dtype):
        missing = values == page.nodata
        values = values.astype(np.result_type(values, np.float32), copy=False)
        values[missing] = np.nan
    return values


def _with_pillow(stream: IO[bytes], page: int) -> Pixels:
    stream.seek(0)
    try:
        image = TiffImageFile(stream)
    except SyntaxError:
        raise BadImageError("its colour model is not read at this depth; save it as RGB") from None
    image.seek(page)
    return upright(image)
