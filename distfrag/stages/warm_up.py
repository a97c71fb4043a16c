"""Load the libraries and compiled kernels before the work, and free its memory afterwards."""

from collections.abc import Sequence

import numpy as np

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.selection import select
from distfrag.fragments.thresholds import DISTINCTIVE, best_detectors
from distfrag.model.graded import mark
from distfrag.model.training import Fragments, Lesson
from distfrag.stages.context import read_training
from distfrag.stages.fit import read_fragments, saved_model


def warm_up(radii: Sequence[int]) -> None:
    """Call each kernel on a toy, which compiles it if this machine has never done so."""
    pixels, labels = np.zeros((2, 1, 2, 2), np.uint8), np.arange(2)
    candidates = draw_candidates(labels, boxes((2, 2), [2]), None, seed=0)
    windows = centred_windows(radii)
    levels = Matcher(pixels, candidates, windows)(pixels)
    detectors = best_detectors(levels, candidates.source, labels).family(DISTINCTIVE)
    select(detectors.detections, labels, 1)
    fragments = Fragments(
        **candidates.columns(),
        family=np.full(2, DISTINCTIVE, np.uint8),
        window=windows[detectors.window],
        threshold=detectors.threshold,
    )
    lesson = Lesson(fragments, np.zeros((2, 2, 2), np.uint16), labels, np.ones(2, np.bool_))
    mark(lesson).parts(np.zeros(2, np.float32))


def cool_down() -> None:
    """Forget what this process has read of the last run."""
    for reader in (read_training, read_fragments, saved_model):
        reader.cache_clear()
