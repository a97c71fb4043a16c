"""Bring one image into another's frame and exposure, so that their centres correspond."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from distfrag.differences.exposure import fit_exposure
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Affine, Plane, warp_cubic, warp_each
from distfrag.host.compiled import kernel, step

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
_YX = -2, -1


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
        (affine,) = register(seen[0].mean(axis=0), seen[1].mean(axis=0, keepdims=True))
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
    grey = np.mean(images, axis=1)
    still = detail(grey[0], 1)
    probes = detail(grey[:0:-1][:: max(len(images) // _PROBES, 1)][:_PROBES], 1)
    fitted = refine_planes(still, probes, best_shifts(still, probes)[0])
    unmoved = np.tile(np.eye(3), (len(probes), 1, 1))
    before, after = (1 - likenesses(still, probes, maps).mean() for maps in (unmoved, fitted))
    if after >= _WORTHWHILE * before:
        return images
    others = map(warp_cubic, images[1:], register(grey[0], grey[1:]), strict=True)
    moved = np.stack([images[0], *others])
    return list(np.where(np.isnan(moved), np.nanmean(moved, axis=0), moved))


def register(fixed: Plane, planes: Planes) -> Affine:
    """Find the maps that best align a plane with others of its shape, whatever their exposure."""
    factors = [2**n for n in range(6, -1, -1) if min(fixed.shape) // 2**n >= _COARSEST] or [1]
    factors = [f for f in factors if min(fixed.shape) // f <= _FINEST] or factors[:1]
    affines = np.eye(3)
    for factor in factors:
        still, small = detail(fixed, factor), detail(planes, factor)
        first = factor == factors[0]
        coarse = best_shifts(still, small)[0] if first else scaled(affines, 1 / factor)
        fine = refine_planes(still, small, coarse)
        affines = scaled(fine, factor)
    # Reduced, lines of text or a grid all look alike, and the pyramid can be a line out.
    if len(factors) > 1:
        shifts = best_shifts(still, small)[0]
        clear = likenesses(still, small, shifts) > likenesses(still, small, fine).clip(_CLEAR_MATCH)
        if clear.any():
            affines[clear] = scaled(refine_planes(still, small[clear], shifts[clear]), factor)
    return affines


def refine_planes(fixed: Plane, planes: Planes, affines: Affine) -> Affine:
    """Do as `refine` for whole planes. Each map has its own plane, or all have the only one."""

    def read(rows: NDArray[np.intp], maps: Affine) -> Planes:
        return warp_each(planes[rows] if len(planes) > 1 else planes, maps, fixed.shape)

    return refine(fixed[np.newaxis], [(0, 0)], fixed.shape, read, affines)


def likenesses(fixed: Plane, planes: Planes, affines: Affine) -> NDArray[np.float32]:
    """Correlate a plane with others under maps, which are paired as in `refine_planes`."""
    moved = warp_each(planes, affines, fixed.shape).reshape(len(affines), -1)
    moved[np.isnan(moved)] = 0
    norms = np.linalg.norm(fixed) * np.sqrt(np.vecdot(moved, moved))
    return np.asarray(moved @ fixed.ravel() / (norms + 1e-9))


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
    read: Callable[[NDArray[np.intp], Affine], NDArray[np.float32]],
    affines: Affine,
    least_misfit: float = 0,
) -> Affine:
    """Improve maps by Gauss-Newton steps, in which pixels that disagree count for little.

    They take their steps together, since threads gain nothing on calls as short as one map's.

    Parameters
    ----------
    windows : (window, y, x)
        Parts of the fixed image.
    corners : (window, 2)
        The left and top of each.
    shape
        The fixed image's height and width.
    read
        Takes some maps' indices and their present values. For each, it gives the same windows
        from the moving image, with NaN outside it.
    affines : (map, 3, 3)
        Each is right to a pixel or two.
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
    angles = np.arctan2(affines[:, 1, 0], affines[:, 0, 0])
    turns = np.array([*map(rotation, _SLIGHT_TURN * np.rint(angles / _SLIGHT_TURN))])
    changes, rows = turns.mT @ affines - np.eye(3), np.arange(len(affines))
    weighted, typical = np.empty((len(rows), *jacobian.shape), np.float32), np.empty(len(rows))
    for _ in range(_STEPS):
        change, count = changes[rows], len(rows)
        residuals = read(rows, turns[rows] @ (change + np.eye(3))).reshape(count, -1)
        residuals -= windows.ravel()
        _weigh_each(jacobian, residuals, float(least_misfit), weighted, typical)
        hold = np.outer(_STIFFNESS * windows.size * typical[:count] ** 2 / radius, linear)
        hessians = weighted[:count] @ jacobian.T + (hold + 1e-3)[..., np.newaxis] * np.eye(6)
        slopes = np.matvec(weighted[:count], residuals)
        slopes = slopes + hold * (change @ uncentred)[:, :2].reshape(count, 6)
        steps = np.linalg.solve(hessians, slopes[..., np.newaxis]).reshape(count, 2, 3)
        changes[rows, :2] -= steps @ centred
        if not len(rows := rows[np.abs(steps).max(axis=(1, 2)) >= _SETTLED]):
            break
    return np.asarray(turns @ (changes + np.eye(3)))


@kernel
def _weigh_each(
    jacobian: NDArray[np.float32],
    residuals: NDArray[np.float32],
    least: float,
    weighted: NDArray[np.float32],
    typical: NDArray[np.float64],
) -> None:
    for index in range(len(residuals)):
        typical[index] = _weigh(jacobian, residuals[index], least, weighted[index])


@step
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


def detail(planes: NDArray[np.float32], factor: int) -> Any:
    """Reduce `planes[..., y, x]`, and keep their detail at unit strength without their shading."""
    if factor > 1:
        each = planes.reshape(-1, *planes.shape[-2:])
        small = np.array([Image.fromarray(plane).reduce(factor) for plane in each])
        planes = small.reshape(*planes.shape[:-2], *small.shape[1:])
    band = ndimage.gaussian_filter(planes, 0.8, truncate=3, axes=_YX)
    band -= ndimage.uniform_filter(planes, 13, axes=_YX)
    return band / (np.abs(band).mean(axis=_YX, keepdims=True) + 1e-3)


def best_shifts(fixed: Plane, planes: Planes, farthest: float = _FARTHEST) -> tuple[Affine, Any]:
    """Find the whole shift, up to a share of their size, at which each plane correlates best.

    Also give each one's sum of products there.
    """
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
