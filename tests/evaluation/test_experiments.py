import numpy as np
import pytest

from distfrag.evaluation.experiments import activation, fragment_ncc, occlude, paired_p_value
from tests import naive


def test_fragments_are_compared_at_their_best_full_overlap():
    random = np.random.default_rng(0)
    tall = random.integers(0, 256, (8, 4), np.uint8)
    wide = random.integers(0, 256, (6, 7), np.uint8)
    expected = max(
        abs(naive.ncc(tall[y : y + 6] * 1.0, wide[:, x : x + 4] * 1.0))
        for y in range(3)
        for x in range(4)
    )
    assert [fragment_ncc(tall, wide), fragment_ncc(wide, tall)] == pytest.approx([expected] * 2)
    assert fragment_ncc(tall, 0 * wide) == 0


def test_the_paired_test_skips_classes_without_a_figure():
    areas = np.array([0.5, 0.6, 0.7, 0.8, 0.9, np.nan])
    assert paired_p_value(areas * 1.1, areas) == pytest.approx(2 / 2**5)
    assert paired_p_value(areas, areas) == 1


def test_activation_can_be_limited_to_an_images_own_fragments():
    fired, own = np.array([[1, 1, 1], [0, 1, 1]], bool), np.array([[1, 0, 0], [1, 1, 0]], bool)
    assert activation(fired, own) == (0.75, 0.25)


def test_an_occlusion_lies_wholly_inside_a_copy():
    image, random = np.ones((12, 9), np.uint8), np.random.default_rng(0)
    assert {int((occlude(image, 7, random) == 0).sum()) for _ in range(30)} == {49}
    assert image.all()
