"""Find how a part is shifted, scaled and turned, by any angle, against a picture of a good one."""

import math
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.differences.registration import (
    best_shifts,
    detail,
    likenesses,
    refine_planes,
    rotation,
    scaled,
)
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Affine, Plane, warp_each

#: Planes match if their detail correlates this well. Chance does less, from so many pixels a side.
MATCH, SMALLEST = 0.4, 16
#: Turns and scales are tried at about this many pixels a side, in these steps.
_COARSE, _TURN_STEP, _ZOOM_STEP = 32, math.radians(8), 0.1
#: So many of the best turns are refined, since a part may look much the same upside down.
_CANDIDATES = 4
#: A part is round if most turns fit this share as well as the best. Only fine detail tells them
#: apart, so all are refined at full size.
_ROUND = 0.8
#: A shift is preferred to none, and a turn to a shift, if it leaves this share of the misfit.
_SHIFT_BETTER, _TURN_BETTER = 0.9, 0.75


class Leeway(NamedTuple):
    """The size of a pose, or the most that is allowed."""

    shift: float  # of the centre, as a share of the frame
    turn: float  # radians
    zoom: float  # the logarithm of the scale

    @classmethod
    def of(cls, pose: Affine, fixed: tuple[int, ...], moving: tuple[int, ...]) -> Self:
        """Measure a similarity between frames of two shapes."""
        centre = np.array(fixed[::-1]) / 2
        offset = np.linalg.solve(pose, [moving[1] / 2, moving[0] / 2, 1])[:2] - centre
        linear = complex(*pose[:2, 0])
        shift = float(np.abs(offset / (2 * centre)).max())
        return cls(shift, abs(math.atan2(linear.imag, linear.real)), abs(math.log(abs(linear))))

    @classmethod
    def learnt(cls, seen: Iterable[Self]) -> Self:
        """Allow what good parts show, with a margin that is wider the fewer they are."""
        sizes = np.array(list(seen))
        widest = (1.5 + 3 / len(sizes)) * sizes.max(axis=0)
        return cls(*widest.clip(_LEAST, ANY).tolist())


#: The widest search, the narrowest, and none.
ANY, _LEAST, NONE = Leeway(0.4, math.pi, 0.35), Leeway(0.08, math.radians(10), 0.1), Leeway(0, 0, 0)


def find_pose(fixed: Plane, moving: Plane, leeway: Leeway) -> tuple[Affine, float]:
    """Find the similarity that takes places in `fixed` to the same places in `moving`.

    Parameters
    ----------
    fixed, moving : (y, x)
        About a hundred pixels a side, in any exposure.
    leeway
        Poses beyond it are not considered.

    Returns
    -------
    pose
        If nothing matches better, it only lays one centre on the other.
    likeness
        The correlation of the planes' detail in that pose.
    """
    coarse = max(min(fixed.shape) // _COARSE, 1)
    levels = {
        factor: (detail(fixed, factor), detail(moving[np.newaxis], factor))
        for factor in dict.fromkeys([coarse, (coarse + 1) // 2, 1])
    }
    best = _centred(np.eye(3), fixed.shape, moving.shape)
    best[:2, 2] = np.rint(best[:2, 2])
    misfit = 1 - likenesses(*levels[1], best[np.newaxis]).item()
    as_it_lies = best, 1 - misfit
    if leeway == NONE:
        return as_it_lies

    # Reduced, the holes of a board or the threads of a cloth all look alike.
    lying = np.nan_to_num(warp_each(levels[1][1], best[np.newaxis], fixed.shape))
    shifted = best @ best_shifts(levels[1][0], lying, leeway.shift)[0]
    turns = scaled(np.array([*_turns(*levels[coarse], leeway)]), coarse)
    for factor in list(levels)[:-1] if len(turns) <= _CANDIDATES else ():
        turns = scaled(refine_planes(*levels[factor], scaled(turns, 1 / factor)), factor)
    refined = refine_planes(*levels[1], np.concatenate([shifted, turns]))
    poses = np.array([similarity(pose, fixed.shape) for pose in refined])
    sizes = [Leeway.of(pose, fixed.shape, moving.shape) for pose in poses]
    allowed = np.less_equal(sizes, leeway).all(axis=1)
    errors = np.where(allowed, 1 - likenesses(*levels[1], poses), np.inf)
    fits = list(zip(errors.tolist(), poses, strict=True))
    error, pose = min(fits, key=itemgetter(0))
    upright = [
        fit for fit in fits if fit[0] < _SHIFT_BETTER * misfit and _turn(fit[1]) <= _LEAST.turn
    ]
    misfit, best = min(upright, key=itemgetter(0), default=(misfit, best))
    if error < _TURN_BETTER * misfit:
        misfit, best = error, pose
    return (best, 1 - misfit) if 1 - misfit >= MATCH else as_it_lies


def similarity(affine: Affine, shape: tuple[int, ...]) -> Affine:
    """Take the stretch and shear out of a map, keeping where it sends the middle of a frame."""
    (a, b), (c, d) = affine[:2, :2]
    linear = np.array([[a + d, b - c], [c - b, a + d]]) / 2
    centre = np.array([shape[1] / 2, shape[0] / 2, 1])
    return np.vstack(
        [np.column_stack([linear, affine[:2] @ centre - linear @ centre[:2]]), [0, 0, 1]]
    )


def _turn(pose: Affine) -> float:
    return abs(math.atan2(pose[1, 0], pose[0, 0]))


def _turns(fixed: Plane, moving: Planes, leeway: Leeway) -> Iterator[Affine]:
    """Try every turn and scale with its best shift. Give those that beat the neighbouring turns."""
    turns, zooms = _steps(leeway.turn, _TURN_STEP), np.exp(_steps(leeway.zoom, _ZOOM_STEP))
    poses = [
        _centred(rotation(turn) * [zoom, zoom, 1], fixed.shape, moving.shape[1:])
        for turn in turns
        for zoom in zooms
    ]
    planes = np.nan_to_num(warp_each(moving, np.array(poses), fixed.shape))
    shifts, products = best_shifts(fixed, planes, leeway.shift)
    fits = (products / (np.linalg.norm(planes, axis=(1, 2)) + 1e-6)).reshape(len(turns), -1)
    fit = fits.max(axis=1)
    peaks = np.flatnonzero(fit >= np.maximum(np.roll(fit, 1), np.roll(fit, -1)))
    worthy = peaks[np.argsort(-fit[peaks], kind="stable")[:_CANDIDATES]]
    if len(turns) > 2 * _CANDIDATES and np.median(fit) > _ROUND * fit.max():
        worthy = np.arange(len(turns))
    for turn in worthy:
        index = turn * len(zooms) + fits[turn].argmax()
        yield poses[index] @ shifts[index]


def _steps(most: float, step: float) -> NDArray[np.float64]:
    count = int(most / step)
    return np.linspace(-count * step, count * step, 2 * count + 1)


def _centred(linear: Affine, fixed: tuple[int, ...], moving: tuple[int, ...]) -> Affine:
    """Add the shift that takes the centre of one frame to that of the other."""
    pose = linear.copy()
    pose[:2, 2] = (moving[::-1] - linear[:2, :2] @ fixed[::-1]) / 2
    return pose
