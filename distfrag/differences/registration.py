"""Bring one image into another's frame and exposure, so that their centres correspond."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from distfrag.differences.exposure import fit_exposure
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Affine, Plane, warp, warp_cubic
from distfrag.host.compiled import kernel

#: The coarsest level of the pyramid is at least this many pixels on its shorter side; the finest
#: is at most about so many.
_COARSEST, _FINEST = 20, 128
#: The farthest that one image may lie from the other, as a share of its size.
_FARTHEST = 0.2
#: How firmly rotation, scale and shear are held to none, where the images disagree anyway.
_STIFFNESS = 0.1
#: With this share of an image clipped, the first registration is pulled aside, and is repeated.
_MUCH_CLIPPED = 0.1
#: A plain shift with this correlation of detail overrules the pyramid, if it does better.
_CLEAR_MATCH = 0.6
#: Gauss-Newton takes at most so many steps, and stops at one of under so many pixels.
_STEPS, _SETTLED = 8, 0.02
_SLIGHT_TURN = math.radians(15)
#: A set is registered if that cuts the unexplained detail of so many of its images to this share.
_PROBES, _WORTHWHILE = 3, 0.7


class Aligned(NamedTuple):
    """An image in another's frame and exposure, and the map that took it there."""

    planes: Planes
    affine: Affine


def align(fixed: Planes, moving: Planes) -> Aligned:
    """Give `moving` the frame and exposure of `fixed`.

    Parameters
    ----------
    fixed, moving : (channel, y, x)
        Images of one shape, with levels from 0 to 255. They are registered by brightness.

    Returns
    -------
    Aligned
        Where `moving` shows nothing, or is clipped, `fixed` fills in.
    """
    seen = fixed, moving
    for _ in range(2):
        affine = register(seen[0].mean(axis=0), seen[1].mean(axis=0))
        moved = warp_cubic(moving, affine)
        exposure = fit_exposure(fixed, moved)
        seen, (low, high) = exposure.apply(fixed, moving), exposure.recorded
        if max(np.mean((image <= low) | (image >= high)) for image in seen) < _MUCH_CLIPPED:
            break
    moved = exposure.apply(fixed, moved)[1] + (fixed - seen[0])
    return Aligned(np.where(np.isnan(moved), fixed, moved), affine)


def common_frame(images: Sequence[Planes]) -> Sequence[Planes]:
    """Register images to the first, unless they are framed alike already.

    Where only their details differ, as with photographs of faces, registration adds jitter. Places
    that an image does not show are filled with the mean of those that do.
    """
    fixed = images[0].mean(axis=0)
    still, misfits = detail(fixed, 1), []
    for image in images[:0:-1][:: max(len(images) // _PROBES, 1)][:_PROBES]:
        moving = detail(image.mean(axis=0), 1)
        maps = np.eye(3), refine_plane(still, moving, best_shift(still, moving))
        misfits.append([1 - likeness(still, moving, affine) for affine in maps])
    before, after = np.mean(misfits, axis=0)
    if after >= _WORTHWHILE * before:
        return images
    others = (warp_cubic(image, register(fixed, image.mean(axis=0))) for image in images[1:])
    moved = np.stack([images[0], *others])
    return list(np.where(np.isnan(moved), np.nanmean(moved, axis=0), moved))


def register(fixed: Plane, moving: Plane) -> Affine:
    """Find the affine map that best aligns two planes of one shape, whatever their exposure."""
    factors = [2**n for n in range(6, -1, -1) if min(fixed.shape) // 2**n >= _COARSEST] or [1]
    factors = [f for f in factors if min(fixed.shape) // f <= _FINEST] or factors[:1]
    affine = np.eye(3)
    for factor in factors:
        still, small = (detail(plane, factor) for plane in (fixed, moving))
        coarse = best_shift(still, small) if factor == factors[0] else scaled(affine, 1 / factor)
        fine = refine_plane(still, small, coarse)
        affine = scaled(fine, factor)
    # Reduced, lines of text or a grid all look alike, and the pyramid can be a line out.
    if len(factors) > 1:
        shift = best_shift(still, small)
        if likeness(still, small, shift) > max(likeness(still, small, fine), _CLEAR_MATCH):
            return scaled(refine_plane(still, small, shift), factors[-1])
    return affine


def refine_plane(fixed: Plane, moving: Plane, affine: Affine) -> Affine:
    """Do as `refine` for the whole of two planes."""
    read = partial(warp, moving, shape=fixed.shape)
    return refine(fixed[np.newaxis], [(0, 0)], fixed.shape, read, affine)


def likeness(fixed: Plane, moving: Plane, affine: Affine) -> float:
    """Correlate a plane with another under a map."""
    moved = np.nan_to_num(warp(moving, affine, fixed.shape))
    return float(np.vdot(fixed, moved) / (np.linalg.norm(fixed) * np.linalg.norm(moved) + 1e-9))


def rotation(radians: float) -> Affine:
    """Give the map that turns about the origin."""
    cosine, sine = math.cos(radians), math.sin(radians)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def scaled(affine: Affine, factors: Any) -> Affine:
    """Give the same map for images that are larger by a factor, or by `(across, down)`."""
    scale = np.append(np.broadcast_to(factors, 2), 1)
    return np.asarray(affine * scale[:, np.newaxis] / scale)


def refine(
    windows: NDArray[np.float32],
    corners: Any,
    shape: tuple[int, ...],
    read: Callable[[Affine], NDArray[np.float32]],
    affine: Affine,
    least_misfit: float = 0,
) -> Affine:
    """Improve a map by Gauss-Newton steps, in which pixels that disagree count for little.

    Parameters
    ----------
    windows : (window, y, x)
        Parts of the fixed image.
    corners : (window, 2)
        The left and top of each.
    shape
        The fixed image's height and width.
    read
        Gives the same windows from the moving image under a map, with NaN outside it.
    affine
        A map that is right to a pixel or two.
    least_misfit
        Residuals up to about this count fully, even where most pixels agree far better.
    """
    height, width = shape
    radius = max(shape) / 2
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, radius]]) / radius
    left, top = np.transpose(corners)[..., np.newaxis, np.newaxis] + 0.5
    x = ((left + np.arange(windows.shape[2]) - width / 2) / radius).astype(np.float32)
    y = ((top + np.arange(windows.shape[1])[:, None] - height / 2) / radius).astype(np.float32)
    dy, dx = np.gradient(windows, axis=(1, 2))
    jacobian = np.stack([dx * x, dx * y, dx, dy * x, dy * y, dy]).reshape(6, -1)
    linear, uncentred = np.array([1, 1, 0, 1, 1, 0]), np.linalg.inv(centred)
    # The steps assume that the images are nearly upright, so a larger turn is set aside.
    turn = rotation(_SLIGHT_TURN * round(math.atan2(affine[1, 0], affine[0, 0]) / _SLIGHT_TURN))
    weighted, change = np.empty_like(jacobian), turn.T @ affine - np.eye(3)
    for _ in range(_STEPS):
        residual = (read(turn @ (change + np.eye(3))) - windows).ravel()
        typical = _weigh(jacobian, residual, float(least_misfit), weighted)
        hold = _STIFFNESS * residual.size * typical**2 / radius * linear
        step = np.linalg.solve(
            weighted @ jacobian.T + np.diag(hold + 1e-3),
            weighted @ residual + hold * (change @ uncentred)[:2].ravel(),
        )
        change[:2] -= step.reshape(2, 3) @ centred
        if np.abs(step).max() < _SETTLED:
            break
    return np.asarray(turn @ (change + np.eye(3)))


@kernel
def _weigh(
    jacobian: NDArray[np.float32],
    residual: NDArray[np.float32],
    least: float,
    weighted: NDArray[np.float32],
) -> float:
    """Apply Cauchy weights to the Jacobian, clear NaN residuals, and give the typical one."""
    total, inside = 0.0, 0
    for value in residual:
        if not np.isnan(value):
            total, inside = total + abs(value), inside + 1
    typical = total / max(inside, 1) + 1e-3
    weights, scale, one = weighted[-1], np.float32(0.5 / max(typical, least)), np.float32(1)
    for i in range(len(residual)):
        outside = np.isnan(residual[i])
        residual[i] = np.float32(0) if outside else residual[i]
        weights[i] = np.float32(0) if outside else one / (one + (residual[i] * scale) ** 2)
    for row in range(len(jacobian)):  # the last row, which holds the weights, goes last
        for i in range(len(residual)):
            weighted[row, i] = jacobian[row, i] * weights[i]
    return typical


def detail(plane: Plane, factor: int) -> Any:
    """Reduce an image, and keep its detail at unit strength without its shading."""
    small = np.asarray(Image.fromarray(plane).reduce(factor)) if factor > 1 else plane
    band = ndimage.gaussian_filter(small, 0.8, truncate=3) - ndimage.uniform_filter(small, 13)
    return band / (np.abs(band).mean() + 1e-3)


def best_shift(fixed: Plane, moving: Plane, farthest: float = _FARTHEST) -> Affine:
    """Find the whole shift at which two planes of one shape correlate best."""
    return np.asarray(best_shifts(fixed, moving[np.newaxis], farthest)[0][0])


def best_shifts(fixed: Plane, planes: Planes, farthest: float) -> tuple[NDArray[np.float64], Any]:
    """Do that for several planes, up to a share of their size. Also give each sum of products."""
    size = [fft.next_fast_len(side + int(farthest * side), real=True) for side in fixed.shape]
    products = fft.irfft2(fft.rfft2(planes, size) * fft.rfft2(fixed, size).conj(), size)
    # From no shift outwards, so that featureless images stay put.
    ys, xs = (
        np.array(sorted(range(-int(farthest * side), int(farthest * side) + 1), key=abs))
        for side in fixed.shape
    )
    products = products[:, ys][..., xs].reshape(len(planes), -1)
    y, x = np.divmod(products.argmax(axis=1), len(xs))
    shifts = np.tile(np.eye(3), (len(planes), 1, 1))
    shifts[:, 0, 2], shifts[:, 1, 2] = xs[x], ys[y]
    return shifts, products.max(axis=1)
