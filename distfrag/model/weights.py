"""Eq. 3: what detecting a fragment says about each class."""

import numpy as np
from numpy.typing import NDArray

#: Added to each count (Jeffreys' prior), so that no false alarm does not mean infinite weight.
SMOOTHING = 0.5
#: Weights are multiples of this. Their sums are then exact in any order, so ties stay ties.
RESOLUTION = 2.0**-16


def log_likelihood_ratios(
    detections: NDArray[np.uint8], labels: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Give `log P(F | C) / P(F | not C)`, as `(fragment, class)`.

    `detections[fragment, byte]` has a bit for each image, lowest first.
    """
    fired = np.unpackbits(detections, axis=1, count=len(labels), bitorder="little")
    sizes = np.bincount(labels)
    by_class = fired[:, np.argsort(labels, kind="stable")]
    hits = np.add.reduceat(by_class, sizes.cumsum() - sizes, axis=1, dtype=np.int32)
    alarms = hits.sum(axis=1, keepdims=True) - hits
    inside = (hits + SMOOTHING) / (sizes + 2 * SMOOTHING)
    outside = (alarms + SMOOTHING) / (len(labels) - sizes + 2 * SMOOTHING)
    weights: NDArray[np.float32] = (
        np.rint(np.log(inside / outside) / RESOLUTION) * RESOLUTION
    ).astype(np.float32)
    return weights
