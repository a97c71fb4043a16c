import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.scanning import RADIUS, Scanner
from distfrag.model.votes import log_scores


@pytest.mark.parametrize("seed", range(4))
def test_a_scan_gives_what_each_window_scores_on_its_own(seed):
    random = np.random.default_rng(seed)
    window = tuple(2 * random.integers(6, 14, 2))
    sources = random.integers(0, 256, (3, 2, *window), np.uint8)
    fragments = draw_candidates(np.arange(3), boxes(window, [4, 6, 12]), 40, seed, channels=2)
    weights = random.normal(size=len(fragments)).astype(np.float32)
    # One of just a window, and others that fill more than the lanes between them.
    shapes = [window, *(window + random.integers(0, 130, (3, 2)))]
    images = [random.integers(0, 256, (2, *shape), np.uint8) for shape in shapes]
    images[1][:, : window[0], : window[1]] = sources[0]
    images[2][:, ::2] = images[2][:, 1::2] = 200

    matcher = Matcher(sources, fragments, centred_windows([RADIUS]), signed=True)
    maps = Scanner(sources, fragments, weights, 1.05)(images)
    for image, scanned in zip(images, maps, strict=True):
        windows = sliding_window_view(image, (2, *window))[0, ::2, ::2]
        expected = weights @ log_scores(matcher(windows.reshape(-1, 2, *window))[:, 0])
        np.testing.assert_allclose(scanned, expected.reshape(windows.shape[:2]), atol=0.005)
