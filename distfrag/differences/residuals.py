"""What is left of the difference between two aligned images, once noise is allowed for."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from distfrag.differences.retina import Planes
from distfrag.differences.warping import smoothed

#: Images are compared after averaging squares of these sizes. The first finds specks, and the
#: last faint stains. For each: the least and the most grey levels that may be put down to noise.
_NOISE_BOUNDS = {1: (6, 20), 2: (4, 12), 4: (3, 9)}
#: Within those bounds, noise reaches this many standard deviations.
_DEVIATIONS = 6
#: Clipped to black or white, noise also moves the mean, which no averaging undoes: by this many
#: deviations of the smoothed noise, for each pixel of the squares' side.
_CLIPPING_BIAS = 2
#: The deviation of smoothed white noise, over the 90th percentile of what smoothing removes.
_NOISE_RATIO = 0.285
#: Resampling errs by a share of the contrast within 3 pixels, and JPEG by a share of that within
#: 7. It is that of whichever image has less, so that a mark in one does not excuse itself.
_RESAMPLING, _RINGING = 0.16, 0.04
#: Without resampling, no edge is allowed more than this many times the error of most. So between
#: lossless copies, a mark on an edge counts like any other.
_WORST_EDGE = 30
#: An image with a shorter side than this is all edges, whose changes would pass for noise and
#: resampling. Those allowances shrink with it.
_SMALL = 56
#: The margin that a tile needs for its residual to be that of the whole image, near enough.
REACH = 16

#: JPEG's brightness and two colour differences, of which it stores the latter at half the size.
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


def residual(one: Planes, other: Planes, *, resampled: bool = True) -> NDArray[np.float32]:
    """Measure the difference that noise, compression and resampling do not explain.

    Parameters
    ----------
    one, other : (channel, y, x)
        Grey or RGB images in one frame and exposure.
    resampled
        Whether either was interpolated to get there.

    Returns
    -------
    (y, x)
        The smoothed difference in grey levels, or 0 where it is explained.

    Examples
    --------
    >>> plain = np.full((1, 9, 9), 100, np.float32)
    >>> speck = plain.copy()
    >>> speck[0, 4, 4] = 200
    >>> float(residual(plain, speck)[4, 4]), bool(residual(plain, plain + 1).any())
    (25.0, False)
    """
    height, width = one.shape[1:]
    unexplained, pair = np.zeros((height, width), np.float32), np.stack([one, other])
    if np.array_equal(one, other):
        return unexplained
    if len(one) > 1:
        pair = (_YCBCR @ pair.reshape(2, 3, -1)).reshape(pair.shape)
    leniency = min(1, math.sqrt(height * width) / _SMALL)
    for size in _NOISE_BOUNDS:
        pair = _halved(pair) if size > 1 else pair
        found = _beyond_tolerance(pair if size > 1 else pair[:, :1], size, leniency, resampled)
        if found.any():
            found = found.repeat(size, axis=0).repeat(size, axis=1)[:height, :width]
            np.maximum(unexplained, found, out=unexplained)
    return unexplained


def max_pooled(found: sparse.csr_array, shape: tuple[int, ...]) -> NDArray[Any]:
    """Reduce a residual to `shape` by taking maxima, so that small marks keep their strength."""
    pooled, entries = np.zeros(shape, found.dtype), found.tocoo()
    places = zip(entries.coords, shape, found.shape, strict=True)
    np.maximum.at(
        pooled, tuple(((at + 0.5) * new / old).astype(int) for at, new, old in places), entries.data
    )
    return pooled


def _beyond_tolerance(pair: Any, size: int, leniency: float, resampled: bool) -> Any:
    """Give the difference of `pair[image, channel, y, x]` where it is too large, and else 0."""
    raw, (least, most) = pair[0] - pair[1], _NOISE_BOUNDS[size]
    smooth = smoothed(raw)
    difference, tolerance = np.abs(smooth), np.full((len(raw), 1, 1), least, np.float32)
    sample = np.s_[:, :: (stride := 1 + min(raw.shape[1:]) // 48), ::stride]
    # Each allowance is worked out only if the cheaper ones do not suffice.
    if (difference > tolerance).any():
        removed = np.abs(raw[sample] - smooth[sample]).reshape(len(raw), -1)
        noise = _NOISE_RATIO * _percentile_90(removed)
        reach = (_DEVIATIONS + _CLIPPING_BIAS * size) * noise
        tolerance[:, 0, 0] = np.maximum(leniency * np.minimum(reach, most), least)
    if (difference > tolerance).any():
        around = smoothed(pair, 7)
        high, low = (_extreme(choose, around, (1, 2, 3)) for choose in (np.maximum, np.minimum))
        near = (high - low)[..., 4:-4, 4:-4]
        far = _extreme(np.maximum, high, (4, 4)) - _extreme(np.minimum, low, (4, 4))
        allowed = leniency * (_RESAMPLING * near + _RINGING * far).max(axis=1).min(axis=0)
        if not resampled and (edges := allowed[sample[1:]] > least).any():
            used = difference[sample].max(axis=0)[edges] / allowed[sample[1:]][edges]
            allowed *= min(1, _WORST_EDGE * _percentile_90(used))
        tolerance = tolerance + allowed
    return (difference * (difference > tolerance)).max(axis=0)


def _percentile_90(values: Any) -> Any:
    return np.sort(values)[..., values.shape[-1] * 9 // 10]


# These filters work on slices, which is several times as fast as scipy.ndimage.


def _extreme(choose: np.ufunc, planes: Any, steps: tuple[int, ...]) -> Any:
    """Widen a running maximum or minimum by each of `steps` pixels, which the planes lose."""
    for step in steps:
        planes = choose(planes[..., step:, :], planes[..., :-step, :])
        planes = choose(planes[..., step:], planes[..., :-step])
    return planes


def _halved(pair: Any) -> Any:
    if any(odd := [side % 2 for side in pair.shape[2:]]):
        pair = np.pad(pair, [(0, 0), (0, 0), (0, odd[0]), (0, odd[1])], mode="edge")
    rows = pair[..., ::2, :] + pair[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4
