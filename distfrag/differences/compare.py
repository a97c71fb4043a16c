"""Find what tells one set of images from another: ranked patches, their groups, and maps."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from distfrag.differences.contrast import score_sets
from distfrag.differences.maps import Source
from distfrag.differences.marks import Differences, Marks
from distfrag.differences.near_copies import Originals, near_copy_residuals
from distfrag.differences.patches import score_patches
from distfrag.differences.permutation import LEVEL, can_test
from distfrag.differences.registration import Aligned, align
from distfrag.differences.retina import Planes
from distfrag.settings import DiffSettings


def compare(
    images: Sequence[Planes],
    sides: Sequence[int],
    shapes: Sequence[tuple[int, ...]],
    settings: DiffSettings,
    originals: Originals | None = None,
) -> Differences:
    """Compare side 0 with side 1.

    Parameters
    ----------
    images : (image, channel, y, x)
        At the working size, with one or three planes of levels from 0 to 255.
    sides : (image,)
        0 or 1.
    shapes : (image, 2)
        The images' own heights and widths, in which the results are given.
    settings
    originals
        Reads an image at its own size, if `images` are reduced. Only near-copies are read.

    Returns
    -------
    Differences
    """
    aligned = [
        align(images[0], image) if settings.align and index else Aligned(image, np.eye(3))
        for index, image in enumerate(images)
    ]
    residuals = near_copy_residuals(
        images,
        aligned if settings.align else None,
        sides,
        originals or (lambda index: _picture(images[index])),
    )
    colour = len(images[0]) > 1
    sets = score_sets(images, sides, settings) if can_test(sides) else None
    tested = (sets.contrast, sets.p_value) if sets else (None, None)
    if residuals and not any(residual.nnz for residual in residuals):
        blank = np.zeros(images[0].shape[1:], np.float32)
        marks = [Marks(side, own, blank, [], 0) for side, own in zip(sides, shapes, strict=True)]
        return Differences(marks, False, None, colour, *tested)

    scored = score_patches([image.planes for image in aligned], sides, settings)
    affines = (image.affine for image in aligned)
    sources = map(Source, sides, shapes, affines, residuals or [None] * len(images))
    marks = list(map(scored.mapper.marks, scored.images, sources))
    different = tested[1] is None or tested[1] <= LEVEL
    return Differences(marks, different, scored.sigma, colour, *tested)


def _picture(planes: Planes) -> Image.Image:
    levels = np.rint(planes).clip(0, 255).astype(np.uint8)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))
