"""Step R2: a class's score is a sum over fragments, of each one's weight times its evidence."""

import math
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

#: A log score is -log(CEILING - NCC), which spreads out the good matches but stays finite.
CEILING = 1.05
#: Added to a standard deviation of log scores, so that a nearly constant one is not magnified.
LEAST_DEVIATION = 0.01
PERFECT_LOG_SCORE = -math.log(CEILING - 1)
#: Scores fall by a factor of e for each step of this size in how turned an image seems, but
#: only so far that its best guess can still be told.
_TURN_STEP, _LEAST_TRUST = 0.2, 0.02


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

    def trust(self, evidence: Evidence) -> NDArray[np.float32]:
        """Give a factor for all of each image's votes: below 1 if they cannot be relied on."""
        return np.ones(evidence.shape[2], np.float32)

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
        return np.asarray(
            (by_view.sum(axis=0) + self.intercept) * self.trust(evidence)[:, np.newaxis]
        )

    def shares(self, evidence: Evidence, label: int) -> NDArray[np.float64]:
        """Split one image's deciding score for a class into `(view, fragment)` terms.

        An intercept is the same as measuring the evidence from another point along the weights,
        so each fragment bears it in proportion to its squared weight.
        """
        rows, shares = next(iter(self.families.values())), np.zeros(evidence.shape[:2])
        weights = self.weights[:, rows, label].astype(np.float64)
        offset = self.intercept[label] * weights / (np.square(weights).sum() or 1)
        shares[:, rows] = weights * (evidence[:, rows, 0] + offset) * self.trust(evidence)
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
    #: `(fragment,)`: they give about 0 for an upright image, and 1 for a turned one.
    turn_weights: NDArray[np.float32]
    turn_threshold: float = 1.0

    @property
    def families(self) -> dict[str, slice]:
        """Both families together."""
        return {"mixed": slice(None)}

    def evidence(self, ncc: Scores) -> Evidence:
        """Give standardised log scores."""
        return self._standardised(log_scores(ncc))

    def unseen_evidence(self, ncc: Scores) -> Evidence:
        """Give that, but replace a fragment's perfect match with its source, as training does."""
        own = self.leave_one_out[..., np.newaxis]
        return self._standardised(np.where(ncc[0] == PERFECT_SCORE, own, log_scores(ncc)))

    def trust(self, evidence: Evidence) -> NDArray[np.float32]:
        """Distrust an image that seems turned, if the model knows only upright ones."""
        rows = np.flatnonzero(self.turn_weights)
        excess = (self.turn_weights[rows] @ evidence[:, rows]).mean(axis=0) - self.turn_threshold
        return np.asarray(np.exp(-excess.clip(0) / _TURN_STEP).clip(_LEAST_TRUST), np.float32)

    def open_set_score(
        self, evidence: Evidence, scores: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        """Give the best score, against how far the image is from the mean in any direction."""
        squares = self._in_use @ np.square(evidence.mean(axis=0)) / (self._in_use.sum() or 1)
        return np.asarray(scores.max(axis=1) / (np.sqrt(squares) + LEAST_DEVIATION))

    def features(self, ncc: Scores) -> NDArray[np.float32]:
        """Blend the two views as the ridge's prior weighs them."""
        plain, mirror = self.unseen_evidence(ncc)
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
    values += CEILING
    return np.asarray(np.negative(np.log(values, out=values), out=values))
