"""How often the highest-scoring class is the right one."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Accuracy:
    """Counts of images, and of those recognised, by class."""

    images: NDArray[np.int64]
    correct: NDArray[np.int64]

    @property
    def overall(self) -> float:
        """The share of all images that is recognised."""
        return float(self.correct.sum() / self.images.sum())

    @property
    def balanced(self) -> float:
        """The mean of the classes' own accuracies, over those that have images."""
        tested = self.images > 0
        return float(np.mean(self.correct[tested] / self.images[tested]))


def accuracy(scores: NDArray[np.floating], labels: NDArray[np.integer]) -> Accuracy:
    """Count the images whose highest of `scores[image, class]` is their label's."""
    right = labels[scores.argmax(axis=1) == labels]
    return Accuracy(*(np.bincount(some, minlength=scores.shape[1]) for some in (labels, right)))


def calibration_error(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer], bins: int = 15
) -> float:
    """Give the expected calibration error: confidence against accuracy, in equal bins of it.

    >>> round(calibration_error(np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([0, 1])), 6)
    0.4
    """
    confidence = probabilities.max(axis=1)
    gaps = confidence - (probabilities.argmax(axis=1) == labels)
    which = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(which, gaps)).sum() / len(labels))


def confidence_interval(right: int, images: int, z: float = 1.96) -> tuple[float, float]:
    """Give Wilson's interval for an accuracy, by default at 95%.

    >>> np.round(confidence_interval(90, 100), 3)
    array([0.826, 0.945])
    """
    middle, half = right + z * z / 2, z * math.sqrt(right * (images - right) / images + z * z / 4)
    return max((middle - half) / (images + z * z), 0), min((middle + half) / (images + z * z), 1)
