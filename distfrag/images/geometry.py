"""Geometry. Every change of coordinates is one of scikit-image's affine transforms.

Points are `(x, y)`, with y downwards. Angles are in degrees, and clockwise as seen.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from skimage import transform  # it loads much of SciPy, which most predictions never need
lazy from skimage.transform import AffineTransform


def affine(**parameters: Any) -> AffineTransform:
    """Make a transform from its scale, rotation, shear and translation, or from its matrix."""
    library: Any = transform
    made: AffineTransform = library.AffineTransform(**parameters)
    return made


def onto(size: Sequence[int], frame: Sequence[int] | NDArray[Any]) -> AffineTransform:
    """Map a picture of some width and height onto the box `frame` of another."""
    scale = np.subtract(frame[2:], frame[:2]) / size
    return affine(scale=scale, translation=frame[:2])


def about(centre: ArrayLike, linear: ArrayLike) -> AffineTransform:
    """Apply a 2 x 2 matrix, but keep `centre` in its place."""
    matrix = np.eye(3)
    matrix[:2, :2] = linear
    matrix[:2, 2] = centre - matrix[:2, :2] @ np.asarray(centre)
    return affine(matrix=matrix)


def turn(centre: ArrayLike, degrees: float) -> AffineTransform:
    """Turn about a point.

    >>> turn((1, 1), 90)([(3, 1)]).round()
    array([[1., 3.]])
    """
    return about(centre, affine(rotation=np.radians(degrees)).params[:2, :2])


def corners(boxes: NDArray[np.integer], degrees: NDArray[np.integer]) -> NDArray[np.float64]:
    """Outline boxes `(left, top, right, bottom)`, each turned about its own centre.

    The result is `(box, corner, x or y)`, clockwise from what was the top left.
    """
    points = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float64)
    centres = points.mean(axis=1, keepdims=True)
    for angle in np.unique(degrees):
        own = degrees == angle
        offsets = turn((0, 0), angle)((points - centres)[own].reshape(-1, 2))
        points[own] = centres[own] + offsets.reshape(-1, 4, 2)
    return points


def warp(
    planes: NDArray[Any], origin: AffineTransform, *, order: int = 3, shape: Sequence[int] = ()
) -> NDArray[np.float32]:
    """Resample `planes[..., y, x]`, taking each pixel from where `origin` maps its indices.

    Beyond the edges, the edge pixels are repeated. `order` is that of the interpolation, and
    `shape` the result's height and width, if they differ.
    """
    library: Any = transform
    stack = np.moveaxis(planes.reshape(-1, *planes.shape[-2:]).astype(np.float32), 0, 2)
    shape = *planes.shape[:-2], *(shape or planes.shape[-2:])
    warped = library.warp(stack, origin, None, shape[-2:], order, mode="edge", clip=False)
    return np.ascontiguousarray(np.moveaxis(warped, 2, 0).reshape(shape).clip(0, 255))
