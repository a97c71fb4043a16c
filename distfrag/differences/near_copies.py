"""Compare near-copies at their own resolution, where the working size would hide a small mark."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image
from scipy import ndimage, sparse

from distfrag.differences.exposure import Exposure, fit_exposure
from distfrag.differences.originals import Pair
from distfrag.differences.registration import Aligned, scaled
from distfrag.differences.residuals import max_pooled, residual
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Affine, warp, warp_cubic

#: Reads the image with an index at its own size, all as `L` or all as `RGB`.
Originals = Callable[[int], Image.Image]

#: At the working size, near-copies differ by so many grey levels in at most this share of pixels.
_PLAINLY, _MOST_DIFFERING = 12, 0.05
#: An image is compared with at most so many of the other side's, the most similar first.
_MOST_COPIES = 4
#: A map must cut the squared difference to this share, or the images are taken as they lie.
_CLEARLY_BETTER = 0.5
#: Likewise if it leaves less than this share of the frame inside both images.
_LEAST_OVERLAP = 0.25


def near_copy_residuals(
    images: Sequence[Planes],
    aligned: Sequence[Aligned] | None,
    sides: Sequence[int],
    originals: Originals,
) -> list[sparse.csr_array] | None:
    """Find the marks by which each image differs from its near-copies on the other side.

    Parameters
    ----------
    images : (image, channel, y, x)
        At the working size.
    aligned
        Those in the first one's frame and exposure, or None to compare them as they are.
    sides : (image,)
    originals
        Only two are held at a time.

    Returns
    -------
    list or None
        For each image, the `residual` that none of its near-copies explains, in its own frame and
        at the size of the smaller image. None if some image has no near-copy.
    """
    copies = []
    for index in range(len(images)):
        copies.append(_near_copies(images, aligned, sides, index))
        if not copies[-1]:
            return None

    read = lru_cache(maxsize=2)(originals)
    residuals: dict[int, sparse.csr_array] = {}
    for index, matches in enumerate(copies):
        for other, (affine, exposure) in matches.items():
            if index in residuals and not residuals[index].nnz:
                break
            pair = Pair.of_one_size(read(index), read(other))
            if aligned is not None:
                affine = scaled(affine, np.divide(pair.fixed.size, images[index].shape[:0:-1]))
                pair = replace(pair, affine=affine, exposure=exposure).registered(images[index])
                if not pair.keeps_shapes(read(index).size, read(other).size):
                    pair = replace(pair, affine=np.eye(3))
            found = pair.residual()
            residuals[index] = _common(residuals.get(index, found), found)
            if not found.nnz and pair.covers(moving=True):
                residuals.setdefault(other, found)  # which spares comparing them the other way
    return [residuals[index] for index in range(len(images))]


def _near_copies(
    images: Sequence[Planes], aligned: Sequence[Aligned] | None, sides: Sequence[int], index: int
) -> dict[int, tuple[Affine, Exposure]]:
    """Find an image's near-copies at the working size, and how each is moved and exposed."""
    common = images if aligned is None else [image.planes for image in aligned]
    distances = {
        other: np.square(common[index][:, ::3, ::3] - common[other][:, ::3, ::3]).sum()
        for other, side in enumerate(sides)
        if side != sides[index]
    }
    copies, fixed = {}, images[index]
    for other in sorted(distances, key=distances.__getitem__)[:_MOST_COPIES]:
        if np.mean(residual(common[index], common[other]) > _PLAINLY) > _MOST_DIFFERING:
            break
        affine, exposure = np.eye(3), Exposure()
        if aligned is not None:
            affine = aligned[other].affine @ np.linalg.inv(aligned[index].affine)
            affine = affine if _is_needed(affine, fixed, images[other]) else np.eye(3)
            exposure = fit_exposure(fixed, warp_cubic(images[other], affine))
        copies[other] = affine, exposure
    return copies


def _is_needed(affine: Affine, fixed: Planes, moving: Planes) -> bool:
    """Say whether a map aligns anything. On plain images it may just push a mark out of sight."""
    one, other = (ndimage.gaussian_filter(image.mean(axis=0), 1) for image in (fixed, moving))
    moved = warp(other, affine)
    seen = np.isfinite(moved) & np.isfinite(warp(one, np.linalg.inv(affine).astype(float)))
    if seen.mean() < _LEAST_OVERLAP:
        return False
    misfits = [
        np.var(np.subtract(*fit_exposure(one[seen], image[seen]).apply(one[seen], image[seen])))
        for image in (moved, other)
    ]
    return bool(misfits[0] < _CLEARLY_BETTER * misfits[1])


def _common(one: sparse.csr_array, other: sparse.csr_array) -> sparse.csr_array:
    """Keep what two residuals share. Of two sizes, the smaller has the last word."""
    if one.shape == other.shape:
        return one.minimum(other)
    coarse, fine = sorted((one, other), key=lambda found: math.prod(found.shape))
    return coarse.minimum(sparse.csr_array(max_pooled(fine, coarse.shape)))
