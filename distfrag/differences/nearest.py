"""Measure how far each patch of an image is from the most similar patch nearby in another."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import kernel

Layer = NDArray[np.uint8]  # (channel, y, x)

#: A patch is a square of this side. Patches lie two pixels apart.
PATCH = 6
#: A patch is sought at most so many pixels from its place.
RADIUS = 4
#: What a layer needs beyond its edges for that.
_MARGIN = PATCH // 2 - 1 + RADIUS


def padded(layer: Layer) -> Layer:
    """Give a layer the even size and the margin that `nearest_distances` reads."""
    margins = [(_MARGIN, _MARGIN + side % 2) for side in layer.shape[1:]]
    return np.pad(layer, [(0, 0), *margins], mode="symmetric")


def nearest_distances(layer: Layer, others: Iterable[Layer], radius: int) -> NDArray[np.float32]:
    """Give the root mean squared difference between each patch and its nearest in `others`.

    Parameters
    ----------
    layer, others
        `padded` layers of one shape.
    radius
        How far a patch is sought, up to `RADIUS`.

    Returns
    -------
    (y, x)
        For the patch around each square of 2 x 2 pixels.
    """
    height, width = (side - 2 * _MARGIN for side in layer.shape[1:])
    least = np.full((height // 2, width), np.iinfo(np.int32).max, np.int32)
    rows = np.empty((4, layer.shape[2]), np.int32)
    for other in others:
        _lower(layer, other, radius, rows, least)
    return np.sqrt(least[:, ::2] / np.float32(PATCH * PATCH), dtype=np.float32)


@kernel
def _lower(
    layer: Layer, other: Layer, radius: int, rows: NDArray[np.int32], least: NDArray[np.int32]
) -> None:
    """Lower `least` to each shift's sums of squares.

    `rows` holds the squares of the last three pairs of rows, and then their sum.
    """
    width, columns = least.shape[1], rows[3]
    span = width + PATCH - 2
    for down in range(RADIUS - radius, RADIUS + radius + 1):
        for across in range(RADIUS - radius, RADIUS + radius + 1):
            for pair in range(len(least) + 2):
                squares, y = rows[pair % 3], 2 * pair
                squares[:] = 0
                for channel in range(len(layer)):
                    a, b = layer[channel, y + RADIUS, RADIUS:], other[channel, y + down, across:]
                    c = layer[channel, y + RADIUS + 1, RADIUS:]
                    d = other[channel, y + down + 1, across:]
                    for x in range(span):
                        upper, lower = (
                            np.int32(a[x] - np.int32(b[x])),
                            np.int32(c[x] - np.int32(d[x])),
                        )
                        squares[x] += np.int32(upper * upper + lower * lower)
                if pair < 2:
                    continue
                for x in range(span):
                    columns[x] = rows[0, x] + rows[1, x] + rows[2, x]
                best = least[pair - 2]
                for x in range(width - 1):
                    total = np.int32(0)
                    for step in range(PATCH):
                        total = np.int32(total + columns[x + step])
                    best[x] = min(best[x], total)
