"""What class scores mean: probabilities, and how often a stranger would score as well."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError

#: An image is called familiar if at most this share of strangers has as high an open-set score.
FAMILIAR_RATE = 0.1
#: Training learns how strangers score by leaving classes out. With fewer classes than this, the
#: few that are left out and the few that remain both misjudge it severalfold.
FEWEST_CLASSES = 9
#: Each class that was left out, with its several images, resolves so many steps of the rate.
STEPS_PER_CLASS = 3


@dataclass(frozen=True)
class Calibration:
    """Both are measured on training images that a fold held out."""

    inverse_temperature: float  # the scores' factor inside the softmax
    #: Evenly spaced quantiles of strangers' open-set scores. Empty if they cannot be estimated.
    impostor_scores: NDArray[np.float32]

    def probabilities(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        """Turn `scores[image, class]` into probabilities, given that the class is a known one."""
        logits = self.inverse_temperature * scores.astype(np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def accepts(
        self, open_set_scores: NDArray[np.floating], rate: float | None = None
    ) -> NDArray[np.bool_]:
        """Say which images are familiar, so that on average `rate` of strangers would be.

        Without a rate it is `FAMILIAR_RATE`, and the answers are masked if that cannot be held.
        """
        steps = len(self.impostor_scores) + 1
        if rate is not None:
            self.check_rate(rate)
        elif steps == 1:
            return np.ma.masked_array(np.zeros(len(open_set_scores), np.bool_), mask=True)
        higher = steps - np.searchsorted(self.impostor_scores, open_set_scores)
        return np.asarray(higher / steps <= (rate or max(FAMILIAR_RATE, 1 / steps)))

    def check_rate(self, rate: float) -> None:
        """Refuse a false-accept rate that the training images could not establish."""
        if not 0 < rate < 1:
            raise InputError(f"The false-accept rate must be above 0 and below 1, not {rate:g}.")
        lowest = 1 / (len(self.impostor_scores) + 1)
        if rate < lowest:
            classes = max(FEWEST_CLASSES, int(np.ceil(1 / (STEPS_PER_CLASS * rate))))
            now = f"; this one holds {np.ceil(lowest * 1e4) / 1e4:g} or more" * (lowest < 1)
            raise InputError(
                f"To let in only {rate:g} of strangers, a model must be trained on at least "
                f"{classes} classes and {np.ceil(1 / rate):g} images{now}. "
                "Train on more classes of the same kind, even if you do not need their names."
            )
