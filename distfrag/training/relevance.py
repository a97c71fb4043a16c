"""How much each fragment should count before any weight is fitted.

A fragment's *relevance* is the square of the share of its log score's variance that lies between
classes (of eta squared, in the analysis of variance). It is the prior deviation of the fragment's
weights, so the ridge leans on fragments that are steady within classes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import kernel
from distfrag.model.votes import LEAST_DEVIATION

#: No share counts as less than this, so that some weights can be fitted in any case.
_LEAST_SHARE = 0.01
#: More images than this teach the ridge much of it anyway, so the exponent falls in proportion.
_FEW_IMAGES = 200

#: Weighted sums over images. Pairs are for the mean of the two views, and half their difference.
_SUMS = np.dtype(
    [
        ("weight", "f8"),
        ("values", "f8", 2),
        ("squares", "f8", 2),
        ("between", "f8", 2),  # of the squares of the classes' means
        ("class_weight", "f8"),  # of the class that the last tile ended in
        ("class_values", "f8", 2),
    ]
)


def relevance(between: NDArray[np.floating], total: NDArray[np.floating]) -> NDArray[np.float32]:
    """Give the relevance of log scores, from their variance between classes and in all.

    >>> relevance(np.array([0.5, 1]), np.array([1, 1])).round(2)
    array([0.25, 1.  ], dtype=float32)
    """
    share = between / (total + LEAST_DEVIATION**2)
    return np.asarray(np.square(share.clip(_LEAST_SHARE, 1)), np.float32)


class Variances:
    """An analysis of variance of fragments' log scores, over consecutive tiles of images.

    Parameters
    ----------
    labels : (image,)
        Ascending.
    sources : (fragment,)
        The image that each is cut from, which is left out.
    kinds : (fragment,)
        The row of the images' weights that applies to each.
    """

    def __init__(
        self, labels: NDArray[np.int32], sources: NDArray[np.int32], kinds: NDArray[np.int32]
    ) -> None:
        self._last = np.append(np.diff(labels) > 0, True)
        self._sources, self._kinds = sources.astype(np.int64), kinds
        self._sums = np.zeros(len(sources), _SUMS)

    def add(
        self,
        ncc: NDArray[np.uint16],
        table: NDArray[np.float32],
        images: slice,
        weights: NDArray[np.float32],
    ) -> None:
        """Take the next tile, `ncc[fragment, view, image]`, whose log scores `table` gives."""
        sources = self._sources - images.start
        _add_up(ncc, table, self._last[images], sources, self._kinds, weights, self._sums)

    def relevance(self) -> NDArray[np.float32]:
        """Give each fragment's, by the views' mean or their difference, whichever tells more."""
        sums, weight = self._sums, self._sums["weight"].clip(1e-9)[:, np.newaxis]
        offset = np.square(sums["values"] / weight)
        both = relevance(sums["between"] / weight - offset, sums["squares"] / weight - offset)
        return np.asarray(both.max(axis=1) ** min(1, _FEW_IMAGES / len(self._last)))


@kernel
def _add_up(
    ncc: NDArray[np.uint16],
    table: NDArray[np.float32],
    last: NDArray[np.bool_],  # (image,): whether its class ends with it
    sources: NDArray[np.int64],
    kinds: NDArray[np.int32],
    weights: NDArray[np.float32],
    sums: NDArray[Any],
) -> None:
    for row in range(len(ncc)):
        out, source, weight = sums[row], sources[row], weights[kinds[row]]
        total, means, halves = out.class_weight, out.class_values[0], out.class_values[1]
        mean_squares = half_squares = 0.0
        for image in range(len(last)):
            if image != source:
                a, b, w = table[ncc[row, 0, image]], table[ncc[row, 1, image]], weight[image]
                mean, half = (a + b) / 2, (a - b) / 2
                total, means, halves = total + w, means + w * mean, halves + w * half
                mean_squares += w * mean * mean
                half_squares += w * half * half
            if last[image] and total:
                out.weight += total
                for feature, values in enumerate((means, halves)):
                    out["values"][feature] += values
                    out.between[feature] += values * values / total
                total = means = halves = 0.0
        out.class_weight, out.class_values[0], out.class_values[1] = total, means, halves
        out.squares[0] += mean_squares
        out.squares[1] += half_squares
