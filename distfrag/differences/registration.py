"""Bring one image into another's frame and exposure, so that their centres correspond."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

Plane = NDArray[np.float32]
#: Takes `(x, y, 1)` in the fixed image to the same place in the moving one. Pixel edges are whole.
Affine = NDArray[np.float64]

#: The coarsest level of the pyramid is at least this many pixels on its shorter side; the finest
#: is at most about so many.
_COARSEST, _FINEST = 20, 128
#: The farthest that one image may lie from the other, as a share of its size.
_FARTHEST = 0.2
#: How firmly rotation, scale and shear are held to none, where the images disagree anyway.
_STIFFNESS = 0.1
#: Exposure is fitted to so many values, which agree if they are within so many levels.
_SAMPLE, _AGREEING, _MOST_GAIN = 5000, 10, 8
_MUCH_CLIPPED = 0.1
_STEPS, _SETTLED = 8, 0.02


class Aligned(NamedTuple):
    """An image in another's frame and exposure, and the map that took it there."""

    planes: NDArray[np.float32]  # (channel, y, x)
    affine: Affine


def align(fixed: NDArray[np.float32], moving: NDArray[np.float32]) -> Aligned:
    """Register and expose by brightness. Where `moving` shows nothing, `fixed` fills in."""
    seen = fixed, moving
    for _ in range(2):  # again if much is clipped, since that pulls the first attempt aside
        affine = register(seen[0].mean(axis=0), seen[1].mean(axis=0))
        moved = np.stack([warp(plane, affine, Image.Resampling.BICUBIC) for plane in moving])
        gain, offset = exposure(fixed, moved)
        # Outside the levels that both exposures can record, one image is clipped and says nothing.
        recorded = max(offset, 0), min(255 * gain + offset, 255)
        seen = fixed.clip(*recorded), (gain * moving + offset).clip(*recorded)
        if (
            max(np.mean(np.isin(image, np.array(recorded, np.float32))) for image in seen)
            < _MUCH_CLIPPED
        ):
            break
    moved = (gain * moved + offset).clip(*recorded) + (fixed - seen[0])
    return Aligned(np.where(np.isnan(moved), fixed, moved), affine)


def register(fixed: Plane, moving: Plane) -> Affine:
    """Find the affine map that best aligns two images of one shape, whatever their exposure."""
    factors = [2**n for n in range(6, -1, -1) if min(fixed.shape) // 2**n >= _COARSEST] or [1]
    factors = [f for f in factors if min(fixed.shape) // f <= _FINEST] or factors[:1]
    affine = np.eye(3)
    for factor in factors:
        small = [_contrast(plane, factor) for plane in (fixed, moving)]
        scale = np.diag([factor, factor, 1.0])
        coarse = (
            _best_shift(*small) if factor == factors[0] else np.linalg.inv(scale) @ affine @ scale
        )
        affine = scale @ _refine(small[0], small[1], coarse) @ np.linalg.inv(scale)
    return affine


def warp(
    plane: Plane, affine: Affine, resample: Image.Resampling = Image.Resampling.BILINEAR
) -> Plane:
    """Read `plane` where the map sends each pixel. NaN marks places outside it."""
    picture = Image.fromarray(plane)
    return np.asarray(
        picture.transform(
            picture.size,
            Image.Transform.AFFINE,
            affine[:2].ravel().tolist(),
            resample,
            fillcolor=np.nan,
        )
    )


def exposure(fixed: NDArray[np.float32], moved: NDArray[np.float32]) -> tuple[float, float]:
    """Find the gain and offset that give `moved` the exposure of `fixed`, ignoring what differs."""
    inside = np.flatnonzero(np.isfinite(moved))
    a, b = (
        planes.ravel()[inside[:: 1 + len(inside) // _SAMPLE]].astype(np.float64)
        for planes in (fixed, moved)
    )
    if not len(a):
        return 1, 0
    # Start from the line, through two typical pairs of levels, with which most pixels agree.
    bins = np.rint((b - b.min()) * 12 / (np.ptp(b) or 1))
    typical = [(np.median(a[bins == n]), np.median(b[bins == n])) for n in np.unique(bins)]
    lines = [(1.0, 0.0), (1.0, np.median(a - b))]
    lines += [
        (g, y - g * x)
        for (y, x), (v, u) in combinations(typical, 2)
        if 1 / _MOST_GAIN < (g := (v - y) / (u - x)) < _MOST_GAIN
    ]
    gain, offset = min(
        lines,
        key=lambda line: np.minimum(
            np.abs(a - (line[0] * b + line[1]).clip(0, 255)), _AGREEING
        ).sum(),
    )
    unclipped = (np.minimum(a, b) > 1) & (np.maximum(a, b) < 254)
    for _ in range(3):
        misfit = np.abs(a - gain * b - offset)
        agree = unclipped & (misfit <= max(4 * np.median(misfit), 2))
        if agree.sum() < 2 or min(a[agree].std(), b[agree].std()) < _AGREEING / 2:
            break  # too plain to tell a gain from
        gain = np.clip(a[agree].std() / b[agree].std(), 1 / _MOST_GAIN, _MOST_GAIN)
        offset = a[agree].mean() - gain * b[agree].mean()
    return float(gain), float(offset)


def _contrast(plane: Plane, factor: int) -> Any:
    """Reduce an image, and keep its detail at unit strength without its shading."""
    small = np.asarray(Image.fromarray(plane).reduce(factor))
    detail = ndimage.gaussian_filter(small, 0.8, truncate=3) - ndimage.uniform_filter(small, 13)
    return detail / (np.abs(detail).mean() + 1e-3)


def _best_shift(fixed: Plane, moving: Plane) -> Affine:
    size = [2 * side for side in fixed.shape]
    likeness = fft.irfft2(fft.rfft2(moving, size) * fft.rfft2(fixed, size).conj(), size)
    # From no shift outwards, so that featureless images stay put.
    ys, xs = (
        np.array(sorted(range(-int(_FARTHEST * side), int(_FARTHEST * side) + 1), key=abs))
        for side in fixed.shape
    )
    y, x = np.unravel_index(likeness[np.ix_(ys, xs)].argmax(), (len(ys), len(xs)))
    return np.array([[1.0, 0, xs[x]], [0, 1, ys[y]], [0, 0, 1]])


def _refine(fixed: Plane, moving: Plane, affine: Affine) -> Affine:
    """Take Gauss-Newton steps, in which pixels that disagree count for little."""
    height, width = fixed.shape
    radius = max(height, width) / 2
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, radius]]) / radius
    y, x = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    place = centred @ np.stack([x, y, np.ones_like(x)])
    dy, dx = (slope.ravel() for slope in np.gradient(fixed))
    jacobian = np.concatenate([dx * place, dy * place]).astype(np.float32)
    linear = np.array([1, 1, 0, 1, 1, 0])
    for _ in range(_STEPS):
        residual = (warp(moving, affine) - fixed).ravel()
        inside = np.isfinite(residual)
        residual = np.where(inside, residual, 0)
        typical = np.abs(residual).sum() / max(inside.sum(), 1) + 1e-3
        weighted = jacobian * (inside / (1 + (residual / (2 * typical)) ** 2))
        hold = _STIFFNESS * linear * residual.size * typical**2 / radius
        stretch = ((affine - np.eye(3)) @ np.linalg.inv(centred))[:2].ravel()
        step = np.linalg.solve(
            weighted @ jacobian.T + np.diag(hold + 1e-3), weighted @ residual + hold * stretch
        )
        affine = affine - np.vstack([step.reshape(2, 3) @ centred, np.zeros(3)])
        if np.abs(step).max() < _SETTLED:
            break
    return affine
