"""Register and compare two large pictures, a window at a time."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import ndimage, sparse

from distfrag.differences.exposure import Exposure, fit_exposure
from distfrag.differences.registration import refine, scaled
from distfrag.differences.residuals import REACH, residual
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Affine, warp_cubic

Box = tuple[int, int, int, int]  # left, top, right, bottom

#: The map is refined on so many windows each way, of this side in pixels.
_WINDOWS, _WINDOW = 5, 40
#: Each level of refinement has this many times the resolution of the last.
_ZOOM = 3
#: On plain backgrounds the few edges disagree most, yet only they can correct the map. So misfits
#: up to this share of the contrast are no outliers.
_MISFIT_SHARE = 0.2
#: A map that is within so many pixels of a whole shift is one, and needs no interpolation.
_WHOLE = 0.05
#: A map or exposure whose misfit is within this factor of the least is as good.
_AS_GOOD = 1.1
#: Interpolation reads so many pixels each way, which at a moved image's edge may be filling.
_BORDER = 2
#: A map may stretch one way more than the other by this share, and by a pixel.
_STRETCH = 0.01
#: This share of a frame may go uncompared, beyond so many pixels from the other picture's edge.
_UNCOMPARED, _FEW_PIXELS = 0.1, 3
#: That share is measured at so many places each way.
_GRID = 200
#: Pictures are compared in squares of this side, whose arrays stay within the cache.
_TILE = 320


@dataclass(frozen=True)
class Pair:
    """Two pictures of one mode and about one scale, and what takes `moving` to `fixed`."""

    fixed: Image.Image
    moving: Image.Image
    affine: Affine = field(default_factory=lambda: np.eye(3))
    exposure: Exposure = field(default_factory=Exposure)
    resized: bool = False

    @classmethod
    def of_one_size(cls, fixed: Image.Image, moving: Image.Image) -> Self:
        """Pair two pictures at the highest resolution that both have."""
        size = min(fixed.width, moving.width), min(fixed.height, moving.height)
        one, other = (
            picture if picture.size == size else picture.resize(size, Image.Resampling.LANCZOS)
            for picture in (fixed, moving)
        )
        return cls(one, other, resized=fixed.size != moving.size)

    def registered(self, working: Planes) -> Self:
        """Refine the map and exposure that were found for `working`, a small copy of `fixed`."""
        enlargement = np.divide(self.fixed.size, working.shape[:0:-1])
        pair, places = self, _detailed_places(working.mean(axis=0))
        for level in range(int(math.log(max(enlargement.min(), 1), _ZOOM)), 0, -1):
            factor = _ZOOM**level
            fixed, moving = self.fixed.reduce(factor), self.moving.reduce(factor)
            small = Pair(fixed, moving, scaled(pair.affine, 1 / factor), self.exposure)
            pair = replace(pair, affine=scaled(small._refined(places).affine, factor))
        return pair._refined(places).snapped(_WHOLE)

    def snapped(self, pixels: float) -> Self:
        """Take a map that is within `pixels` of a whole shift for one."""
        whole = _whole_shift(self.affine)
        corners = np.array(list(itertools.product(*((0, side) for side in self.fixed.size), [1])))
        is_whole = np.abs(corners @ (self.affine - whole).T).max() < pixels
        return replace(self, affine=whole) if is_whole else self

    def keeps_shapes(self, fixed_size: tuple[int, int], moving_size: tuple[int, int]) -> bool:
        """Say whether the map is a similarity, at the pictures' own sizes or in one's frame."""
        one, other = (np.divide(size, self.fixed.size) for size in (fixed_size, moving_size))
        stretch = min(
            np.linalg.cond(after[:, np.newaxis] * self.affine[:2, :2] / before)
            for before, after in ((one, other), (one, one), (other, other))
        )
        return bool(stretch <= 1 + _STRETCH + 1 / min(self.fixed.size))

    def covers(self, *, moving: bool = False) -> bool:
        """Say whether nearly all of `fixed`, or of `moving`, lies inside the other picture."""
        affine = np.linalg.inv(self.affine).astype(float) if moving else self.affine
        xs, ys = np.outer(self.fixed.size, (np.arange(_GRID) + 0.5) / _GRID)
        return bool(self._is_inside(affine, xs, ys, -_FEW_PIXELS).mean() >= 1 - _UNCOMPARED)

    def residual(self) -> sparse.csr_array:
        """Give `residual` for the whole of `fixed`, in whole grey levels.

        If much of it lies outside `moving`, that part is compared with `moving` as it lies.
        """
        (width, height), bands, covered = self.fixed.size, [], self.covers()
        # Halfway between the two exposures, so that a low gain cannot flatten a mark.
        scale = np.float32(self.exposure.gain**-0.5)
        resampled = self.resized or not np.array_equal(self.affine, _whole_shift(self.affine))
        for top, bottom in spans(height):
            band = np.zeros((bottom - top, width), np.uint8)
            for left, right in spans(width):
                x, y = max(left - REACH, 0), max(top - REACH, 0)
                box = x, y, min(right + REACH, width), min(bottom + REACH, height)
                moved = self.moved(box, self.affine)
                if not covered:
                    xs, ys = np.arange(x, box[2]) + 0.5, np.arange(y, box[3]) + 0.5
                    outside = ~self._is_inside(self.affine, xs, ys, -_FEW_PIXELS)
                    np.copyto(moved, planes_of(self.moving.crop(box)), where=outside)
                one, other = self.exposure.apply(planes_of(self.fixed.crop(box)), moved)
                np.copyto(other, one, where=np.isnan(other))
                found = residual(one * scale, other * scale, resampled=resampled)
                found = found[top - y : bottom - y, left - x : right - x]
                band[:, left:right] = np.rint(found).clip(max=255)
            bands.append(sparse.csr_array(band if band.any() else band.shape, dtype=np.uint8))
        return sparse.vstack(bands, format="csr")

    def _refined(self, places: Any) -> Self:
        """Fit the map, and then the exposure, to windows around `(x, y)` shares of the frame."""
        size = np.array(self.fixed.size)
        window = np.minimum(size, _WINDOW)
        corners = np.unique((places * size - window / 2).clip(0, size - window).astype(int), axis=0)
        boxes = [tuple(box) for box in np.hstack([corners, corners + window]).tolist()]
        fixed = np.stack([planes_of(self.fixed.crop(box)) for box in boxes])

        def moved(affine: Affine) -> Any:
            return np.stack([self.moved(box, affine) for box in boxes])

        def brightness(windows: Any) -> Any:
            return _smoothed(windows.mean(axis=1))

        def read(affine: Affine) -> Any:
            return brightness(self.exposure.apply(fixed, moved(affine))[1])

        still, shape = brightness(fixed.clip(*self.exposure.recorded)), self.fixed.size[::-1]
        start, least = self.affine[np.newaxis], _MISFIT_SHARE * float(fixed.std())
        (affine,) = refine(still, corners, shape, lambda _, maps: read(maps[0]), start, least)
        if np.array_equal(self.affine, np.eye(3)):  # which a mark on a plain image pulls aside
            before, after = (np.square(read(each) - still) for each in (self.affine, affine))
            seen = np.isfinite(after)
            affine = affine if _AS_GOOD * after[seen].sum() < before[seen].sum() else self.affine
        # Blurred black and white fit a higher gain as well, so a change must be clearly better.
        windows = _smoothed(fixed), _smoothed(moved(affine))
        lines = Exposure(), self.exposure, fit_exposure(*windows)
        misfits = [np.nansum(np.abs(np.subtract(*line.apply(*windows)))) for line in lines]
        exposure = lines[np.argmax(np.less_equal(misfits, _AS_GOOD * min(misfits)))]
        return replace(self, affine=affine, exposure=exposure)

    def moved(self, box: Box, affine: Affine) -> Planes:
        """Read a box of the fixed frame from `moving`, with NaN where that shows nothing."""
        left, top, right, bottom = box
        if np.array_equal(affine, _whole_shift(affine)):
            x0, y0 = affine[:2, 2].tolist()
            part = self.moving.crop((left + x0, top + y0, right + x0, bottom + y0))
            planes = planes_of(part)
            if x0 == y0 == 0 and self.fixed.size == self.moving.size:
                return planes
        else:
            corners = affine[:2] @ [[left, left, right, right], [top, bottom, top, bottom], [1] * 4]
            start = (corners.min(axis=1) - _BORDER).clip(0, np.subtract(self.moving.size, 1))
            start = start.astype(int)
            stop = (corners.max(axis=1) + _BORDER + 1).clip(start + 1, self.moving.size).astype(int)
            local = affine.copy()
            local[:2, 2] = corners[:, 0] - start
            part = self.moving.crop((*start.tolist(), *stop.tolist()))
            planes = warp_cubic(planes_of(part), local, (bottom - top, right - left))
        if not self._is_seen(affine, np.array([left, right]), np.array([top, bottom])).all():
            seen = self._is_seen(affine, np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5)
            planes[:, ~seen] = np.nan
        return planes

    def _is_seen(self, affine: Affine, xs: Any, ys: Any) -> Any:
        """Say which places of a grid lie well inside both pictures."""
        return self._is_inside(affine, xs, ys, min(_BORDER, min(self.fixed.size) // 16))

    def _is_inside(self, affine: Affine, xs: Any, ys: Any, border: int) -> Any:
        """Say which places of a grid lie at least `border` pixels inside both pictures."""
        seen = np.ones((len(ys), len(xs)), bool)
        for row, length in zip(
            [*np.eye(2, 3), *affine[:2]], self.fixed.size + self.moving.size, strict=True
        ):
            at = np.add.outer(row[1] * ys + row[2], row[0] * xs)
            seen &= (at >= border) & (at <= length - border)
        return seen


def _whole_shift(affine: Affine) -> Affine:
    return np.column_stack([np.eye(3, 2), np.rint(affine[:, 2])])


def spans(length: int) -> Iterable[tuple[int, int]]:
    """Cut a length evenly into tiles, which start on JPEG's blocks."""
    side = 16 * math.ceil(length / math.ceil(length / _TILE) / 16)
    return itertools.pairwise([*range(0, length, side), length])


def picture_of(planes: Planes) -> Image.Image:
    """Give `(channel, y, x)` levels as a picture."""
    levels = np.rint(planes).clip(0, 255).astype(np.uint8)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))


def planes_of(picture: Image.Image) -> Planes:
    """Give a picture as `(channel, y, x)` levels."""
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1).astype(np.float32, order="C")


def _smoothed(windows: Any) -> Any:
    return ndimage.gaussian_filter(windows, 1, truncate=2, axes=(-2, -1))


def _detailed_places(plane: Any) -> Any:
    """Find the steepest place in each cell of a grid, as `(x, y)` shares of the frame."""
    slope, places = np.hypot(*np.gradient(plane)), []
    cells = (np.array_split(np.arange(side), _WINDOWS) for side in plane.shape)
    for rows, columns in itertools.product(*cells):
        y, x = np.unravel_index(slope[np.ix_(rows, columns)].argmax(), (len(rows), len(columns)))
        places.append((columns[x] + 0.5, rows[y] + 0.5))
    return np.divide(places, plane.shape[::-1])
