import numpy as np
import pytest

from distfrag import InputError
from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.model.sources import covered, pack, unpack

PIXELS = np.random.default_rng(0).integers(1, 256, (600, 2, 8, 8), np.uint8)
FRAGMENTS = draw_candidates(np.arange(600), boxes((8, 8), [4]), 900, 0, 2)


def test_the_covered_pixels_of_many_sources_are_packed_in_order_and_restored():
    mask, values = covered(FRAGMENTS, PIXELS.shape), pack(PIXELS, FRAGMENTS)
    np.testing.assert_array_equal(values, PIXELS[mask])
    np.testing.assert_array_equal(unpack(values, FRAGMENTS, PIXELS.shape), PIXELS * mask)


@pytest.mark.parametrize("surplus", [-1, 1])
def test_too_few_or_too_many_pixels_are_refused(surplus):
    values = pack(PIXELS, FRAGMENTS)
    with pytest.raises(InputError, match="do not fill"):
        unpack(np.resize(values, len(values) + surplus), FRAGMENTS, PIXELS.shape)
