"""The paper's recogniser: a fragment is detected or not, and weighs its Eq. 3 if it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES
from distfrag.model.training import Lesson, Levels
from distfrag.model.votes import Evidence, Votes

#: Added to each count (Jeffreys' prior), so that no false alarm does not mean infinite weight.
SMOOTHING = 0.5
#: Weights are multiples of this. Sums up to 4,096 are then exact in any order: ties stay ties.
RESOLUTION = 2.0**-12


@dataclass(frozen=True)
class BinaryVotes(Votes):
    """Log-likelihood ratios of detected fragments. Each family is tallied on its own."""

    threshold: NDArray[np.uint16]
    family: NDArray[np.uint8]

    @property
    def tallies(self) -> dict[str, slice]:
        """The distinctive fragments, which decide, and the compact ones."""
        count = int(np.sum(self.family == DISTINCTIVE))
        return dict(zip(FAMILIES, (slice(count), slice(count, None)), strict=True))

    def evidence(self, levels: Levels) -> Evidence:
        """Give 1 for a detection, and 0 otherwise."""
        return (levels >= self.threshold[:, np.newaxis]).astype(np.float32)

    def resemblance(self, evidence: Evidence, scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Give the best class's score."""
        return np.asarray(scores.max(axis=1))


def log_likelihood_ratio(hits: Any, inside: Any, alarms: Any, outside: Any) -> NDArray[np.float64]:
    """Give Eq. 3, from the detections among the images inside a class and among those outside."""
    in_class = (hits + SMOOTHING) / (inside + 2 * SMOOTHING)
    elsewhere = (alarms + SMOOTHING) / (outside + 2 * SMOOTHING)
    return np.asarray(np.rint(np.log(in_class / elsewhere) / RESOLUTION) * RESOLUTION)


def fit_binary(lesson: Lesson) -> BinaryVotes:
    """Weigh a compact fragment for every class, and a distinctive one for its source's alone."""
    fragments, labels, sizes = lesson.fragments, lesson.labels, np.bincount(lesson.labels)
    fired = lesson.levels[0] >= fragments.threshold[:, np.newaxis]
    own = labels[fragments.source, np.newaxis] == np.arange(len(sizes))
    # The source counts as a hit only if another image of its class is one.
    fired[np.arange(len(fired)), fragments.source] = False
    hits = np.add.reduceat(fired, lesson.class_starts, axis=1, dtype=np.int32)
    hits += own & (hits > 0)
    alarms = hits.sum(axis=1, keepdims=True) - hits
    ratios = log_likelihood_ratio(hits, sizes, alarms, len(labels) - sizes)
    weights = np.where(own | (fragments.family[:, np.newaxis] != DISTINCTIVE), ratios, 0)
    return BinaryVotes(
        weights[np.newaxis].astype(np.float32), fragments.threshold, fragments.family
    )


def joined(batches: Sequence[BinaryVotes]) -> BinaryVotes:
    """Join the votes of consecutive batches of fragments."""
    return BinaryVotes(
        np.concatenate([batch.weights for batch in batches], axis=1),
        np.concatenate([batch.threshold for batch in batches]),
        np.concatenate([batch.family for batch in batches]),
    )
