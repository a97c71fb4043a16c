import numpy as np
import pytest

from distfrag.differences.contrast import score_sets
from distfrag.job import resolve_diff
from tests.sample import pictures


@pytest.mark.slow
def test_random_halves_of_a_class_differ_no_more_often_than_the_level_allows():
    sides, marked = [0] * 10 + [1] * 10, 0
    for seed in range(60):
        images = [grey[np.newaxis].astype(np.float32) for *_, grey in pictures(1, 20, seed=seed)]
        found = score_sets(images, sides, resolve_diff({}))
        assert found.p_value <= 0.05 or not found.contrast.any()
        marked += found.p_value <= 0.05
    assert marked <= 8  # which a true rate of 5% exceeds 3 times in 1,000
