"""`--crop auto`: frame an object that lies anywhere on a plain backdrop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.sources.entries import Box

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


def find_object(picture: Image.Image) -> tuple[Image.Image, Box]:
    """Cut the square around a picture's object, and say where it is.

    The square may reach outside the picture, where it is filled with the backdrop's colour. If
    nothing stands out, the whole picture is the object.

    Parameters
    ----------
    picture
        In mode `L` or `RGB`.

    Returns
    -------
    square : Image
        The object, with a margin.
    box : Box
        The square's place in the picture.
    """
    from scipy import ndimage

    small = picture.reduce(max(1, max(picture.size) // _SEARCH_SIDE))
    pixels = np.atleast_3d(np.asarray(small, np.float32))
    rim = np.ones(pixels.shape[:2], np.bool_)
    depth = max(1, round(_RIM * min(rim.shape)))
    rim[depth:-depth, depth:-depth] = False

    difference = ndimage.uniform_filter(pixels - _backdrop(pixels, rim), (3, 3, 1))
    contrast = np.abs(difference).max(axis=2)
    noise = 1.5 * np.median(contrast[rim])  # a standard deviation, if the rim is mostly backdrop
    pieces, count = ndimage.label(contrast > max(_LEAST_CONTRAST, _DEVIATIONS * noise))
    areas = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
    rows, columns = np.nonzero((areas >= _SPECK * areas.max())[pieces])

    scale = picture.width / small.width
    side = round(scale * (1 + max(np.ptp(rows), np.ptp(columns))) * (1 + 2 * _MARGIN))
    top, left = (
        round((scale * (axis.min() + axis.max() + 1) - side) / 2) for axis in (rows, columns)
    )
    square = Image.new(
        picture.mode, (side, side), tuple(np.median(pixels[rim], axis=0).astype(int).tolist())
    )
    square.paste(picture, (-left, -top))
    return square, (left, top, left + side, top + side)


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
