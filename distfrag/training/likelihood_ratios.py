"""The paper's weights: Eq. 3's log-likelihood ratio of each fragment's detection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.thresholds import DISTINCTIVE
from distfrag.model.extraction import Fragments
from distfrag.model.votes import DetectionVotes
from distfrag.training.features import Examples
from distfrag.training.types import Map, Scratch, Tiled, call, spans

#: Added to each count (Jeffreys' prior), so that no false alarm does not mean infinite weight.
SMOOTHING = 0.5
#: Weights are multiples of this. Sums up to 4,096 are then exact in any order: ties stay ties.
RESOLUTION = 2.0**-12


@dataclass(frozen=True)
class Ratios:
    """Stored weights."""

    fragments: Fragments
    weights: Tiled  # (fragment, class)

    def votes(self) -> DetectionVotes:
        """Read the weights."""
        weights = np.require(self.weights.take(slice(None)), requirements="W")
        fragments = self.fragments
        intercept = np.zeros(weights.shape[1], np.float32)
        return DetectionVotes(weights[np.newaxis], intercept, fragments.threshold, fragments.family)


def log_likelihood_ratio(hits: Any, inside: Any, alarms: Any, outside: Any) -> NDArray[np.float64]:
    """Give Eq. 3, from the detections among the images inside a class and among those outside."""
    in_class = (hits + SMOOTHING) / (inside + 2 * SMOOTHING)
    elsewhere = (alarms + SMOOTHING) / (outside + 2 * SMOOTHING)
    return np.asarray(np.rint(np.log(in_class / elsewhere) / RESOLUTION) * RESOLUTION)


def fit(run: Map, scratch: Scratch, examples: Sequence[Examples]) -> list[Ratios]:
    """Weigh each set's fragments, a band of them a task."""
    fitted, tasks = [], []
    for each in examples:
        ncc, classes = each.features.ncc, int(each.labels[-1]) + 1
        out = scratch((ncc.shape[0], classes), (ncc.chunks[0], classes), np.float32)
        fitted.append(Ratios(each.fragments, out))
        tasks += [
            partial(_weigh, ncc, each.fragments[rows], each.labels, out, band)
            for band, rows in enumerate(spans(ncc, 0))
        ]
    run("weigh", call, tasks)
    return fitted


def _weigh(
    ncc: Tiled, fragments: Fragments, labels: NDArray[np.int32], out: Tiled, band: int
) -> None:
    """Weigh a compact fragment for every class, and a distinctive one for its source's alone."""
    sizes = np.bincount(labels)
    fired = ncc.take(spans(ncc, 0)[band])[:, 0] >= fragments.threshold[:, np.newaxis]
    own = labels[fragments.source, np.newaxis] == np.arange(len(sizes))
    # The source counts as a hit only if another image of its class is one.
    fired[np.arange(len(fired)), fragments.source] = False
    hits = np.add.reduceat(fired, np.cumsum(sizes) - sizes, axis=1, dtype=np.int32)
    hits += own & (hits > 0)
    alarms = hits.sum(axis=1, keepdims=True) - hits
    ratios = log_likelihood_ratio(hits, sizes, alarms, len(labels) - sizes)
    out.write(np.where(own | (fragments.family[:, np.newaxis] != DISTINCTIVE), ratios, 0), band)
