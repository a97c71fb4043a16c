"""Relit copies of a picture."""

import numpy as np

from distfrag.images.relighting import relit


def test_copies_four_apart_undo_each_other():
    planes = np.random.default_rng(0).uniform(40, 255, (3, 9, 7)).astype(np.float32)
    for index in range(4):
        assert np.abs(relit(planes, index) - planes).mean() > 15
        np.testing.assert_allclose(relit(relit(planes, index), index + 4), planes, rtol=1e-3)


def test_black_white_and_greyness_stay():
    planes = np.tile(np.float32([0, 100, 255]), (3, 4, 1))
    for index in range(8):
        copy = relit(planes, index)
        np.testing.assert_array_equal(copy[..., ::2], planes[..., ::2])
        assert not np.ptp(copy, axis=0).any()
