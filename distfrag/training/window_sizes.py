"""Size a finder's window and pyramid by the training boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.images.boxes import Boxes, areas, aspects
from distfrag.images.pyramid import MOST_LEVEL_PIXELS
from distfrag.model.windows import SlidingWindow

#: The subject's area in a window. Its sides differ at most by the second factor.
_WINDOW_PIXELS, _MOST_ELONGATED = 1400, 8
#: A pyramid's largest level has twice the pixels that usual subjects need, and at least the first
#: number. Crops tell nothing of that, so they get the second, which finds 1% of a photo.
_LEVEL_PIXELS, _CROPS_LEVEL_PIXELS = 2**16, 2**17
#: A subject is of a usual size down to this share of the smallest one's side.
_SMALLER = 0.6
#: A box with under this share of the median's area may be a slip, and does not size the pyramid.
_SLIP = 1 / 25
#: A window also shows so many pixels around its subject, whose outline is evidence too.
_CONTEXT = 3
#: A turned finder tries so many angles.
TURNS = 20


class Pose(NamedTuple):
    """How a subject lies in its box."""

    turn: int
    extent: NDArray[np.float64]  # the box's width and height, in the window's pixels


def level_pixels(subjects: NDArray[np.number], photos: NDArray[np.number]) -> int:
    """Size a pyramid's largest level, from the areas of training subjects and of their photos."""
    if np.array_equal(subjects, photos):
        return _CROPS_LEVEL_PIXELS
    return min(max(2 * _usual_pixels(subjects, photos), _LEVEL_PIXELS), MOST_LEVEL_PIXELS)


def _usual_pixels(subjects: NDArray[np.number], photos: NDArray[np.number]) -> int:
    share = _smallest(subjects / photos) * _SMALLER**2
    return min(round(_WINDOW_PIXELS / share), MOST_LEVEL_PIXELS)


def _smallest(sizes: NDArray[np.number]) -> float:
    return float(sizes[sizes >= _SLIP * np.median(sizes)].min())


def sliding_window(boxes: Boxes, photos: Boxes, *, turned: bool) -> SlidingWindow:
    """Size the window and the pyramid for subjects in `boxes`, each in one of `photos`."""
    aspect = aspects(boxes[elongations(boxes).argmax()]) if turned else np.median(aspects(boxes))
    root = math.sqrt(np.clip(aspect, 1 / _MOST_ELONGATED, _MOST_ELONGATED))
    width, height = (2 * round(math.sqrt(_WINDOW_PIXELS) * f / 2) for f in (root, 1 / root))
    most, smallest = level_pixels(areas(boxes), areas(photos)), _smallest(areas(boxes))
    # The upright box around a turned subject, if that is between a rectangle and an ellipse.
    angles = np.linspace(0, 2 * np.pi, TURNS if turned else 1, endpoint=False)[:, np.newaxis]
    along, across = np.abs([np.cos(angles) * (width, height), np.sin(angles) * (height, width)])
    crops = np.array_equal(boxes, photos)
    return SlidingWindow(
        height + 2 * _CONTEXT * (not crops),
        width + 2 * _CONTEXT * (not crops),
        (along + across + np.hypot(along, across)) / 2,
        most if crops else _usual_pixels(areas(boxes), areas(photos)),
        most,
        most_scale=max(1.0, math.sqrt(_WINDOW_PIXELS / smallest) / _SMALLER),
    )


def elongations(boxes: Boxes) -> NDArray[np.float64]:
    """Say how far boxes are from square. The furthest holds a subject that lies along an axis."""
    return np.abs(np.log(aspects(boxes)))


def measured_extents(poses: Sequence[Pose]) -> NDArray[np.float64]:
    """Estimate the subject's upright box at each turn, from the boxes at similar turns.

    A box's height is the width that it would have after a quarter turn.
    """
    turns = np.array([pose.turn for pose in poses])[:, np.newaxis] + (0, TURNS // 4)
    apart = 2 * np.pi / TURNS * (np.arange(TURNS)[:, np.newaxis] - turns.ravel())
    weights = np.exp(8 * np.cos(2 * apart))  # a von Mises kernel of about 10 degrees
    widths = weights @ np.ravel([pose.extent for pose in poses]) / weights.sum(axis=1)
    return np.stack([widths, np.roll(widths, -TURNS // 4)], axis=1)
