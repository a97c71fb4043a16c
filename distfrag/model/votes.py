"""Step R2: a class's score is a sum over fragments, of each one's weight times its evidence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES
from distfrag.model.extraction import Matching, Scores

Evidence = NDArray[np.float32]  # (view, fragment, image)

#: A log score is -log(_CEILING - NCC), which spreads out the good matches but stays finite.
_CEILING = 1.05
#: Added to a standard deviation of log scores, so that a nearly constant one is not magnified.
LEAST_DEVIATION = 0.01


@dataclass(frozen=True)
class Votes(ABC):
    """A linear classifier, and a way to turn fragments' scores into the evidence that it weighs."""

    matching: ClassVar[Matching]

    weights: NDArray[np.float32]  # (view, fragment, class)
    intercept: NDArray[np.float32]  # (class,)

    @property
    @abstractmethod
    def families(self) -> dict[str, slice]:
        """The sets of fragments that are summed, by name. The first decides."""

    @abstractmethod
    def evidence(self, ncc: Scores) -> Evidence:
        """Say how strongly each fragment is found."""

    def open_set_score(
        self, evidence: Evidence, scores: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        """Say how much each image is like its best class, as opposed to none."""
        return np.asarray(scores.max(axis=1))

    def features(self, ncc: Scores) -> NDArray[np.float32]:
        """Describe images as `(image, fragment)`, for another classifier to learn from."""
        return np.asarray(self.evidence(ncc)[0].T)

    def scores(self, evidence: Evidence, family: int = 0) -> NDArray[np.float32]:
        """Sum one family's votes, as `(image, class)`."""
        rows = list(self.families.values())[family]
        by_view = evidence[:, rows].swapaxes(1, 2) @ self.weights[:, rows]
        return np.asarray(by_view.sum(axis=0) + self.intercept)

    def shares(self, evidence: Evidence, label: int) -> NDArray[np.float64]:
        """Split one image's deciding score for a class into `(view, fragment)` terms.

        An intercept is the same as measuring the evidence from another point along the weights,
        so each fragment bears it in proportion to its squared weight.
        """
        rows, shares = next(iter(self.families.values())), np.zeros(evidence.shape[:2])
        weights = self.weights[:, rows, label].astype(np.float64)
        offset = self.intercept[label] * weights / (np.square(weights).sum() or 1)
        shares[:, rows] = weights * (evidence[:, rows, 0] + offset)
        return shares


@dataclass(frozen=True)
class DetectionVotes(Votes):
    """The paper's: a fragment is detected or not, and weighs its log-likelihood ratio if it is."""

    matching = Matching(signed=False, views=1)

    threshold: NDArray[np.uint16]  # (fragment,)
    family: NDArray[np.uint8]  # (fragment,)

    @property
    def families(self) -> dict[str, slice]:
        """The distinctive fragments, which decide, and the compact ones."""
        count = int(np.sum(self.family == DISTINCTIVE))
        return dict(zip(FAMILIES, (slice(count), slice(count, None)), strict=True))

    def evidence(self, ncc: Scores) -> Evidence:
        """Give 1 for a detection, and 0 otherwise."""
        return (ncc >= self.threshold[:, np.newaxis]).astype(np.float32)


@dataclass(frozen=True)
class LogScoreVotes(Votes):
    """The default: weights on standardised log scores, in an image and in its mirror image."""

    matching = Matching(signed=True, views=2)

    mean: NDArray[np.float32]  # (view, fragment): of the log scores in the training images
    deviation: NDArray[np.float32]  # (fragment,)
    leave_one_out: NDArray[np.float32]  # (view, fragment): what replaces its source's log score
    handedness: float  # the prior variance of weights on the views' difference

    @property
    def families(self) -> dict[str, slice]:
        """Both families together."""
        return {"mixed": slice(None)}

    def evidence(self, ncc: Scores) -> Evidence:
        """Give standardised log scores."""
        return self._standardised(log_scores(ncc))

    def open_set_score(
        self, evidence: Evidence, scores: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        """Give the best score, against how far the image is from the mean in any direction."""
        squares = self._in_use @ np.square(evidence.mean(axis=0)) / max(self._in_use.sum(), 1)
        return np.asarray(scores.max(axis=1) / (np.sqrt(squares) + LEAST_DEVIATION))

    def features(self, ncc: Scores) -> NDArray[np.float32]:
        """Blend the two views as the ridge's prior weighs them.

        A fragment's perfect match with its own source is replaced, as it is in training.
        """
        own = self.leave_one_out[..., np.newaxis]
        plain, mirror = self._standardised(np.where(ncc[0] == PERFECT_SCORE, own, log_scores(ncc)))
        blend = plain + mirror + np.sqrt(self.handedness, dtype=np.float32) * (plain - mirror)
        return np.asarray(blend.T * self._in_use / 2)

    @cached_property
    def _in_use(self) -> NDArray[np.float32]:
        """1 for each fragment that has a weight. For grey images, those in colour have none."""
        return np.asarray(self.weights[0].any(axis=1), np.float32)

    def _standardised(self, values: NDArray[np.float32]) -> Evidence:
        values -= self.mean[..., np.newaxis]
        values /= self.deviation[:, np.newaxis]
        return values


def log_scores(ncc: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Give -log(1.05 - NCC) for quantised scores.

    >>> log_scores(np.array([0, PERFECT_SCORE], np.uint16)).round(2)
    array([-0.05,  3.  ], dtype=float32)
    """
    values = np.multiply(ncc, np.float32(-1 / PERFECT_SCORE), order="C")
    values += _CEILING
    return np.asarray(np.negative(np.log(values, out=values), out=values))
