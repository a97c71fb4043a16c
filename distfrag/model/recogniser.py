"""Steps R1 and R2: find the selected fragments in an image, and sum their weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Matcher, Windows
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES
from distfrag.images.working import Framing
from distfrag.model.weights import log_likelihood_ratios

#: Fragments weighed at a time, which bounds the temporary arrays at many classes.
_BATCH = 2048


@dataclass(frozen=True)
class Fragments(Candidates):
    """Selected candidates, each with the window and threshold that detect it."""

    family: NDArray[np.uint8]  # index into `FAMILIES`
    window: Windows  # (fragment, 4)
    threshold: NDArray[np.uint16]


@dataclass(frozen=True)
class Recogniser:
    """A trained model. It holds pieces of its training images, and needs nothing else."""

    classes: NDArray[np.str_]
    framing: Framing
    pieces: NDArray[np.uint8]  # (source, channel, y, x): blank outside the fragments
    fragments: Fragments
    weights: NDArray[np.float32]  # (fragment, class)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.pieces, self.fragments, self.fragments.window[:, np.newaxis])

    def detect(self, pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Say which fragments are in working images, as `(fragment, image)`."""
        return self._matcher(pixels)[:, 0] >= self.fragments.threshold[:, np.newaxis]

    def family_scores(self, pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Sum the weights of each family's detected fragments, as `(family, image, class)`."""
        detected = self.detect(pixels)
        scores = np.zeros((len(FAMILIES), len(pixels), len(self.classes)))
        for family in range(len(FAMILIES)):
            members = np.flatnonzero(self.fragments.family == family)
            for start in range(0, len(members), _BATCH):
                rows = members[start : start + _BATCH]
                scores[family] += detected[rows].T.astype(np.float64) @ self.weights[rows].astype(
                    np.float64
                )
        return scores

    def predict(self, pixels: NDArray[np.uint8]) -> NDArray[np.str_]:
        """Label working images by their distinctive fragments. A tie goes to the earlier class."""
        labels: NDArray[np.str_] = self.classes[
            self.family_scores(pixels)[DISTINCTIVE].argmax(axis=1)
        ]
        return labels


def weigh(
    fragments: Fragments, detections: NDArray[np.uint8], labels: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Weigh a compact fragment for every class, and a distinctive one for its source's alone."""
    weights = np.empty((len(fragments), labels.max() + 1), np.float32)
    for start in range(0, len(fragments), _BATCH):
        rows = slice(start, start + _BATCH)
        own = labels[fragments.source[rows], np.newaxis] == np.arange(weights.shape[1])
        counts = own | (fragments.family[rows, np.newaxis] != DISTINCTIVE)
        weights[rows] = np.where(counts, log_likelihood_ratios(detections[rows], labels), 0)
    return weights


def cut_out(pixels: NDArray[np.uint8], fragments: Fragments) -> tuple[NDArray[np.uint8], Fragments]:
    """Keep only the pixels that the fragments cover, and renumber their sources to match."""
    used, source = np.unique(fragments.source, return_inverse=True)
    fragments = replace(fragments, source=source.astype(np.int32))
    covered = np.zeros((len(used), *pixels.shape[1:]), np.bool_)
    boxes = np.stack(
        [
            source,
            fragments.channel,
            fragments.top,
            fragments.left,
            fragments.height,
            fragments.width,
        ]
    )
    for image, channel, top, left, height, width in boxes.T.tolist():
        covered[image, channel, top : top + height, left : left + width] = True
    return pixels[used] * covered, fragments
