"""A window that slides over a photo's pyramid, and the classifier that scores it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.scanning import Scanner
from distfrag.images.boxes import Boxes, areas, shared_area
from distfrag.images.pyramid import NAMES, SCALE_STEP, Photo, Pyramid, levels
from distfrag.images.views import mirrored
from distfrag.model.votes import CEILING

#: A window is no peak if better ones take this share of it. Their shares add up, since a window
#: between two subjects sees half of each.
SAME_SUBJECT = 0.4
#: The best false alarm scores about so much higher among e times as many windows.
_PER_FOLD = 0.08


@dataclass(frozen=True)
class SlidingWindow:
    """A window's size, and the scales and angles at which it is tried."""

    height: int
    width: int
    #: `(turn, 2)`: the width and height of the subject's upright box, in the window's pixels.
    extents: NDArray[np.float64]
    usual_pixels: int  # levels up to this size hold subjects like those of training
    most_pixels: int  # of any level
    most_scale: float  # by which a photo is enlarged

    @property
    def turned(self) -> bool:
        """Whether it is tried at more than one angle."""
        return len(self.extents) > 1

    def largest_scale(self, photo: Photo, pixels: float) -> float:
        """Give the scale at which a photo has so many pixels, or as many as it may."""
        area = float(areas(photo.box))
        as_crop = SCALE_STEP**2.5 * math.sqrt(self.height * self.width / area)
        return max(min(math.sqrt(pixels / area), self.most_scale), as_crop)

    def pyramid(self, photo: Photo, least: float, most: float) -> Pyramid:
        """Resample a photo at the scales in a range."""
        shape = self.height, self.width
        return Pyramid([*levels(photo, shape, (least, most), len(self.extents))], shape)


@dataclass(frozen=True)
class WindowClassifier:
    """Weights on fragments' log scores. A typical subject gets 1, and a typical background -1."""

    pixels: NDArray[np.uint8]  # (source, channel, y, x): what the fragments cover
    fragments: Candidates
    weights: NDArray[np.float32]  # (view, fragment): in the window, and in its mirror image
    intercept: float

    def scores(self, pyramid: Pyramid, usual_pixels: float = math.inf) -> NDArray[np.float32]:
        """Score every window. Those in levels of more than `usual_pixels` need more evidence."""
        if not (images := [level.pixels for level in pyramid.levels]):
            return np.empty(0, np.float32)
        excess = (math.log(max(1, image[0].size / usual_pixels)) for image in images)
        maps = zip(self._scanner(images), excess, strict=True)
        return np.concatenate([(own + (self.intercept - _PER_FOLD * e)).ravel() for own, e in maps])

    @cached_property
    def _scanner(self) -> Scanner:
        """To seek a fragment in the mirror image is to seek its mirror image in the image."""
        own, width = self.fragments, self.pixels.shape[3]
        other = replace(
            own, source=own.source + len(self.pixels), left=width - own.left - own.width
        )
        pixels = np.concatenate([self.pixels, mirrored(self.pixels, NAMES)])
        return Scanner(pixels, Candidates.concatenate([own, other]), self.weights.ravel(), CEILING)


def peaks(boxes: Boxes, scores: NDArray[np.floating]) -> Iterator[int]:
    """Yield the rows that survive non-maximum suppression, the best first."""
    rows, taken = np.argsort(-scores, kind="stable"), np.zeros(len(scores))
    while len(rows):
        yield int(rows[0])
        taken[rows] += shared_part(boxes[rows[0]], boxes[rows])
        rows = rows[taken[rows] < SAME_SUBJECT]


def shared_part(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Give the share of the smaller of two boxes that lies in the other, with broadcasting."""
    return np.asarray(shared_area(a, b) / np.minimum(areas(a), areas(b)))


def best_rows(scores: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Give the rows of the highest scores, ascending."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.sort(np.argpartition(scores, -count)[-count:])
