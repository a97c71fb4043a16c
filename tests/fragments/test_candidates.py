import itertools

import numpy as np
import pytest

from distfrag.fragments.candidates import boxes, count_boxes, draw_candidates

SIZES = (6, 10, 14, 20)


@pytest.mark.parametrize("shape", [(36, 30), (37, 31), (12, 7), (5, 40)])
def test_boxes_are_every_shape_at_every_even_position(shape):
    expected = {
        (top, left, height, width)
        for top, left, height, width in itertools.product(
            range(0, 40, 2), range(0, 40, 2), SIZES, SIZES
        )
        if top + height <= shape[0] and left + width <= shape[1]
    }
    assert sorted(map(tuple, boxes(shape, SIZES).tolist())) == sorted(expected)
    assert count_boxes(shape, SIZES) == len(expected)


@pytest.mark.parametrize(
    ("count", "total"), [(2, 2), (1000, 1000), (None, 3 * 1989), (10**9, 3 * 1989)]
)
def test_a_draw_is_distinct_and_evenly_spread(count, total):
    drawn = draw_candidates(np.array([1, 4, 5]), boxes((36, 30), SIZES), count, seed=0)
    assert len(np.unique(np.stack(list(drawn.columns().values())), axis=1).T) == total
    assert np.ptp(np.bincount(drawn.source, minlength=6)[[1, 4, 5]]) <= 1


def test_the_seed_decides_the_draw():
    first, again, other = (
        draw_candidates(np.arange(2), boxes((36, 30), SIZES), 99, seed).top for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
