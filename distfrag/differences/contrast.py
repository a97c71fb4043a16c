"""Weigh what differs between two sets of images against the variation within each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from distfrag.differences.patches import score_patches
from distfrag.differences.permutation import can_test, permutation_test
from distfrag.differences.registration import common_frame
from distfrag.differences.retina import Planes
from distfrag.differences.warping import Plane, resized, smoothed
from distfrag.settings import DiffSettings

#: At most so many images of a side are used.
_MOST_IMAGES = 40
#: Images are reduced to about so many pixels, at which photographs of one kind correspond.
_PIXELS = 6000
#: The SVM takes so many patches of each side's mean image. A blur of so many pixels bridges them.
_PATCHES, _BLUR = 200, 1.5
#: Where the SVM finds nothing, a t-statistic keeps this share of its size.
_LEAST_WEIGHT = 2 / 3
#: A gradient of this size, in grey levels a pixel, counts half as much as the steepest.
_FAINT = 1.0
#: Chromaticity is taken against the brightness plus so many grey levels, as shadows have no hue.
_DARK = 20
#: Of the four features of edges and the two of hue. Hues agree by chance over wide areas.
_CAUTION = np.array([1, 1, 1, 1, 12, 12])


@dataclass(frozen=True)
class Contrast:
    """What tells two sets apart. Maps have the shape and frame of the first image."""

    maps: list[Plane]  # the SVM's map of each side's mean image, in grey levels
    contrast: Plane | None  # 0 where nothing is significant; None with too few images
    p_value: float | None


def evenly_spaced(members: NDArray[np.integer]) -> NDArray[np.integer]:
    """Choose the images of a side that are used."""
    places = np.linspace(0, len(members) - 1, min(len(members), _MOST_IMAGES))
    return np.take(members, places.astype(int))


def score_sets(images: Sequence[Planes], sides: Sequence[int], settings: DiffSettings) -> Contrast:
    """Map the differences between two sets that are unlikely to be chance.

    Each pixel gets a t-statistic between the sides, on features that lighting hardly changes.
    What is significant is weighted by the log-polar SVM's map between the sides' mean images.

    Parameters
    ----------
    images : (image, channel, y, x)
        Of one shape, with levels from 0 to 255. The first is of side 0.
    sides : (image,)
        0 or 1.
    settings

    Returns
    -------
    Contrast
    """
    used = np.concatenate([evenly_spaced(np.flatnonzero(np.equal(sides, s))) for s in (0, 1)])
    shape, second = images[0].shape[1:], np.take(sides, used) > 0
    scale = min(1, math.sqrt(_PIXELS / math.prod(shape)))
    size = tuple(max(round(side * scale), min(side, 8)) for side in shape)
    reduced = [np.stack([resized(plane, size) for plane in images[index]]) for index in used]
    small = np.stack(common_frame(reduced) if settings.align else reduced)

    means = [_evenly_lit(small[second == side].mean(axis=0)) for side in (0, 1)]
    scored = score_patches(means, (0, 1), settings.model_copy(update={"patches": _PATCHES}))
    maps = [ndimage.gaussian_filter(scored.mapper.map(own), _BLUR) for own in scored.images]
    enlarged = [resized(own, shape) for own in maps]
    if not can_test(sides):
        return Contrast(enlarged, None, None)
    features = _features(small)
    statistic, p_value = permutation_test(
        features, second, settings.seed, _CAUTION[: features.shape[1]]
    )
    weight = np.hypot(*maps)
    weight = _LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * weight / (weight.max() or 1)
    return Contrast(enlarged, resized(statistic * weight, shape), p_value)


def _features(images: NDArray[np.float32]) -> NDArray[np.float32]:
    """Describe `(image, channel, y, x)` by the direction and orientation of edges, and by hue."""
    grey = images.mean(axis=1)
    down, across = np.gradient(grey, axis=(1, 2))
    size = np.sqrt(down * down + across * across)
    strength = 1 / (size + _FAINT)
    doubled = strength / (size + 1e-3)  # the angle, as an edge may be lit from either side
    features = [down * strength, across * strength]
    features += [(across * across - down * down) * doubled, 2 * across * down * doubled]
    if images.shape[1] > 1:
        for plane in images[:, 0], images[:, 2]:
            hue = (plane - grey) / (grey + _DARK)
            features.append(hue - np.median(hue, axis=(1, 2), keepdims=True))  # the light's colour
    return smoothed(np.stack(features, axis=1))


def _evenly_lit(planes: Planes) -> Planes:
    """Take the shading off an image."""
    shading = ndimage.uniform_filter(planes.mean(axis=0), max(planes.shape[1:]) // 4)
    return np.asarray(planes - shading + 128)
