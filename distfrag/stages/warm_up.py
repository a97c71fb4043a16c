"""Load the libraries and compiled kernels before the work."""

from collections.abc import Sequence

import numpy as np

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.selection import select
from distfrag.fragments.thresholds import DISTINCTIVE, best_detectors
from distfrag.model.extraction import Fragments
from distfrag.model.sources import covered
from distfrag.store.run_store import in_memory
from distfrag.store.scratch import scratch
from distfrag.training import discriminant, ridge
from distfrag.training.features import Examples, Features


def warm_up(radii: Sequence[int]) -> None:
    """Call each kernel on a toy, which compiles it if this machine has never done so."""
    pixels, labels = np.zeros((2, 1, 2, 2), np.uint8), np.arange(2, dtype=np.int32)
    candidates = draw_candidates(labels, boxes((2, 2), [2]), None, seed=0)
    windows = centred_windows(radii)
    ncc = Matcher(pixels, candidates, windows)(pixels)
    detectors = best_detectors(ncc, candidates.source, labels).family(DISTINCTIVE)
    select(detectors.detections, labels, 1)
    fragments = Fragments(
        **candidates.columns(),
        family=np.full(2, DISTINCTIVE, np.uint8),
        window=windows[detectors.window],
        threshold=detectors.threshold,
    )
    discriminant.load_kernels()
    covered(candidates, pixels.shape)
    with in_memory() as store, scratch(store) as allocate:
        features = Features.in_scratch(allocate, fragments=2, views=2, images=2)
        features.ncc.write(0)
        examples = [Examples(fragments, features.with_grey_as_colour(), labels)]
        ridge.prepare(lambda title, function, tasks: [*map(function, tasks)], allocate, examples)
