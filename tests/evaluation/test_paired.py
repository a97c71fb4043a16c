from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

from distfrag.evaluation.paired import paired_p_value


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (3, 3), (2, 11), (900, 1000)])
def test_for_single_images_it_is_mcnemars_exact_test(wins, losses):
    expected = binomtest(wins, wins + losses).pvalue
    assert paired_p_value([1] * wins + [0] * 7 + [-1] * losses) == pytest.approx(expected)


@pytest.mark.parametrize("units", [0, 1, 5, 9])
def test_for_groups_it_equals_trying_every_sign(units):
    gains = np.random.default_rng(units).integers(-2, 5, units)
    totals = np.array([np.dot(signs, gains) for signs in product((-1, 1), repeat=units)])
    assert paired_p_value(gains) == pytest.approx(np.mean(abs(totals) >= abs(gains.sum())))
