"""Whether borders alone give the class away, as when each class has its own backdrop."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import bdtrc

from distfrag.images.channels import COLOUR, tints

#: The border is this share of the width deep, and is summarised in so many stretches a side.
_DEPTH, _STRETCHES = 1 / 32, 3
#: Borders give the class away if they close this share of the gap from guessing to perfection,
#: and guessing would do as well with at most this probability.
_GAP_CLOSED, _P_VALUE = 0.7, 0.07
#: About so many images serve as neighbours, but at least so many a class.
_KNOWN, _LEAST_A_CLASS = 4000, 4
#: At most so many are classified.
_ASKED = 2000
_BATCH = 128


@dataclass(frozen=True)
class BorderCheck:
    """How often the training image with the most similar border is of the right class."""

    accuracy: float  # the mean over classes
    chance: float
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


def border_samples(
    labels: NDArray[np.integer], known: NDArray[np.int64], asked: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Thin out the images for `check_borders`, which compares each one asked with all known."""
    classes = len(np.unique(labels[known]))
    known = _evenly(known, labels, max(_LEAST_A_CLASS, _KNOWN // classes))
    asked = _evenly(asked, labels, max(1, _ASKED // classes))
    return known, asked[:: math.ceil(len(asked) / _ASKED)]


def _evenly(images: NDArray[np.int64], labels: NDArray[np.integer], most: int) -> NDArray[np.int64]:
    """Keep `most` images of each class, at even steps."""
    images = images[np.argsort(labels[images], kind="stable")]
    _, starts, sizes = np.unique(labels[images], return_index=True, return_counts=True)
    places = np.arange(len(images)) - starts.repeat(sizes)
    return np.sort(images.compress(places * most % sizes.repeat(sizes) < most))


def check_borders(
    features: NDArray[np.float32],
    labels: NDArray[np.integer],
    known: NDArray[np.int64],
    asked: NDArray[np.int64],
    run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map,
) -> BorderCheck:
    """Label some images by the known image with the most similar border, other than itself.

    Parameters
    ----------
    features : ndarray of shape (image, feature)
        From `border_features`.
    labels : ndarray of shape (image,)
        Each image's class.
    known, asked
        Indices of images, which may be in both.
    run
        Maps a function over tasks.

    Returns
    -------
    BorderCheck
        The balanced accuracy, that of guessing, and whether the gap calls for a warning.
    """
    # Backdrops may differ in brightness, or in pattern under any exposure; take the better test.
    brightness = features[:, : 2 * 4 * _STRETCHES]  # a mean and a deviation, on four sides
    unlit = features.copy()
    unlit[:, : brightness.shape[1]] *= 128 / (brightness[:, ::2].mean(axis=1, keepdims=True) + 1)
    classes, sizes = np.unique(labels[asked], return_counts=True)
    batches = np.array_split(asked, math.ceil(len(asked) / _BATCH))
    right = partial(_right, np.stack([features, unlit]), labels, known)
    rights = np.concatenate(list(run(right, batches)), axis=1)
    accuracy = max(float(np.mean(np.bincount(labels[asked], r)[classes] / sizes)) for r in rights)
    chance = 1 / len(np.unique(labels[known]))
    trials = round(len(sizes) ** 2 / np.sum(1 / sizes))  # the balanced accuracy's effective count
    p_value = bdtrc(math.floor(accuracy * trials + 1e-9) - 1, trials, chance)
    predicts_class = accuracy - chance >= _GAP_CLOSED * (1 - chance) and p_value <= _P_VALUE
    return BorderCheck(accuracy, chance, bool(predicts_class))


def _right(
    tests: NDArray[np.float32],
    labels: NDArray[np.integer],
    known: NDArray[np.int64],
    asked: NDArray[np.int64],
) -> NDArray[np.float64]:
    """Give, as `(test, asked)`, the share of the nearest known images that are of the class."""
    alike = labels[asked, np.newaxis] == labels[known]
    shares = []
    for features in tests:
        distances = cdist(features[asked], features[known], "cityblock")
        distances[asked[:, np.newaxis] == known] = np.inf
        nearest = distances == distances.min(axis=1, keepdims=True)  # ties share the answer
        shares.append(np.sum(nearest & alike, axis=1) / nearest.sum(axis=1))
    return np.stack(shares)


def border_warning(check: Mapping[str, float]) -> str:
    """Word the warning for borders that predict the class."""
    return (
        f"The image borders alone predict the class: {check['accuracy']:.0%} right, where guessing "
        f"gets {check['chance']:.0%}. The model may recognise backdrops rather than subjects, and "
        "its accuracy may not hold for new photographs. Vary the backdrops within each class, or "
        "crop them away."
    )
