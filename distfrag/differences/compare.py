"""Find what tells one side's images from the other's: align them, score them, render the maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distfrag.differences.contrast import score_sets
from distfrag.differences.inspection import Inspection
from distfrag.differences.maps import Source
from distfrag.differences.marks import Differences, Marks
from distfrag.differences.near_copies import Originals, near_copy_residuals
from distfrag.differences.patches import score_patches
from distfrag.differences.permutation import LEVEL, can_test
from distfrag.differences.poses import SMALLEST
from distfrag.differences.registration import Aligned, align
from distfrag.differences.retina import Planes
from distfrag.differences.standard import FEWEST_HELD_OUT, Standard
from distfrag.images import geometry
from distfrag.settings import DiffSettings

#: Images whose detail correlates this well show one rigid thing, of which inspection is the better
#: judge. Where parts move about, as in faces, the SVM's search of the whole image is.
_RIGID = 0.8


@dataclass(frozen=True)
class Compared:
    """The images of a comparison, side A's first."""

    planes: Sequence[Planes]  # at the working size: one or three planes of levels from 0 to 255
    sides: Sequence[int]  # 0 or 1
    shapes: Sequence[tuple[int, ...]]  # their own heights and widths, in which results are given
    originals: Originals


def compare(images: Compared, settings: DiffSettings, *, boxes: bool = False) -> Differences:
    """Compare side 0 with side 1.

    Parameters
    ----------
    images
    settings
    boxes
        Whether a single image is to be inspected for boxes even against one or two others, from
        which nothing can be learnt about what varies. It doubles the time of a pair.

    Returns
    -------
    Differences
    """
    others = len(images.sides) - 1
    single = settings.align and settings.preset != "paper" and sum(images.sides) == others
    enough = (boxes or others >= FEWEST_HELD_OUT) and min(images.shapes[1]) >= SMALLEST
    if not (single and enough):
        return _compare(images, settings)
    standard = Standard.learn(lambda index: images.originals(1 + index), others)
    inspection = standard.inspect(images.originals(0), LEVEL)
    decides = len(standard.scores) and standard.likeness >= _RIGID
    found = _compare(images, settings, inspection if decides else None)
    return replace(found, boxes=inspection.boxes) if found.different else found


def _compare(
    images: Compared, settings: DiffSettings, inspection: Inspection | None = None
) -> Differences:
    """Let an inspection decide, or else a permutation test, or else whether all are copies."""
    planes, sides, colour = images.planes, images.sides, len(images.planes[0]) > 1
    aligned = [
        align(planes[0], image) if settings.align and index else Aligned(image, np.eye(3))
        for index, image in enumerate(planes)
    ]

    residuals = None
    if inspection is None:
        moved = aligned if settings.align else None
        residuals = near_copy_residuals(planes, moved, sides, images.originals)
    sets = score_sets(planes, sides, settings) if can_test(sides) else None
    contrast, p_value = (sets.contrast, sets.p_value) if sets else (None, None)
    if residuals and not any(residual.nnz for residual in residuals):
        blank = np.zeros(planes[0].shape[1:], np.float32)
        marks = [Marks(*own, blank, [], 0) for own in zip(sides, images.shapes, strict=True)]
        return Differences(marks, False, None, colour, contrast, p_value)
    scored = score_patches([image.planes for image in aligned], sides, settings)

    transforms = (geometry.affine(matrix=image.affine) for image in aligned)
    sources = map(
        Source, sides, images.shapes, transforms, residuals or [None] * len(sides), strict=True
    )
    marks = list(map(scored.mapper.marks, scored.images, sources, strict=True))
    if inspection:
        small_map = inspection.map_at(planes[0].shape[1:])
        marks[0] = replace(marks[0], small_map=small_map, inspection=inspection)
    different = not inspection.passed if inspection else p_value is None or p_value <= LEVEL
    return Differences(marks, different, scored.sigma, colour, contrast, p_value)
