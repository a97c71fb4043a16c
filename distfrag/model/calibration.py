"""What class scores mean: probabilities, and how often a stranger would score as well."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError

#: An image is called familiar if at most this share of strangers resembles a class as much.
FAMILIAR_RATE = 0.1
#: These find the sharpness to one part in a million.
_HALVINGS = 24


@dataclass(frozen=True)
class Calibration:
    """Both are measured on training images that a fold held out."""

    sharpness: float  # the scores' factor inside the softmax
    strangers: NDArray[np.float32]  # resemblances of images of unknown classes, ascending

    def probabilities(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        """Turn `scores[image, class]` into probabilities, given that the class is a known one."""
        return np.exp(_log_softmax(self.sharpness * scores.astype(np.float64)))

    def accepts(
        self, resemblance: NDArray[np.floating], rate: float | None = None
    ) -> NDArray[np.bool_]:
        """Say which images are familiar, so that on average `rate` of strangers would be."""
        lowest = 1 / (len(self.strangers) + 1)
        if rate is None:
            rate = max(FAMILIAR_RATE, lowest)
        elif not lowest <= rate < 1:
            raise InputError(
                f"The false-accept rate cannot be {rate:g}. With this model's training images "
                f"it can be from {np.ceil(lowest * 1e4) / 1e4:g} to below 1."
            )
        as_alike = len(self.strangers) - np.searchsorted(self.strangers, resemblance)
        return np.asarray((as_alike + 1) * lowest <= rate)


def fit_sharpness(scores: NDArray[np.floating], labels: NDArray[np.integer]) -> tuple[float, float]:
    """Find the sharpness under which held-out labels are likeliest, and their loss under it.

    One image's worth of doubt goes to each image's best wrong class (as in Platt scaling), so
    a few flawless trials do not make for certainty.
    """
    rows, scores = np.arange(len(labels)), scores.astype(np.float64)
    wrong = scores.copy()
    wrong[rows, labels] = -np.inf
    doubt = 1 / (len(labels) + 2)
    aim = (1 - doubt) * scores[rows, labels] + doubt * wrong.max(axis=1)
    top = scores.max(axis=1)
    behind, aim = scores - top[:, np.newaxis], aim - top
    low, high = np.log([1e-3, 1e3]) - np.log(scores.std() or 1)
    for _ in range(_HALVINGS):  # the loss is convex, so bisect on its slope
        sharpness = np.exp(middle := (low + high) / 2)
        odds = np.exp(sharpness * behind)
        expected = np.vecdot(odds, behind) / (total := odds.sum(axis=1))
        low, high = (low, middle) if expected.sum() > aim.sum() else (middle, high)
    return float(sharpness), float(np.mean(np.log(total) - sharpness * aim))


def _log_softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
