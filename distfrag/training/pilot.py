"""A pilot study: a few unselected fragments on a few images, to compare ways of looking at them.

Nothing is selected, so no label steers a feature, and the ridge's closed-form leave-one-out
scores are honest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates, boxes, draw_candidates
from distfrag.fragments.correlation import centred_windows
from distfrag.images.channels import QUALITIES
from distfrag.images.views import Pixels, turned
from distfrag.images.working import Framing
from distfrag.model.search import Searcher
from distfrag.model.votes import LEAST_DEVIATION, PERFECT_LOG_SCORE, log_scores
from distfrag.settings import NEAR, TURNED, Settings

_FRAGMENTS_PER_CHANNEL = 200
_PENALTY = 0.1
#: The prior variance of an intercept. Without one, centred features would give the left-out image
#: away, as minus the sum of the others.
_INTERCEPT = 100
#: Each way of looking gets the best of these. Larger ones would only magnify chance in easy sets.
_INVERSE_TEMPERATURES = (1, 2, 3, 4, 6, 8, 11, 15, 20)


class Outcome(NamedTuple):
    """How each image fares when it is left out."""

    loss: NDArray[np.float64]  # cross-entropy
    accuracy: float


@dataclass(frozen=True)
class Pilot:
    """Some working images, and the settings that say how fragments are cut from them."""

    pixels: Pixels
    framing: Framing
    settings: Settings

    def kernels(self, search: str) -> dict[str, NDArray[np.float32]]:
        """Give each channel's `(image, image)` inner products of standardised log scores."""
        fragments, searcher = self._searcher(search)
        scores = log_scores(searcher(self.pixels)[:, 0])
        other = self._others(fragments)  # a fragment says nothing of its own source
        scores = (scores - scores.mean(axis=1, where=other, keepdims=True)) * other
        scores /= scores.std(axis=1, keepdims=True) + LEAST_DEVIATION
        parts = (scores[fragments.channel == index] for index in range(len(self.framing.channels)))
        return {
            name: part.T @ part / max(len(part), 1)
            for name, part in zip(self.framing.channels, parts, strict=True)
        }

    def line_up(self) -> tuple[float, float]:
        """Say how much the images agree on where things are, and on which way is up.

        Each figure is how much better fragments match other images as they are than shifted by
        half their size, or upside down. The unit is the scores' standard deviation.
        """
        patterns = self._patterns()
        fragments, searcher = patterns._searcher(NEAR)
        pixels, other = patterns.pixels, self._others(fragments)
        shifted = np.roll(pixels, [side // 4 * 2 for side in pixels.shape[2:]], axis=(2, 3))
        views = pixels, shifted, turned(pixels, patterns.framing.channels, 180)
        plain, *altered = (log_scores(searcher(view)[:, 0]) for view in views)
        place, up = (_advantage(plain, each[np.newaxis], other) for each in altered)
        return place, up

    def under_turns(self) -> tuple[float, float]:
        """Say how much the images agree on their angle, and whether one is another, turned.

        The first figure is as for `line_up`. The second is how nearly the most similar pair of
        images match when one is turned: 0 as typical pairs do, and 1 perfectly.
        """
        patterns = self._patterns()
        fragments, searcher = patterns._searcher(TURNED)
        scores = np.array([log_scores(each[:, 0]) for each in searcher.by_pose(patterns.pixels)])
        other = self._others(fragments)
        own = ~other & (scores[0] > PERFECT_LOG_SCORE / 2)  # a flat fragment matches nothing
        by_source = (own / own.sum(axis=0).clip(1)).T @ scores[1:]
        pairs = by_source[:, ~np.eye(len(self.pixels), dtype=np.bool_)]
        typical = np.median(pairs)
        likeness = (pairs.max() - typical) / max(PERFECT_LOG_SCORE - typical, LEAST_DEVIATION)
        return _advantage(scores[0], scores[1:], other), float(likeness)

    def _patterns(self) -> "Pilot":
        """Leave out the channels that say little of where things are."""
        names = tuple(name for name in self.framing.channels if name not in QUALITIES)
        return Pilot(
            self.pixels[:, : len(names)], replace(self.framing, channels=names), self.settings
        )

    def _searcher(self, search: str) -> tuple[Candidates, Searcher]:
        images, channels, *shape = self.pixels.shape
        every, count = boxes(tuple(shape), self.settings.sizes), _FRAGMENTS_PER_CHANNEL * channels
        fragments = draw_candidates(np.arange(images), every, count, seed=0, channels=channels)
        window = centred_windows(self.settings.windows[-1:])
        framing = replace(self.framing, search=search)
        return fragments, Searcher(self.pixels, fragments, window, framing, signed=True)

    def _others(self, fragments: Candidates) -> NDArray[np.bool_]:
        return np.not_equal.outer(fragments.source, np.arange(len(self.pixels)))


def _advantage(
    plain: NDArray[np.float32], altered: NDArray[np.float32], other: NDArray[np.bool_]
) -> float:
    """Compare `plain[fragment, image]` with `altered[view, fragment, image]`."""
    deviation = np.sqrt(np.vstack([[plain], altered]).var(axis=0)[other].mean())
    return float((plain - altered.mean(axis=0))[other].mean() / (deviation + LEAST_DEVIATION))


def dual_ridge(
    kernel: NDArray[np.floating], targets: NDArray[np.floating]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Fit `targets[image, output]` with an intercept. Give the duals, and leave-one-out scores."""
    inverse = np.linalg.inv(kernel + _PENALTY * np.eye(len(kernel)) + _INTERCEPT)
    duals = inverse @ targets
    return duals, targets - duals / np.diag(inverse)[:, np.newaxis]


def leave_one_out(kernels: Sequence[NDArray[np.float32]], labels: NDArray[np.integer]) -> Outcome:
    """Judge each image that has a classmate by a ridge regression on all the others.

    Parameters
    ----------
    kernels : (channel, image, image)
        They count alike.
    labels : (image,)
        Classes, numbered from 0.
    """
    from scipy.special import log_softmax

    sizes = np.bincount(labels)
    targets = np.eye(len(sizes))[labels] - 1 / len(sizes)
    left_out = dual_ridge(np.mean(kernels, axis=0), targets)[1]
    judged = sizes[labels] > 1
    scores = left_out[judged]
    own = np.arange(len(scores)), labels[judged]
    losses = (-log_softmax(factor * scores, axis=1)[own] for factor in _INVERSE_TEMPERATURES)
    return Outcome(min(losses, key=np.sum), float(np.mean(scores.argmax(axis=1) == own[1])))
