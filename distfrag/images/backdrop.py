"""Objects on a plain backdrop: whether there is one, what stands out from it, and its frame."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy from scipy import ndimage
lazy from scipy.ndimage import distance_transform_edt, uniform_filter
lazy from skimage import measure

from distfrag.images.sources.entries import Box

FrameBy = Literal["centroid", "extent"]

#: So many images tell what kind a set is of.
_ENOUGH_IMAGES = 32
#: The object is sought in a copy with about this many pixels on its longer side.
_SEARCH_SIDE = 256
#: The share of each side that is taken to be mostly backdrop.
_RIM = 0.03
#: A pixel is the object's if it differs from the backdrop by this many levels and noise deviations.
_LEAST_CONTRAST, _DEVIATIONS = 10, 5
#: Specks smaller than this share of the largest piece are dust, not parts of the object.
_SPECK = 0.05
#: Room around the object, as a share of its longer side, so that its outline can be matched.
_MARGIN = 0.08
#: A frame about the centroid reaches so many times as far as this share of the object does.
_REACH, _BULK = 1.45, 0.9
#: Beside a strong object, a shadow or the edge of a sheet is backdrop: up to this share of the
#: object's contrast, and so many levels.
_FAINT_SHARE, _FAINT_LEVELS = 0.2, 24
#: A backdrop is plain if this share of the rim fits it, in this share of the images.
_PLAIN_RIM, _PLAIN_IMAGES = 0.9, 0.8
#: Lines are thinner than this share of the frame. A drawing is at most so much longer than wide.
_THIN, _ELONGATION = 1 / 6, 3


def find_object(picture: Image.Image, by: FrameBy = "centroid") -> tuple[Image.Image, Box]:
    """Cut the square around a picture's object, and say where it is.

    The square may reach outside the picture, where it is filled with the backdrop's colour. If
    nothing stands out, the whole picture is the object.

    Parameters
    ----------
    picture
        In mode `L` or `RGB`.
    by
        "centroid" gives the same square however the object is turned, and heeds a stalk or a
        stray stroke little. "extent" is the bounding square, which models of format 1 use.

    Returns
    -------
    square : Image
        The object, with a margin.
    box : Box
        The square's place in the picture.
    """
    small = picture.reduce(max(1, max(picture.size) // _SEARCH_SIDE))
    pixels = np.atleast_3d(np.asarray(small, np.float32))
    mask = object_mask(pixels, faint=by == "extent")
    points, scale = np.argwhere(mask), picture.width / small.width
    if by == "extent" or mask.all():
        centre = (points.min(axis=0) + points.max(axis=0) + 1) / 2
        side = round(scale * (1 + np.ptp(points, axis=0).max()) * (1 + 2 * _MARGIN))
    else:
        centre = points.mean(axis=0) + 0.5
        radius = np.quantile(np.hypot(*(points + 0.5 - centre).T), _BULK)
        side = round(2 * scale * _REACH * max(radius, 1))
    top, left = (round((scale * 2 * middle - side) / 2) for middle in centre)
    colour = np.median(pixels[_rim(mask.shape)], axis=0).astype(int)
    square = Image.new(picture.mode, (side, side), tuple(colour.tolist()))
    square.paste(picture, (-left, -top))
    return square, (left, top, left + side, top + side)


def object_mask(pixels: NDArray[Any], *, faint: bool = False) -> NDArray[np.bool_]:
    """Mark what stands out from the backdrop in `pixels[y, x]` or `pixels[y, x, colour]`.

    If nothing does, everything is marked. `faint` includes what is faint beside the object.
    """
    contrast = _contrast(pixels)
    # A standard deviation, if the rim is mostly backdrop.
    noise = 1.5 * np.median(contrast[_rim(contrast.shape)])
    ignored = 0 if faint else min(_FAINT_SHARE * contrast.max(), _FAINT_LEVELS)
    pieces, count = ndimage.label(contrast > max(_LEAST_CONTRAST, _DEVIATIONS * noise, ignored))
    areas = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
    return np.asarray((areas >= _SPECK * areas.max())[pieces])


def have_plain_backdrop(images: NDArray[np.uint8]) -> bool:
    """Say whether most of `images[image, y, x]` show something that stands clear of a plain rim."""
    rim, plain = _rim(images.shape[1:]), []
    for image in images[:: math.ceil(len(images) / _ENOUGH_IMAGES)]:
        contrast = _contrast(image)
        fits = np.mean(contrast[rim] <= _LEAST_CONTRAST) >= _PLAIN_RIM
        plain.append(fits and contrast.max() > _FAINT_LEVELS)
    return bool(np.mean(plain) >= _PLAIN_IMAGES)


def are_drawings(images: NDArray[np.uint8]) -> bool:
    """Say whether most of the framed objects in `images[image, y, x]` are made of thin lines."""
    library: Any = measure
    drawn = []
    for mask in map(object_mask, images[:: math.ceil(len(images) / _ENOUGH_IMAGES)]):
        (region,) = library.regionprops(mask.astype(np.uint8))
        thickness = 2 * np.quantile(distance_transform_edt(mask)[mask], _BULK)
        spread = region.axis_major_length < _ELONGATION * region.axis_minor_length
        drawn.append(spread and thickness < _THIN * len(mask))
    return bool(np.mean(drawn) > 0.5)


def _rim(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    rim, depth = np.ones(shape, np.bool_), max(1, round(_RIM * min(shape)))
    rim[depth:-depth, depth:-depth] = False
    return rim


def _contrast(pixels: NDArray[Any]) -> NDArray[np.floating]:
    """Give each pixel's distance from the backdrop, in levels."""
    values = np.atleast_3d(pixels.astype(np.float32))
    difference = values - _backdrop(values, _rim(values.shape[:2]))
    return np.asarray(np.abs(uniform_filter(difference, (3, 3, 1))).max(axis=2))


def _backdrop(pixels: NDArray[np.float32], rim: NDArray[np.bool_]) -> Any:
    """Fit a smooth surface to the rim, which allows for uneven light and darkened corners."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in rim.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x + y * y], axis=-1)
    values, fitted = pixels[rim], np.median(pixels[rim], axis=0)
    for _ in range(3):  # each time without the pixels that fit worst, where the object touches
        misfit = np.abs(values - fitted).max(axis=1)
        plain = misfit <= 3 * np.median(misfit) + 1
        surface = np.linalg.lstsq(terms[rim][plain], values[plain])[0]
        fitted = terms[rim] @ surface
    return terms @ surface
