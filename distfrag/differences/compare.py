"""Find what tells one set of images from another: ranked patches, their groups, and maps."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.differences.maps import Mapper, Source, Weighted
from distfrag.differences.marks import Differences, Marks
from distfrag.differences.near_copies import Originals, near_copy_residuals
from distfrag.differences.ranking import Rows, nearest, patch_weights, separate
from distfrag.differences.registration import Aligned, align
from distfrag.differences.retina import Centres, Patches, Planes, Retina, scattered_centres
from distfrag.errors import InputError
from distfrag.settings import PAPER_PIXELS, DiffSettings

#: The SVM learns from at most so many images' worth of patches a side, and a patch's nearest
#: neighbour is sought among so many. Larger sides give a share from every image.
_SVM_IMAGES, _NEIGHBOUR_IMAGES = 2, 24
_FARTHEST_REACH = 128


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

    References
    ----------
    M. Bicego, E. Grosso and M. Tistarelli, "On finding differences between faces", AVBPA 2005.
    """
    shape, random = images[0].shape[1:], np.random.default_rng(settings.seed)
    scale = min(1, math.sqrt(math.prod(shape) / PAPER_PIXELS))
    retina, colour = _retina(settings, scale), len(images[0]) > 1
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
    if residuals and not any(residual.nnz for residual in residuals):
        blank = np.zeros(shape, np.float32)
        marks = [Marks(side, own, blank, [], 0) for side, own in zip(sides, shapes, strict=True)]
        return Differences(marks, None, colour)

    shared = scattered_centres(shape, settings.patches, random)
    centres = [
        shared if settings.shared_centres else random.integers(shape, size=shared.shape)
        for _ in images
    ]
    level = float(aligned[0].planes.mean())

    @lru_cache(maxsize=2 * _NEIGHBOUR_IMAGES)
    def sample(index: int) -> tuple[Patches, Rows]:
        patches = retina.sample(aligned[index].planes - level, centres[index])
        return patches, retina.compress(patches)

    sigma, weighted = _weigh(sample, centres, sides, settings)
    mapper = Mapper(retina, shape, scale, settings, level, random)
    affines = (image.affine for image in aligned)
    sources = map(Source, sides, shapes, affines, residuals or [None] * len(images))
    return Differences(list(map(mapper.marks, weighted, sources)), sigma, colour)


def _weigh(
    sample: Callable[[int], tuple[Patches, Rows]],
    centres: Sequence[Centres],
    sides: Sequence[int],
    settings: DiffSettings,
) -> tuple[float, Iterator[Weighted]]:
    """Train the SVM. Give its sigma, and each image's weighted patches as they are asked for."""
    training = [_shares(sides, side, settings.patches, _SVM_IMAGES) for side in (0, 1)]
    first, second = (np.concatenate([sample(i)[1][s[i]] for i in s]) for s in training)
    hyperplane, known = separate(first, second, settings.sigma, settings.penalty)
    trained = training[0] | training[1]
    decided = dict(
        zip(trained, np.split(known, np.cumsum([len(s) for s in trained.values()])), strict=False)
    )
    pools = []
    for side in (1, 0):
        shares = _shares(sides, side, settings.patches, _NEIGHBOUR_IMAGES)
        parts = ([form[share] for form in sample(index)] for index, share in shares.items())
        pools.append([np.concatenate(form) for form in zip(*parts, strict=True)])

    def weigh(index: int, side: int) -> Weighted:
        (patches, rows), (opposite, opposite_rows) = sample(index), pools[side]
        decisions = np.full(len(rows), np.nan, np.float32)
        decisions[trained[index]] = decided[index]
        if (new := np.isnan(decisions)).any():
            decisions[new] = hyperplane.decision(rows[new])
        matches = opposite[nearest(rows, opposite_rows)]
        return Weighted(centres[index], patches, patch_weights(decisions, side), matches)

    return hyperplane.sigma, map(weigh, range(len(sides)), sides)


def _shares(
    sides: Sequence[int], side: int, patches: int, most: int
) -> dict[int, NDArray[np.int64]]:
    """Choose `most` images' worth of a side's patches, each image giving other centres."""
    members = np.flatnonzero(np.equal(sides, side)).tolist()
    each = math.ceil(patches * min(1, most / len(members)))
    turns = np.arange(len(members) * each).reshape(-1, each) % patches
    return dict(zip(members, turns, strict=True))


def _picture(planes: Planes) -> Image.Image:
    levels = np.rint(planes).clip(0, 255).astype(np.uint8)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))


@lru_cache(maxsize=8)
def _retina(settings: DiffSettings, scale: float) -> Retina:
    overlaps = settings.radial_overlap, settings.angular_overlap
    retina = Retina(settings.rings, settings.fields_per_ring, *overlaps, settings.innermost * scale)
    if retina.reach > _FARTHEST_REACH:
        raise InputError(
            f"This retina would reach {retina.reach:,} pixels; "
            f"the limit is {_FARTHEST_REACH}. Use fewer rings."
        )
    return retina
