"""Score images by the 2005 paper's method: an SVM between two sides' log-polar patches."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.differences.maps import Mapper, Weighted
from distfrag.differences.ranking import Rows, nearest, patch_weights, separate
from distfrag.differences.retina import Centres, Patches, Planes, Retina, scattered_centres
from distfrag.errors import InputError
from distfrag.settings import PAPER_PIXELS, DiffSettings

#: The SVM learns from at most so many images' worth of patches a side, and a patch's nearest
#: neighbour is sought among so many. Larger sides give a share from every image.
_SVM_IMAGES, _NEIGHBOUR_IMAGES = 2, 24
_FARTHEST_REACH = 128


class Scored(NamedTuple):
    """The SVM's account of some images."""

    sigma: float  # of its RBF
    images: Iterator[Weighted]  # worked out as they are asked for
    mapper: Mapper  # renders them


def score_patches(images: Sequence[Planes], sides: Sequence[int], settings: DiffSettings) -> Scored:
    """Weigh each image's patches by how far they are from the other side's.

    Parameters
    ----------
    images : (image, channel, y, x)
        In one frame and exposure.
    sides : (image,)
        0 or 1.
    settings

    References
    ----------
    M. Bicego, E. Grosso and M. Tistarelli, "On finding differences between faces", AVBPA 2005.
    """
    shape, random = images[0].shape[1:], np.random.default_rng(settings.seed)
    scale = min(1, math.sqrt(math.prod(shape) / PAPER_PIXELS))
    retina, level = _retina(settings, scale), float(images[0].mean())
    shared = scattered_centres(shape, settings.patches, random)
    centres = [
        shared if settings.shared_centres else random.integers(shape, size=shared.shape)
        for _ in images
    ]

    @lru_cache(maxsize=2 * _NEIGHBOUR_IMAGES)
    def sample(index: int) -> tuple[Patches, Rows]:
        patches = retina.sample(images[index] - level, centres[index])
        return patches, retina.compress(patches)

    sigma, weighted = _weigh(sample, centres, sides, settings)
    return Scored(sigma, weighted, Mapper(retina, shape, scale, settings, level, random))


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

    return hyperplane.sigma, map(weigh, range(len(sides)), sides, strict=True)


def _shares(
    sides: Sequence[int], side: int, patches: int, most: int
) -> dict[int, NDArray[np.int64]]:
    """Choose `most` images' worth of a side's patches, each image giving other centres."""
    members = np.flatnonzero(np.equal(sides, side)).tolist()
    each = math.ceil(patches * min(1, most / len(members)))
    turns = np.arange(len(members) * each).reshape(-1, each) % patches
    return dict(zip(members, turns, strict=True))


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
