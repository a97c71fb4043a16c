"""Arithmetic on upright boxes, as arrays that end in `(left, top, right, bottom)`."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]


def around(centres: NDArray[np.floating], extents: NDArray[np.floating]) -> Boxes:
    """Make boxes from their centres, and their widths and heights."""
    return np.concatenate([centres - extents / 2, centres + extents / 2], axis=-1, dtype=np.float64)


def centres(boxes: Boxes) -> NDArray[np.float64]:
    """Give each one's middle, as `(x, y)`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Boxes) -> NDArray[np.float64]:
    """Give each one's width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def aspects(boxes: Boxes) -> NDArray[np.float64]:
    """Give each one's width over its height."""
    return sides(boxes)[..., 0] / sides(boxes)[..., 1]


def areas(boxes: Boxes) -> NDArray[np.float64]:
    """Give each one's area."""
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def shared_area(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Give the areas of intersection, with broadcasting."""
    across, down = (  # one at a time, since NumPy is slow along an axis of two
        (np.minimum(a[..., at + 2], b[..., at + 2]) - np.maximum(a[..., at], b[..., at])).clip(0)
        for at in (0, 1)
    )
    return np.asarray(across * down)


def overlap(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Give the intersection over union, with broadcasting.

    >>> overlap(np.array([0, 0, 2, 2]), np.array([[1, 0, 4, 2], [5, 5, 6, 6]]))
    array([0.25, 0.  ])
    """
    shared = shared_area(a, b)
    return np.asarray(shared / (areas(a) + areas(b) - shared))
