"""Find the subject in whole photos, as the 2008 paper's test 3 detects faces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.images.boxes import overlap, sides
from distfrag.images.pyramid import Photo
from distfrag.images.sources.entries import Box
from distfrag.model.windows import SlidingWindow, WindowClassifier, best_rows, peaks, shared_part

#: A box is the mean of the windows that overlap its peak by so much and score within so much of
#: it. That places it between the pyramid's steps.
_VOTE_OVERLAP, _VOTE_RANGE = 0.6, 0.3
#: No subject has more windows than this near its peak.
_WINDOWS_PER_PEAK = 3000
#: An image is its own subject if they overlap by so much, or by less if it is shaped like a crop.
_ALL_OF_IT, _ALL_OF_A_CROP = 0.75, 0.45
#: Only a subject that scores this much is cut from an image that is shaped like a crop.
_BEYOND_DOUBT = 0.3
#: How much the logarithms of aspect ratio and of area count in the distance between two shapes.
_SHAPE_WEIGHTS = 2, 0.5
#: Where training had only crops, an image is taken for one within this distance.
_LIKE_A_CROP = 0.6


class Detection(NamedTuple):
    """A subject's box in the upright image, and how surely it is one."""

    box: Box
    score: float


@dataclass(frozen=True)
class Finder:
    """Tells the subject, of whatever class, from its backgrounds."""

    window: SlidingWindow
    classifier: WindowClassifier
    threshold: float
    #: `(shape, 2)`: the widths and heights of the training boxes, and of their photos, if any.
    crop_shapes: NDArray[np.float64]
    photo_shapes: NDArray[np.float64]
    background: str = ""  # the class without a subject, if there is one

    def detect(self, photo: Photo, top: int | None = None) -> list[Detection]:
        """Give all subjects that pass the threshold, or else the best `top`. The best is first."""
        most = self.window.largest_scale(photo, self.window.most_pixels)
        found = self._detections(photo, (0, most), top)
        passing = takewhile(lambda each: each.score >= self.threshold, found)
        return list(islice(found, top) if top else passing)

    def main_subject(self, photo: Photo) -> Detection:
        """Give the best guess. A subject of a usual size comes before, say, a face on a poster."""
        usual, most = (
            self.window.largest_scale(photo, pixels)
            for pixels in (self.window.usual_pixels, self.window.most_pixels)
        )
        best = Detection(_whole(photo), -math.inf)
        for scales in (0, usual), (usual, most):
            if best.score < self.threshold:
                found = next(self._detections(photo, scales, 1), best)
                best = max(best, found, key=lambda each: each.score)
        return best

    def frame(self, photo: Photo) -> tuple[Detection, bool]:
        """Give the part of an image to recognise, and whether that is more than a guess.

        It is the whole of an image that is cropped already.
        """
        best = self.main_subject(photo)
        found, share = bool(best.score >= self.threshold), overlap(photo.box, np.array(best.box))
        if self._is_like_crop(photo):
            is_whole = share >= _ALL_OF_A_CROP or best.score < max(self.threshold, _BEYOND_DOUBT)
        else:
            is_whole = found and share >= _ALL_OF_IT
        return (best._replace(box=_whole(photo)), True) if is_whole else (best, found)

    def _is_like_crop(self, photo: Photo) -> bool:
        """Say whether an image's shape is nearer to a training box's than to a training photo's."""

        def differences(shapes: NDArray[np.float64]) -> NDArray[np.float64]:
            across, down = np.log(sides(photo.box) / shapes).T
            return np.stack([np.abs(across - down), across + down], axis=1)

        either_way = np.vstack([self.photo_shapes, self.photo_shapes[:, ::-1]])
        to_photos = np.abs(differences(either_way)) @ _SHAPE_WEIGHTS
        to_crops = differences(self.crop_shapes).clip(0) @ _SHAPE_WEIGHTS  # it may well be smaller
        return bool(to_crops.min() < (to_photos.min() if len(to_photos) else _LIKE_A_CROP))

    def _detections(
        self, photo: Photo, scales: tuple[float, float], top: int | None
    ) -> Iterator[Detection]:
        pyramid = self.window.pyramid(photo, *scales)
        scores = self.classifier.scores(pyramid, self.window.usual_pixels)
        if top:
            rows = best_rows(scores, top * _WINDOWS_PER_PEAK)
        else:
            rows = np.flatnonzero(scores >= self.threshold - _VOTE_RANGE)
        boxes = pyramid.boxes(rows, self.window.extents)
        mostly_inside = shared_part(boxes, photo.box) > 0.5
        boxes, scores = boxes[mostly_inside], scores[rows[mostly_inside]]
        for peak in peaks(boxes, scores):
            near = overlap(boxes[peak], boxes) > _VOTE_OVERLAP
            votes = near * (_VOTE_RANGE - np.abs(scores[peak] - scores)).clip(0)
            corners = np.average(boxes, axis=0, weights=votes).reshape(2, 2).clip(0, photo.box[2:])
            start = np.minimum(np.rint(corners[0]), photo.box[2:] - 1)
            box = np.concatenate([start, np.maximum(np.rint(corners[1]), start + 1)])
            yield Detection(tuple(box.astype(int).tolist()), float(scores[peak]))


def _whole(photo: Photo) -> Box:
    return tuple(photo.box.astype(int).tolist())
