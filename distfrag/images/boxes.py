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
    return np.asarray(sides(boxes).prod(axis=-1))


def shared_area(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Give the areas of intersection, with broadcasting."""
    common = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(common.clip(0).prod(axis=-1))


def overlap(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Give the intersection over union, with broadcasting.

    >>> overlap(np.array([0, 0, 2, 2]), np.array([[1, 0, 4, 2], [5, 5, 6, 6]]))
    array([0.25, 0.  ])
    """
    shared = shared_area(a, b)
    return np.asarray(shared / (areas(a) + areas(b) - shared))
