"""What a model says of images."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns

#: The label of an image that is rejected, or in which no subject is found.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Recognition(Columns):
    """What a model says of some images."""

    label: NDArray[np.str_]  # the best class, unless the image is rejected
    probability: NDArray[np.float64]  # of the best class, if the image is of a trained class
    runner_up: NDArray[np.str_]
    runner_up_probability: NDArray[np.float64]
    #: Whether it resembles a trained class more than strangers do; masked if the model cannot tell.
    familiar: NDArray[np.bool_]
    best_guess: NDArray[np.str_]  # the best class, rejected or not
    scores: NDArray[np.float32]  # (image, class)
    #: `(image, 4)`: the left, top, right and bottom of what is recognised; zeros if nothing is.
    box: NDArray[np.int64]

    @property
    def found(self) -> NDArray[np.bool_]:
        """False for a photo in which the model's finder sees no subject."""
        return np.asarray(self.box.any(axis=1))

    def blanked(self, classes: NDArray[np.str_], background: str) -> Self:
        """Give the photos without a subject the background's label, if any, and no probability."""

        def unless_found(values: NDArray[np.generic], blank: object) -> Any:
            return np.where(self.found, values.T, np.asarray(blank)[..., np.newaxis]).T

        familiar = self.familiar.copy()  # which may be masked
        familiar[~self.found] = False
        return replace(
            self,
            label=unless_found(self.label, background or unknown_label(classes)),
            probability=unless_found(self.probability, np.nan),
            runner_up=unless_found(self.runner_up, ""),
            runner_up_probability=unless_found(self.runner_up_probability, np.nan),
            familiar=familiar,
            best_guess=unless_found(self.best_guess, ""),
            scores=unless_found(self.scores, classes == background),
        )


def unknown_label(classes: NDArray[np.str_]) -> str:
    """Give `UNKNOWN` or, if a class has that name, the empty label."""
    return "" if UNKNOWN in classes else UNKNOWN
