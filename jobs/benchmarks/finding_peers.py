"""Peers of the finder: a HOG sliding window, and its own model through OpenCV."""

from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
from PIL import Image, ImageOps
from sklearn.svm import LinearSVC

from distfrag.fragments.candidates import STEP
from distfrag.fragments.scanning import RADIUS
from distfrag.images.boxes import overlap, sides
from distfrag.images.pyramid import SCALE_STEP
from distfrag.model.finder import Detection
from distfrag.model.votes import CEILING
from distfrag.model.windows import peaks

CELL, CELLS, BACKGROUNDS = 8, 60, 3000


class HogFinder:
    """Dalal and Triggs's detector: mirrored examples, random backgrounds, then its false alarms."""

    def __init__(self, photos):
        """Learn from pairs of a grey picture and its boxes."""
        aspect = np.median([np.divide(*sides(np.array(box))) for _, own in photos for box in own])
        self.size = tuple(CELL * round(np.sqrt(CELLS * each)) for each in (aspect, 1 / aspect))
        self.hog = cv2.HOGDescriptor(self.size, (2 * CELL,) * 2, (CELL,) * 2, (CELL,) * 2, 9)
        crops = [picture.crop(box) for picture, own in photos for box in own]
        subjects = [self._describe(each) for each in [*crops, *map(ImageOps.mirror, crops)]]
        random, backgrounds = np.random.default_rng(0), []
        for picture, own in photos:
            most = min(np.divide(picture.size, self.size))
            extents = np.outer(random.uniform(0.4, 1, BACKGROUNDS // len(photos)), self.size) * most
            corners = random.random(extents.shape) * (picture.size - extents)
            backgrounds += self._away(picture, np.hstack([corners, corners + extents]), own)
        self._fit(subjects, backgrounds)
        for picture, own in photos:
            backgrounds += self._away(picture, [each.box for each in self.detect(picture, 10)], own)
        self._fit(subjects, backgrounds)

    def detect(self, picture, top):
        """Give the best so many peaks."""
        grey = np.pad(np.asarray(picture), margin := 2 * CELL, "edge")
        found, scores = self.hog.detectMultiScale(
            grey, hitThreshold=-1, winStride=(4, 4), scale=SCALE_STEP, groupThreshold=0
        )
        corners, extents = np.hsplit(np.reshape(found, (-1, 4)).astype(float), 2)
        boxes, scores = np.hstack([corners, corners + extents]) - margin, np.ravel(scores)
        best = islice(peaks(boxes, scores), top)
        return [Detection(tuple(boxes[row].astype(int).tolist()), scores[row]) for row in best]

    def _describe(self, crop):
        return self.hog.compute(np.asarray(crop.resize(self.size, Image.Resampling.BILINEAR)))

    def _away(self, picture, boxes, own):
        away = (
            box for box in boxes if not own or overlap(np.array(box), np.array(own)).max() < 0.3
        )
        return [self._describe(picture.crop(tuple(box))) for box in away]

    def _fit(self, subjects, backgrounds):
        labels = [1] * len(subjects) + [0] * len(backgrounds)
        svm = LinearSVC(C=0.03, class_weight="balanced").fit(subjects + backgrounds, labels)
        self.hog.setSVMDetector(np.append(svm.coef_, svm.intercept_).astype(np.float32))


def opencv_scores(classifier, pyramid):
    """Score a pyramid's windows as the classifier does, by `matchTemplate`."""
    own, width = classifier.fragments, pyramid.window[1]
    other = replace(own, left=width - own.left - own.width)
    views = (own, classifier.pixels), (other, classifier.pixels[..., ::-1])
    return np.concatenate(
        [
            sum(
                map(_view_scores, [level.pixels] * 2, views, classifier.weights, strict=True)
            ).ravel()
            + classifier.intercept
            for level in pyramid.levels
        ]
    )


def _view_scores(pixels, view, weights):
    (fragments, sources), total = view, 0
    height, width = sources.shape[2:]
    rows, columns = (np.subtract(pixels.shape[1:], (height, width))) // STEP + 1
    table = zip(fragments.source, fragments.channel, fragments.boxes(), weights, strict=True)
    for source, channel, (left, top, right, bottom), weight in table:
        template = np.ascontiguousarray(sources[source, channel, top:bottom, left:right])
        ncc = cv2.matchTemplate(
            np.ascontiguousarray(pixels[channel]), template, cv2.TM_CCOEFF_NORMED
        )
        near = np.ones((2 * RADIUS // STEP + 1,) * 2, np.uint8)  # but within the window
        near[0] *= top > 0
        near[-1] *= bottom < height
        near[:, 0] *= left > 0
        near[:, -1] *= right < width
        best = cv2.dilate(np.ascontiguousarray(ncc[::STEP, ::STEP]), near)
        best = best[top // STEP :, left // STEP :][:rows, :columns]
        total = total - weight * cv2.log(np.float32(CEILING) - best.clip(0, 1))
    return total
