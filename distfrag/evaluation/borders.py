"""Whether borders alone give the class away, as when each class has its own backdrop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.images.channels import COLOUR, tints

#: The border is this share of the width deep, and is summarised in so many stretches a side.
_DEPTH, _STRETCHES = 1 / 32, 3
#: Borders give the class away if they close this share of the gap from guessing to perfection,
#: and do better than guessing by this many standard errors.
_TELLING, _SURE = 0.7, 2.5
_BATCH = 256


@dataclass(frozen=True)
class BorderCheck:
    """How often the training image with the most similar border is of the right class."""

    accuracy: float
    chance: float  # of always answering with the largest class
    predicts_class: bool


def border_features(pixels: NDArray[np.uint8], channels: Sequence[str]) -> NDArray[np.float32]:
    """Summarise each stretch of working images' borders by its brightness, contrast and colour."""
    planes = [pixels[:, 0]]
    if COLOUR in channels:
        planes += list(tints(pixels[:, channels.index(COLOUR)]).swapaxes(0, 1))
    features = []
    for plane in planes:
        depth = math.ceil(plane.shape[2] * _DEPTH)
        for image in (plane, plane.swapaxes(1, 2)):
            for side in (image[:, :depth], image[:, -depth:]):
                for stretch in np.array_split(side, min(_STRETCHES, side.shape[2]), axis=2):
                    features += [stretch.mean(axis=(1, 2)), stretch.std(axis=(1, 2))]
    return np.stack(features, axis=1, dtype=np.float32)


def check_borders(
    features: NDArray[np.float32],
    labels: NDArray[np.integer],
    known: NDArray[np.int64],
    asked: NDArray[np.int64],
) -> BorderCheck:
    """Label the images `asked` by the nearest of those `known`, other than itself."""
    from scipy.spatial.distance import cdist

    right = 0.0
    for start in range(0, len(asked), _BATCH):
        some = asked[start : start + _BATCH, np.newaxis]
        distances = np.where(
            some == known, np.inf, cdist(features[some[:, 0]], features[known], "cityblock")
        )
        nearest = distances == distances.min(axis=1, keepdims=True)  # ties share the answer
        right += np.sum(
            np.sum(nearest & (labels[some] == labels[known]), axis=1) / nearest.sum(axis=1)
        )
    accuracy, chance = (
        float(right / len(asked)),
        float(np.bincount(labels[asked]).max() / len(asked)),
    )
    needed = max(_TELLING * (1 - chance), _SURE * math.sqrt(chance * (1 - chance) / len(asked)))
    return BorderCheck(accuracy, chance, accuracy - chance > needed)


def border_warning(check: Mapping[str, float]) -> str:
    """Put a check that found telling borders into words."""
    return (
        f"The image borders alone predict the class: {check['accuracy']:.0%} right, where guessing "
        f"gets {check['chance']:.0%}. The model may recognise backdrops rather than subjects, and "
        "its accuracy may not hold for new photographs. Vary the backdrops within each class, or "
        "crop them away."
    )
