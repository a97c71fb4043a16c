"""Give one image the exposure of another: a gain and an offset, and the clipping they cause."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import kernel

Levels = NDArray[np.float32]  # grey levels from 0 to 255, in any shape

#: Exposure is fitted to so many values, which agree if they are within so many levels.
_SAMPLE, _AGREEING, _MOST_GAIN = 5000, 10, 8
#: The first guesses run through the typical levels of two of so many bins.
_BINS = 13
#: Any two images agree once both are clipped to white. So an exposure must leave each this share
#: of its standard deviation.
_LEAST_KEPT = 0.5


class Exposure(NamedTuple):
    """The line that takes the moving image's grey levels to the fixed image's."""

    gain: float = 1
    offset: float = 0

    @property
    def recorded(self) -> tuple[float, float]:
        """The fixed image's levels that both can record. Beyond them, one says nothing."""
        return max(self.offset, 0), min(255 * self.gain + self.offset, 255)

    def apply(self, fixed: Levels, moving: Levels) -> tuple[Levels, Levels]:
        """Give both images in the fixed one's levels, clipped alike."""
        return fixed.clip(*self.recorded), (self.gain * moving + self.offset).clip(*self.recorded)


def fit_exposure(fixed: Levels, moved: Levels) -> Exposure:
    """Find the exposure under which most pixels agree, ignoring those that differ.

    Parameters
    ----------
    fixed, moved
        Registered images of one shape. NaN in `moved` marks pixels to leave out.

    Examples
    --------
    >>> ramp = np.arange(200, dtype=np.float32)
    >>> np.round(fit_exposure(ramp, ramp / 2 + 10), 3)
    array([  2., -20.])
    """
    inside = np.isfinite(moved)
    fixed, moved = fixed[inside], moved[inside]
    if not len(fixed):
        return Exposure()
    a, b = (levels[:: 1 + len(levels) // _SAMPLE].astype(np.float64) for levels in (fixed, moved))
    lines = _guesses(a, b)
    _add_misfits(a.astype(np.float32), b.astype(np.float32), lines, misfits := np.zeros(len(lines)))
    guesses = (Exposure(*line) for line in lines[np.argsort(misfits, kind="stable")].tolist())
    guess = next(guess for guess in guesses if _keeps_contrast(guess, fixed, moved))
    refined = _refined(guess, a, b)
    return refined if _keeps_contrast(refined, fixed, moved) else guess


def _guesses(a: Any, b: Any) -> NDArray[np.float32]:
    """List `(gain, offset)`: none, an offset, and lines through two typical pairs of levels."""
    bins = np.rint((b - b.min()) * (_BINS - 1) / (np.ptp(b) or 1))
    counts = np.bincount(bins.astype(int))
    ends, counts = counts.cumsum()[counts > 0], counts[counts > 0]
    middles = np.stack([ends - counts // 2 - 1, ends - (counts + 1) // 2])
    apart = np.ptp(a) + 1  # so that one sort orders every bin
    y = (np.sort(a + bins * apart) - np.sort(bins) * apart)[middles].mean(axis=0)
    x = np.sort(b)[middles].mean(axis=0)
    first, second = np.triu_indices(len(x), 1)
    rise, run = y[second] - y[first], x[second] - x[first]
    gains = rise / run
    lines = np.column_stack([gains, y[first] - gains * x[first]])
    plausible = (gains > 1 / _MOST_GAIN) & (gains < _MOST_GAIN)
    plausible &= np.minimum(rise, run) >= _AGREEING  # or the line would only flatten noise
    return np.vstack([(1, 0), (1, np.median(a - b)), lines[plausible]]).astype(np.float32)


@kernel
def _add_misfits(
    a: Levels, b: Levels, lines: NDArray[np.float32], misfits: NDArray[np.float64]
) -> None:
    """Sum each line's errors, up to `_AGREEING` each, as integers so that it runs in vectors."""
    for line in range(len(lines)):
        gain, offset, total = lines[line, 0], lines[line, 1], np.int64(0)
        for i in range(len(a)):
            level = min(max(gain * b[i] + offset, np.float32(0)), np.float32(255))
            total += np.int32(min(abs(a[i] - level), np.float32(_AGREEING)) * np.float32(256))
        misfits[line] += total


def _refined(exposure: Exposure, a: Any, b: Any) -> Exposure:
    """Match the means and deviations of the pixels that agree."""
    gain, offset = exposure
    unclipped = (np.minimum(a, b) > 1) & (np.maximum(a, b) < 254)
    for _ in range(3):
        misfit = np.abs(a - gain * b - offset)
        agree = unclipped & (misfit <= max(4 * np.median(misfit), 2))
        ours, theirs = a[agree], b[agree]
        if len(ours) < 2 or min(deviations := (ours.std(), theirs.std())) < _AGREEING / 2:
            break  # too plain to tell a gain from
        gain = min(max(deviations[0] / deviations[1], 1 / _MOST_GAIN), _MOST_GAIN)
        offset = ours.mean() - gain * theirs.mean()
    return Exposure(float(gain), float(offset))


def _keeps_contrast(exposure: Exposure, fixed: Levels, moved: Levels) -> bool:
    low, high = exposure.recorded
    return low < high and all(
        levels.clip(low, high).std(dtype=float) >= _LEAST_KEPT * levels.std(dtype=float)
        for levels in (fixed, exposure.gain * moved + exposure.offset)
        if levels.min() < low or levels.max() > high
    )
