"""Photos with known boxes, and the windows that a finder learns from in them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.fragments.candidates import Columns
from distfrag.images import geometry
from distfrag.images.boxes import Boxes, areas, around, centres, overlap, sides
from distfrag.images.pyramid import SCALE_STEP, Photo, Pyramid, Rows
from distfrag.model.windows import (
    SAME_SUBJECT,
    SlidingWindow,
    WindowClassifier,
    best_rows,
    peaks,
    shared_part,
)
from distfrag.training.window_sizes import Pose

#: Each box gives so many windows, which differ as much as those of a scan do.
_WINDOWS_PER_BOX = 4
#: A window is background if it overlaps every box by less than this. So a part of the subject is.
_BACKGROUND_OVERLAP = 0.45
#: A window finds a subject if it overlaps its box by this much.
_FOUND_OVERLAP = 0.5
#: A turned window should overlap its subject's box by this much, and loses so much for any less.
_ALIGNED_OVERLAP, _MISFIT = 0.75, 10
_CANDIDATES_PER_PEAK = 300
#: A varied copy is tilted by so many degrees, and its shadows keep this share of their light.
_TILT, _SHADOW = 8, 0.3


@dataclass(frozen=True)
class Windows(Columns):
    """Working images that are cut from scenes."""

    pixels: NDArray[np.uint8]  # (window, channel, y, x)
    scene: NDArray[np.int32]
    score: NDArray[np.float32]  # by which each was chosen


class Scan(NamedTuple):
    """How a classifier fares in some photos."""

    subjects: NDArray[np.float32]  # each one's score
    false_alarms: NDArray[np.float32]  # the highest peaks away from the subjects
    windows: int  # in all

    @classmethod
    def total(cls, scans: Sequence[Scan]) -> Scan:
        """Join the scans of several photos."""
        none = np.empty(0, np.float32)
        subjects, false_alarms, windows = zip(cls(none, none, 0), *scans, strict=True)
        return cls(np.concatenate(subjects), np.concatenate(false_alarms), sum(windows))


@dataclass(frozen=True)
class Scene:
    """A photo, with the boxes of all its subjects."""

    index: int
    photo: Photo
    boxes: Boxes  # (subject, 4)

    def subjects(self, window: SlidingWindow) -> Windows:
        """Cut the upright windows that fit each box best, also under other light and tilts."""
        parts = []
        for box in self.boxes:
            scale, near = math.sqrt(window.extents[0].prod() / areas(box)), self._near(box)
            for photo, share in (near, 1), *((_varied(near, box, sign), 2) for sign in (-1, 1)):
                pyramid = window.pyramid(photo, scale / SCALE_STEP**1.5, scale * SCALE_STEP**1.5)
                fits = overlap(box, pyramid.boxes(np.arange(len(pyramid)), window.extents))
                parts.append(self._cut(pyramid, best_rows(fits, _WINDOWS_PER_BOX // share), fits))
        return Windows.concatenate(parts)

    def aligned_subjects(
        self, window: SlidingWindow, classifier: WindowClassifier
    ) -> tuple[Windows, list[Pose]]:
        """Cut the windows on each box that a classifier likes best, at whatever angle."""
        parts, poses = [], []
        for box in self.boxes:
            scales = np.sqrt(window.extents.prod(axis=1) / areas(box))
            steps = scales.min() / SCALE_STEP, scales.max() * SCALE_STEP
            pyramid = window.pyramid(self._near(box), *steps)
            boxes = pyramid.boxes(np.arange(len(pyramid)), window.extents)
            misfits = (_ALIGNED_OVERLAP - overlap(box, boxes)).clip(0)
            scores = classifier.scores(pyramid) - _MISFIT * misfits
            parts.append(self._cut(pyramid, best_rows(scores, _WINDOWS_PER_BOX), scores))
            for best in best_rows(scores, 1)[:, np.newaxis]:
                (turn,), (fitted,) = pyramid.turns(best), boxes[best]
                poses.append(Pose(int(turn), sides(box) * window.extents[turn] / sides(fitted)))
        return Windows.concatenate(parts), poses

    def backgrounds(self, window: SlidingWindow, count: int) -> Windows:
        """Cut about so many windows at random, away from the boxes."""
        pyramid = self._whole(window, window.usual_pixels)
        drawn = np.random.default_rng(self.index).permutation(len(pyramid))[: 8 * count]
        rows = drawn[self._is_background(pyramid.boxes(drawn, window.extents))][:count]
        return self._cut(pyramid, rows, np.zeros(len(pyramid)))

    def scan(
        self, window: SlidingWindow, classifier: WindowClassifier, count: int, pixels: int
    ) -> tuple[Windows, Scan]:
        """Scan levels of up to so many pixels, and cut the `count` backgrounds that score best."""
        pyramid = self._whole(window, pixels)
        scores = classifier.scores(pyramid, window.usual_pixels)
        rows = best_rows(scores, (count + 10 * len(self.boxes)) * _CANDIDATES_PER_PEAK)
        boxes = pyramid.boxes(rows, window.extents)
        on_subject = overlap(self.boxes[:, np.newaxis], boxes) >= _FOUND_OVERLAP
        found = np.where(on_subject, scores[rows], -1).max(axis=1, initial=-1)

        def worst(among: NDArray[np.bool_]) -> Rows:
            return rows[among][[*islice(peaks(boxes[among], scores[rows[among]]), count)]]

        # A window on a part of a subject is worth learning from, but is never reported.
        apart = shared_part(self.boxes[:, np.newaxis], boxes).sum(axis=0) < SAME_SUBJECT
        hard = self._cut(pyramid, worst(self._is_background(boxes)), scores)
        return hard, Scan(found, scores[worst(apart)], len(pyramid))

    def quarter_turned(self) -> Scene:
        """Turn the photo anticlockwise, with its boxes."""
        photo, *boxes = np.array([self.photo.box, *self.boxes])[:, [1, 2, 3, 0]] * (1, -1, 1, -1)
        picture = self.photo.picture.transpose(Image.Transpose.ROTATE_90)
        return Scene(self.index, Photo(picture, photo), np.array(boxes))

    def _whole(self, window: SlidingWindow, pixels: int) -> Pyramid:
        return window.pyramid(self.photo, 0, window.largest_scale(self.photo, pixels))

    def _near(self, box: Boxes) -> Photo:
        return self.photo.part(around(centres(box), np.full(2, 1.8 * sides(box).max())))

    def _is_background(self, boxes: Boxes) -> NDArray[np.bool_]:
        overlaps = overlap(self.boxes[:, np.newaxis], boxes)
        return np.asarray(np.all(overlaps < _BACKGROUND_OVERLAP, axis=0))

    def _cut(self, pyramid: Pyramid, rows: Rows, scores: NDArray[np.floating]) -> Windows:
        scene = np.full(len(rows), self.index, np.int32)
        return Windows(pyramid.cut(rows), scene, scores[rows].astype(np.float32))


def _varied(photo: Photo, box: Boxes, sign: int) -> Photo:
    """Tilt a subject, light it from one side, and put it against the light or against the dark.

    A few photos often share their light, and then an outline always has its bright side in.
    """
    grey, onto = np.asarray(photo.picture, np.float32), geometry.onto(photo.picture.size, photo.box)
    own = onto.inverse(box.reshape(2, 2)).ravel()
    (x, y), (width, height) = centres(own), sides(own)
    rows, columns = np.ogrid[: len(grey), : grey.shape[1]]
    across, down = 2 * (columns - x) / width, 2 * (rows - y) / height
    inside = (1 - np.tanh(7 * (np.hypot(across, down) - 0.9))) / 2
    subject, rest = (_SHADOW * grey, 100 + 0.6 * grey) if sign > 0 else (grey, _SHADOW * grey)
    lit = _SHADOW + (1 - _SHADOW) * (1 - np.tanh(3 * sign * across)) / 2
    relit = (inside * subject + (1 - inside) * rest) * lit
    tilted = geometry.warp(relit, geometry.turn((x - 0.5, y - 0.5), sign * _TILT), order=1)
    return photo._replace(picture=Image.fromarray(np.rint(tilted).astype(np.uint8)))
