"""Resample images: resize, smooth, or read where an affine map sends each pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.differences.retina import Planes
from distfrag.host.compiled import inlined, kernel, step

Plane = NDArray[np.float32]
#: Takes `(x, y, 1)` in the fixed image to the same place in the moving one. Pixel edges are whole.
Affine = NDArray[np.float64]


def resized(plane: Plane, shape: tuple[int, ...]) -> Plane:
    """Stretch or reduce a plane to a height and width."""
    return np.array(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def smoothed(planes: Any, margin: int = 0) -> NDArray[np.float32]:
    """Apply the 3 x 3 binomial filter to `planes[..., y, x]`, which gain a mirrored `margin`.

    It works on slices, which is several times as fast as scipy.ndimage.
    """
    planes = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(margin + 1,) * 2] * 2, mode="reflect")
    for _ in range(2):
        planes = planes[..., 1:, :] + planes[..., :-1, :]
        planes = planes[..., 1:] + planes[..., :-1]
    return np.asarray(planes / 16)


def warp(plane: Plane, affine: Affine, shape: tuple[int, ...] | None = None) -> Plane:
    """Read `plane` bilinearly where the map sends each pixel. NaN marks places outside it."""
    return np.asarray(warp_each(plane[np.newaxis], affine[np.newaxis], shape)[0])


def warp_each(planes: Planes, affines: Affine, shape: tuple[int, ...] | None = None) -> Planes:
    """Do as `warp` for each of a stack of maps, with its own plane or with the only one."""
    warped = np.empty((len(affines), *(shape or planes.shape[1:])), np.float32)
    _warp_each(np.require(planes, np.float32, ["C", "W"]), np.ascontiguousarray(affines), warped)
    return warped


@kernel
def _warp_each(planes: Planes, affines: Affine, warped: Planes) -> None:
    for index in range(len(warped)):
        _warp(planes[min(index, len(planes) - 1)], affines[index], warped[index])


@step
def _warp(plane: Plane, affine: Affine, warped: Plane) -> None:
    height, width = plane.shape
    for row in range(warped.shape[0]):
        for column in range(warped.shape[1]):
            x, y = _place(affine, row, column)
            if not (0 <= x < width and 0 <= y < height):
                warped[row, column] = np.nan
                continue
            x, y = max(x - 0.5, 0.0), max(y - 0.5, 0.0)
            left, top = np.uintp(int(x)), np.uintp(int(y))
            right, bottom = (
                np.uintp(min(int(x) + 1, width - 1)),
                np.uintp(min(int(y) + 1, height - 1)),
            )
            across, down = x - int(x), y - int(y)
            above = plane[top, left] + across * (plane[top, right] - plane[top, left])
            below = plane[bottom, left] + across * (plane[bottom, right] - plane[bottom, left])
            warped[row, column] = above + down * (below - above)


def warp_cubic(planes: Planes, affine: Affine, shape: tuple[int, ...] | None = None) -> Planes:
    """Do as `warp` for several planes under one map, by Catmull-Rom interpolation.

    Pillow's bicubic transform sharpens, and moves edges by up to a tenth of a pixel.
    """
    warped = np.empty((len(planes), *(shape or planes.shape[1:])), np.float32)
    padded = np.pad(planes.astype(np.float32, copy=False), ((0, 0), (2, 2), (2, 2)), mode="edge")
    _warp_cubic(np.ascontiguousarray(padded), np.ascontiguousarray(affine), warped)
    return warped


@kernel
def _warp_cubic(padded: Planes, affine: Affine, warped: Planes) -> None:
    height, width = padded.shape[1] - 4, padded.shape[2] - 4
    for row in range(warped.shape[1]):
        for column in range(warped.shape[2]):
            x, y = _place(affine, row, column)
            if not (0 <= x < width and 0 <= y < height):
                warped[:, row, column] = np.nan
                continue
            left, top = int(x + 0.5), int(y + 0.5)
            across, down = _cubic_weights(x + 0.5 - left), _cubic_weights(y + 0.5 - top)
            for channel in range(len(padded)):
                total = np.float32(0)
                for i in range(4):
                    line = np.float32(0)
                    for j in range(4):
                        line += across[j] * padded[channel, np.uintp(top + i), np.uintp(left + j)]
                    total += down[i] * line
                warped[channel, row, column] = total


@inlined
def _place(affine: Affine, row: int, column: int) -> tuple[float, float]:
    x, y = column + 0.5, row + 0.5
    return (
        affine[0, 0] * x + affine[0, 1] * y + affine[0, 2],
        affine[1, 0] * x + affine[1, 1] * y + affine[1, 2],
    )


@inlined
def _cubic_weights(t: float) -> tuple[np.float32, ...]:
    """Weigh four pixels for a place that is `t` of the way from the second to the third."""
    s = 1 - t
    return (
        np.float32(-0.5 * t * s * s),
        np.float32(1 + t * t * (1.5 * t - 2.5)),
        np.float32(1 + s * s * (1.5 * s - 2.5)),
        np.float32(-0.5 * s * t * t),
    )
