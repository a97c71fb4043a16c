"""Choose the values that become black and white when deep pixels are brought to 8 bits."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

#: The values that become black and white.
type Range = tuple[float, float]
#: A range for all images; or, for each, its robust range ("image") or its bit depth's ("depth").
type IntensityRange = Range | Literal["image", "depth"]

#: White, at the depths that cameras and scanners put into 16-bit files.
_TOPS = tuple(2**depth - 1 for depth in (8, 10, 12, 14, 16))
#: An image that is scaled to fewer grey levels has lost its detail.
_FEW_LEVELS = 32
#: Interpolation and noise take floats this far outside their depth's range.
_OVERSHOOT = 0.2
#: A range that is this many times as wide as some values leaves them few levels.
_CRUSHING = 256 // _FEW_LEVELS
#: {share: times}: that share of an image's pixels, at either end, are outliers if the gap before
#: them is so many times the range of the rest.
_TAILS = {0.01: 1, 0.1: _CRUSHING}
#: A picture with fewer distinct values is a drawing, and has no outliers.
_DRAWING = 8
#: Room at either end of a range, as a share of it, so that an outlier still stands out.
_MARGIN = 0.05
#: The most pixels that are sorted to measure a range, and to check that an image suits one.
_MEASURED, _CHECKED = 2**24, 2**14
#: One image in so many, at either end, is left out of a common range if it halves the contrast.
_ODD_ONE_IN = 20
#: And one in so many, if it leaves the others only a few levels.
_FAR_ONE_IN = 4


def robust_range(values: NDArray[Any]) -> Range | None:
    """Measure an image's range without its hot pixels, NaNs and no-data values.

    Parameters
    ----------
    values
        Pixels of any shape and numeric type.

    Returns
    -------
    Range or None
        That of the data's bit depth, or 0 to 1, if they fill half of it or lose nothing in it.
        Otherwise their own, with a margin. None if no value is finite.

    Examples
    --------
    >>> robust_range(np.arange(3000))
    (0.0, 4095.0)
    >>> robust_range(np.array([0, *range(30000, 30501), 65535]))
    (29975.0, 30525.0)
    """
    levels = _inliers(values, _MEASURED)
    if not len(levels):
        return None
    low, high = float(levels[0]), float(levels[-1])
    slack, tops = (_MARGIN, (1, *_TOPS)) if values.dtype.kind == "f" else (0, _TOPS)
    for top in tops:
        if -_MARGIN * top <= low and high <= top * (1 + slack):
            steps = levels * (255 / top)
            exact = np.abs(steps - np.rint(steps)).max() < 1e-3 and len(levels) > 1
            if high - low >= top / 2 or (exact and steps[-1] - steps[0] >= 0.5):
                return 0.0, float(top)
    margin = _MARGIN * (high - low)
    # Black stays at zero where that is near, since colours and shadows are ratios to it.
    return 0.0 if 0 <= low <= high - low else low - margin, high + margin


def depth_range(values: NDArray[Any]) -> Range:
    """Give the range of the narrowest usual depth that holds all values, or else their own.

    >>> depth_range(np.array([0, 2048])), depth_range(np.array([0.1, 0.5]))
    ((0, 4095), (0, 1))
    """
    numbers = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(numbers.min()), float(numbers.max())
    slack, tops = (_OVERSHOOT, (1, *_TOPS)) if values.dtype.kind == "f" else (0, _TOPS)
    if low < -slack * high:
        return low, high
    top = next((top for top in tops if high <= top * (1 + slack)), high)
    # Small fractions are not levels out of 255, which would round them all away.
    return 0, high if top > 1 and high < _FEW_LEVELS and (numbers % 1).any() else top


def joint_range(ranges: Iterable[Range | None]) -> IntensityRange:
    """Span several images' ranges, except a few that would halve the contrast of the rest.

    >>> joint_range([(10, 20), None, (15, 40)]), joint_range([])
    ((10, 40), 'image')
    """
    known = [each for each in ranges if each]
    if not known:
        return "image"
    far = max(1, len(known) // _FAR_ONE_IN) if len(known) > 2 else 0
    low, high = _span(known, far)
    reach = _CRUSHING / 2 * (high - low)
    if reach > 0:
        known = [r for r in known if low - reach <= r[0] and r[1] <= high + reach] or known
    whole, most = _span(known, 0), _span(known, len(known) // _ODD_ONE_IN)
    return whole if whole[1] - whole[0] <= 2 * (most[1] - most[0]) else most


def _span(ranges: list[Range], odd: int) -> Range:
    """Span ranges, without the `odd` lowest and highest ends."""
    lows, highs = (sorted(ends) for ends in zip(*ranges, strict=True))
    return lows[odd], highs[-1 - odd]


def range_for(values: NDArray[Any], wanted: IntensityRange) -> Range:
    """Give the range to scale an image by.

    A common range yields to the image's own where the image is in other units, and would come out
    blank or mostly clipped. Where it would merge an image's values into a few levels, it narrows
    around them, which keeps the image's brightness.
    """
    if wanted == "depth":
        return depth_range(values)
    if wanted != "image":
        black, white = wanted
        levels = _inliers(values, _CHECKED)
        if len(levels) < 2:
            return wanted
        low, high = float(levels[0]), float(levels[-1])
        inside = min(high, white) - max(low, black) >= (high - low) / 2
        blank = max(-low, high) < (white - black) / 255 * 1.5 and high > 0.2
        if inside and not blank:
            gain = min(len(levels) - 1, _FEW_LEVELS) / (255 * (high - low) / (white - black))
            if gain < 2:
                return wanted
            return low - max(low - black, 0) / gain, high + max(white - high, 0) / gain
    own = robust_range(values)
    return own if own and own[0] < own[1] else depth_range(values)


def _inliers(values: NDArray[Any], most: int) -> NDArray[np.float64]:
    """Sort the distinct finite values, as far from their bulk as they go without a wider gap."""
    step = int((values.size / most) ** (1 / min(2, values.ndim))) + 1
    sample = values[(slice(None, None, step),) * min(2, values.ndim)]
    distinct, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    levels = distinct.astype(np.float64)
    if len(levels) < _DRAWING:
        return levels
    # The two extremes are not counted, since any number of pixels may hold a no-data value.
    below = np.cumsum(counts[1:-1])
    kept = np.ones(len(levels), bool)
    with np.errstate(over="ignore"):
        steps = np.diff(levels)
        for tail, times in _TAILS.items():
            first, last = 1 + np.searchsorted(below, np.array([tail, 1 - tail]) * below[-1])
            if last - first >= _DRAWING // 2:
                parts = np.append(0, np.cumsum(steps > times * (levels[last] - levels[first])))
                kept &= parts == parts[first]
        return _larger_mode(levels[kept], counts[kept])


def _larger_mode(levels: NDArray[np.float64], counts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Keep the side of a gap that has more pixels, if the gap would crush both sides."""
    if len(levels) < _FEW_LEVELS:
        return levels
    cut = np.diff(levels).argmax() + 1
    lower, upper = levels[:cut], levels[cut:]
    larger = lower if counts[:cut].sum() >= counts[cut:].sum() else upper
    crushed = upper[0] - lower[-1] > _CRUSHING * (np.ptp(lower) + np.ptp(upper))
    return larger if crushed and len(larger) >= _FEW_LEVELS else levels
