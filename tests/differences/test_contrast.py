import itertools

import numpy as np
import pytest
from scipy import ndimage, stats

from distfrag import find_differences
from distfrag.differences.permutation import permutation_test
from tests.sample import texture

SHAPE, FEW = (72, 60), {"patches": 16, "top": 0}
LOOK = texture(np.random.default_rng(0), SHAPE, blur=3)
MARK = np.s_[20:26, 36:44]


def photos(count, seed, mark=0, jitter=0):
    """One subject under lighting that varies by far more than the mark."""
    random, look = np.random.default_rng(seed), LOOK.copy()
    look[MARK] += mark
    y, x = np.indices(SHAPE) / 60 - 0.5
    for index in range(count):
        moved = ndimage.shift(
            look, random.uniform(-1, 1, 2) * jitter * index / count, mode="mirror"
        )
        light = random.uniform(0.6, 1) + random.uniform(-0.4, 0.4, 2) @ np.stack([y, x], axis=1)
        yield random.normal(moved * light, 2).clip(0, 255).astype(np.uint8)


def on_mark(contrast):
    y, x = np.unravel_index(contrast.argmax(), contrast.shape)
    return 18 <= y < 28 and 34 <= x < 46


@pytest.mark.parametrize("jitter", [0, 8])
def test_a_mark_is_the_peak_under_lighting_that_varies_more(jitter):
    found = find_differences(photos(8, 1, 25, jitter), photos(8, 2, 0, jitter), **FEW)
    assert found.different
    assert found.p_value <= 0.01
    assert found.contrast.shape == SHAPE
    assert on_mark(found.contrast)
    assert np.mean(found.contrast > 0) < 0.1


def test_a_mark_in_colour_alone_is_the_peak():
    tint = np.zeros((*SHAPE, 3))
    tint[MARK] = 15, 0, -15
    plain, other = ([np.dstack([photo] * 3) for photo in photos(5, seed)] for seed in (1, 2))
    tinted = [(photo + tint).clip(0, 255).astype(np.uint8) for photo in other]
    assert on_mark(find_differences(plain, tinted, **FEW).contrast)


def test_two_halves_of_one_set_are_not_different():
    found = find_differences(photos(6, 1), photos(6, 2), **FEW)
    assert found.p_value > 0.05
    assert not found.different
    assert not found.contrast.any()


def test_too_few_images_give_no_contrast():
    found = find_differences(photos(3, 1, 60), photos(3, 2), **FEW)
    assert (found.different, found.contrast, found.p_value) == (True, None, None)


def test_false_alarms_are_as_frequent_as_the_p_value_says():
    random, second = np.random.default_rng(0), np.arange(12) >= 5
    p_values = [
        permutation_test(random.normal(size=(12, 2, 8, 8)).astype(np.float32), second, seed)[1]
        for seed in range(300)
    ]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_one_pixel_gets_students_t_and_the_exact_p_value():
    values, second = np.array([1, 2, 4, 3, 9, 7, 3.5, 8, 6], np.float32), np.arange(9) >= 4
    statistic, p_value = permutation_test(values.reshape(9, 1, 1, 1), second, 0)
    gaps = [
        abs(values[list(some)].mean() - values.mean())
        for some in itertools.combinations(range(9), 4)
    ]
    assert p_value == pytest.approx(np.mean(np.array(gaps) >= gaps[0] - 1e-6))
    t = stats.ttest_ind(values[:4], values[4:]).statistic
    assert statistic.item() == pytest.approx(np.sqrt(2 * t**2 / (2 + t**2 / 7)), rel=1e-3)
