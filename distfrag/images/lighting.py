"""The channels that lighting hardly changes: fine detail, gradient and edges.

The loops add in a fixed order, so that every processor gives the same bits.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import inlined, kernel, step

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

#: Added to a local contrast, in units of log intensity, so that noise is not stretched.
_NOISE = np.float32(0.02)
#: The blur radii of the three channels, in pixels. They were chosen by validation.
_SIGMAS = 1, 1.5, 4
#: Each channel's grey level for no difference, and its gain, which fills the range of a byte.
_MIDDLE, _FINE_GAIN, _GRADIENT_GAIN, _EDGE_GAIN = map(np.float32, (128, 50, 32, 32))
_ZERO, _HALF, _WHITE, _TINY = map(np.float32, (0, 0.5, 255, 1e-9))


def lighting_free(log: Floats, out: Bytes) -> None:
    """Describe log intensities by their local differences, each divided by their size nearby.

    Parameters
    ----------
    log : ndarray of shape (image, y, x)
    out : ndarray of shape (image, channel, y, x)
        Its channels 1 to 3 receive the fine detail, the gradient and the edges.
    """
    height, width = log.shape[1:]
    narrow, middling, wide = map(_gaussian, _SIGMAS)
    margin = 2 * len(wide)
    planes = np.empty((5, height, width), np.float32)
    work = np.zeros((2, (height + margin) * (width + margin)), np.float32)
    _lighting_free(log, out, narrow, middling, wide, planes, work)


@cache
def _gaussian(sigma: float) -> Floats:
    """Give the weights at offsets from 0 to three deviations."""
    weights = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / sigma) ** 2)
    return np.asarray(weights / (2 * weights.sum() - 1), np.float32)


@kernel
def _lighting_free(
    logs: Floats,
    out: Bytes,
    narrow: Floats,
    middling: Floats,
    wide: Floats,
    planes: Floats,
    work: Floats,
) -> None:
    dy, dx, size, local, fine = planes[0], planes[1], planes[2], planes[3], planes[4]
    height, width = dy.shape
    for image in range(len(logs)):
        log = logs[image]
        _blur(log, narrow, local, work)
        for y in range(height):
            for x in range(width):
                fine[y, x] = log[y, x] - local[y, x]
                size[y, x] = abs(fine[y, x])
        _blur(size, narrow, local, work)
        for y in range(height):
            for x in range(width):
                level = _MIDDLE + _FINE_GAIN * fine[y, x] / (local[y, x] + _NOISE)
                out[image, 1, y, x] = _byte(level)

        _gradient(log, dy, dx, size)
        _blur(size, middling, local, work)
        for y in range(height):
            for x in range(width):
                along = _towards(dy[y, x], y) + _towards(dx[y, x], x)
                level = _MIDDLE + _GRADIENT_GAIN * along / (local[y, x] + _NOISE)
                out[image, 2, y, x] = _byte(level)

        _blur(size, wide, local, work)
        for y in range(height):
            for x in range(width):
                local[y, x] = _HALF / ((size[y, x] + _HALF * _TINY) * (local[y, x] + _NOISE))
        _edges(dy, dx, local, fine, out[image, 3])


@step
def _gradient(log: Floats, dy: Floats, dx: Floats, size: Floats) -> None:
    """Take central differences, and one-sided ones at the borders."""
    height, width = log.shape
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        scale = np.float32(1 / (below - above))
        for x in range(width):
            dy[y, x] = scale * (log[below, x] - log[above, x])
        for x in range(width - 2):
            dx[y, x + 1] = _HALF * (log[y, x + 2] - log[y, x])
        dx[y, 0], dx[y, -1] = log[y, 1] - log[y, 0], log[y, -1] - log[y, -2]
        for x in range(width):
            size[y, x] = np.sqrt(dy[y, x] * dy[y, x] + dx[y, x] * dx[y, x])


@step
def _edges(dy: Floats, dx: Floats, weight: Floats, work: Floats, out: Bytes) -> None:
    """Give each corner of a block the block's edge energy in the direction of that corner."""
    height, width = out.shape
    out[-1, :] = out[:, -1] = 0  # an odd row or column is in no block
    left, right = work[0], work[1]
    for y in range(height // 2 * 2):
        left[:] = right[:] = 0
        for row in range(y & ~1, (y & ~1) + 2):
            for x in range(width):
                down = _towards(dy[row, x], y)
                before, after = max(down - dx[row, x], _ZERO), max(down + dx[row, x], _ZERO)
                left[x] += before * before * weight[row, x]
                right[x] += after * after * weight[row, x]
        for block in range(width // 2):
            x = 2 * block
            out[y, x] = _byte(_EDGE_GAIN * (left[x] + left[x + 1]))
            out[y, x + 1] = _byte(_EDGE_GAIN * (right[x] + right[x + 1]))


@step
def _blur(plane: Floats, weights: Floats, out: Floats, work: Floats) -> None:
    """Blur a plane whose borders go on for ever. Padded and flattened, it needs only long loops."""
    (height, width), reach = plane.shape, len(weights) - 1
    padded, blurred, stride = work[0], work[1], width + 2 * reach
    for y in range(height + 2 * reach):
        source, row = plane[min(max(y - reach, 0), height - 1)], padded[y * stride :]
        row[:reach], row[reach + width : stride], inner = source[0], source[-1], row[reach:]
        for x in range(width):
            inner[x] = source[x]
    _convolve(padded, weights, stride, blurred[: height * stride])
    _convolve(blurred, weights, 1, padded[: height * stride - 2 * reach])
    for y in range(height):
        row = padded[y * stride :]
        for x in range(width):
            out[y, x] = row[x]


@step
def _convolve(values: Floats, weights: Floats, stride: int, out: Floats) -> None:
    reach = len(weights) - 1
    centre, weight = values[reach * stride :], weights[0]
    for i in range(len(out)):
        out[i] = weight * centre[i]
    for offset in range(1, reach + 1):
        before, after = values[(reach - offset) * stride :], values[(reach + offset) * stride :]
        weight = weights[offset]
        for i in range(len(out)):
            out[i] += weight * (before[i] + after[i])


@inlined
def _towards(difference: np.float32, place: int) -> np.float32:
    """Sign a difference by whether a pixel is the second of its block along that axis."""
    return difference if place & 1 else -difference


@inlined
def _byte(level: np.float32) -> np.uint8:
    return np.uint8(np.int32(min(max(np.rint(level), _ZERO), _WHITE)))
