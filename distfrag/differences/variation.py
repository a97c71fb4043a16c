"""Learn how far good pictures are from each other, and where, and score a picture against that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from distfrag.differences.warping import Plane, resized, smoothed

#: For each layer of a picture, how far each of its patches is from the nearest good one.
Distances = Sequence[NDArray[np.floating[Any]]]

#: What is usual at a place is averaged over about so many patches each way.
_AROUND = 1.5
#: Added to it, as few pictures show little: a share of the layer's usual, and so many levels.
_ANYWHERE, _ROUNDING = 0.3, 1
#: A distance of under so many levels is none, and affects a square of so many patches.
_EXACT, _BESIDE_EXACT = 0.05, 5
#: The least spread of a layer's ratios, which is small where good pictures differ by noise alone.
_LEAST_SPREAD = 0.15
#: The deviation of good pictures' log scores, as if seen in so many more of them. A few
#: pictures tend to come from one batch, and to vary less than later ones.
_PRIOR_DEVIATION, _PRIOR_PICTURES = 0.3, 4
#: The upper tail of the log scores is exponential, with a scale of so many of those deviations.
#: It is heavier than a normal one, since a score is the worst of many places.
_TAIL_SCALE = 1.5
#: Patches at the frame's edge lack neighbours to be sought among, so they count by these shares.
_AT_EDGE = 0.5, 0.75
#: The map is smoothed so many times, so that a wide defect outscores a glint.
_SMOOTHINGS = 3
#: A defect shows in a few neighbouring scales, so a large picture's further layers must not dilute
#: it: the weighted squares are divided by at most this.
_MOST_WEIGHT = 16
#: Light and focus drift. What is usual may grow by this factor, if a whole layer is as far off.
_DRIFT = 1.5
#: Where the usual is only a guess, it grows up to this factor until this share of a picture's
#: ratios are within a standard deviation. It shrinks likewise, but only if nearly all are.
_LOOSEST, _MOST, _TIGHTEST, _NEARLY_ALL = 4, 0.9, 0.5, 0.98
#: In a picture of fewer patches, one defect could be that share.
_FEWEST_ADAPTED = 1000


@dataclass(frozen=True)
class Variation:
    """The distances that are normal."""

    usual: list[Plane]  # each layer's mean squared distance, by place
    mean: NDArray[np.float64]  # (layer,): of the ratio of a good picture's distance to the usual
    spread: NDArray[np.float64]  # (layer,): the standard deviation of that
    median: NDArray[np.float64]  # (layer,): its typical value
    weights: Sequence[int]  # of the layers

    @classmethod
    def learn(
        cls, goods: Sequence[Distances], weights: Sequence[int]
    ) -> tuple[Self, NDArray[np.float64]]:
        """Learn from the distances of two or more good pictures. Give each one's held-out score."""
        usual: list[Any] = [
            sum(_local(own) for own in layer) / len(goods) for layer in zip(*goods, strict=True)
        ]

        def held_out(good: Distances) -> list[Plane]:
            return [
                _ratio(own, (len(goods) * all_ - _local(own)) / (len(goods) - 1))
                for own, all_ in zip(good, usual, strict=True)
            ]

        moments = [
            [(ratio.mean(), np.square(ratio).mean(), _median(ratio)) for ratio in held_out(good)]
            for good in goods
        ]
        mean, square, median = np.array(moments, np.float64).mean(axis=0).T
        spread = np.sqrt(np.maximum(square - mean**2, 0) + _LEAST_SPREAD**2)
        learnt = cls(usual, mean, spread, median, weights)
        scores = [learnt._combined(learnt._without_drift(held_out(good))).max() for good in goods]
        return learnt, np.array(scores, float)

    def map(self, distances: Distances, *, guessed: bool) -> Plane:
        """Say by how many standard deviations each place is too far from the good pictures.

        If the usual is `guessed`, it follows how noisy or rough the picture is all over.
        """
        ratios = list(map(_ratio, distances, self.usual, strict=True))
        if not guessed or ratios[0].size < _FEWEST_ADAPTED:
            return self._combined(self._without_drift(ratios))
        for ratio, high in zip(ratios, self.mean + self.spread, strict=True):
            most, nearly_all = np.quantile(ratio[::2, ::2], (_MOST, _NEARLY_ALL)) / high
            ratio /= np.clip(most, 1, _LOOSEST) * np.clip(nearly_all, _TIGHTEST, 1)
        return self._combined(ratios)

    def _without_drift(self, ratios: Sequence[Plane]) -> list[Plane]:
        drifts = np.divide(list(map(_median, ratios)), self.median + 1e-6).clip(1, _DRIFT)
        return list(map(np.divide, ratios, drifts.tolist(), strict=True))

    def _combined(self, ratios: Sequence[Plane]) -> Plane:
        """Take the root mean square over the layers, on the finest one's grid."""
        spreads = self.spread / np.sqrt(self.weights)
        sums: dict[tuple[int, ...], Any] = {}
        for ratio, mean, spread in zip(ratios, self.mean.tolist(), spreads.tolist(), strict=True):
            excess = (ratio - mean).clip(min=0) / spread
            sums[ratio.shape] = sums.get(ratio.shape, 0) + excess * excess
        total = np.zeros(min(sums), np.float32)
        for height, width in sorted(sums):
            doubled = resized(total, (2 * total.shape[0], 2 * total.shape[1]))
            total = sums[height, width] + doubled[:height, :width]
        total = np.sqrt(total / min(sum(self.weights), _MOST_WEIGHT))
        for _ in range(_SMOOTHINGS):
            total = smoothed(total)
        return total


def _median(ratio: Plane) -> float:
    return float(np.median(ratio[::2, ::2]))


def _local(distances: Any) -> Plane:
    """Average one good picture's squared distances around each place."""
    squares = np.square(distances, dtype=np.float32)
    # Pictures agree exactly where they are clipped or filled in, which says nothing of what varies.
    blind = ndimage.maximum_filter(squares < _EXACT**2, _BESIDE_EXACT)
    np.maximum(squares, squares.mean(), out=squares, where=blind)
    return np.asarray(ndimage.gaussian_filter(squares, _AROUND, truncate=3))


def _ratio(distances: Any, usual: Plane) -> Plane:
    ratio: Plane = distances / np.sqrt(usual + (_ANYWHERE**2 * usual.mean() + _ROUNDING**2))
    for depth, share in enumerate(_AT_EDGE):
        ratio[[depth, -1 - depth]] *= share
        ratio[:, [depth, -1 - depth]] *= share
    return ratio


def needed_for(false_alarms: float) -> int:
    """Say how many good pictures it takes to measure a false-alarm rate.

    >>> needed_for(0.05), needed_for(0.01)
    (19, 99)
    """
    return math.ceil(round(1 / false_alarms, 6)) - 1


def threshold_for(scores: NDArray[np.float64], false_alarms: float) -> float:
    """Give the score that a new good picture exceeds at that rate, from held-out `scores`.

    With enough of them it is their conformal quantile, which assumes nothing about their shape.
    With fewer, the highest is exceeded at the rate 1 / (count + 1), and a Pareto tail goes on
    from there.

    >>> threshold_for(np.arange(1.0, 40), 0.05)
    38.0
    """
    count = len(scores)
    if count >= needed_for(false_alarms):
        return float(np.sort(scores)[math.ceil(round((count + 1) * (1 - false_alarms), 6)) - 1])
    squares = count * np.log(scores + 1e-3).var() + _PRIOR_PICTURES * _PRIOR_DEVIATION**2
    deviation = math.sqrt(squares / (count - 1 + _PRIOR_PICTURES))
    return float(scores.max() / ((count + 1) * false_alarms) ** (_TAIL_SCALE * deviation))
