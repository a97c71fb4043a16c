import numpy as np
import pytest

from distfrag.fragments.selection import rank, select
from tests import naive


def packed(detections):
    return np.packbits(detections, axis=1, bitorder="little")


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_selection_equals_a_full_rescan(seed, literal):
    random = np.random.default_rng(seed)
    classes, images = [(2, 12), (2, 140), (5, 20), (9, 70)][seed % 4]
    labels = np.arange(images) % classes if seed % 3 else np.sort(np.arange(images) % classes)
    by_class = random.random((70, classes)) < 0.5
    detections = by_class[:, labels] ^ (
        random.random((70, images)) < random.choice([0, 0.05, 0.3], (70, 1))
    )

    picks = select(packed(detections), labels, 9, literal=literal)
    indices, gains = zip(
        *naive.select(detections.tolist(), labels.tolist(), 9, literal), strict=True
    )
    assert picks.index.tolist() == list(indices)
    np.testing.assert_allclose(picks.gain, gains, atol=1e-8)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "sizes", [[27] * 5, [27, 28, 3], [1, 0, 26, 9], [4, 5] * 19], ids=lambda sizes: f"{sizes[:4]}"
)
def test_small_classes_in_lanes_and_large_ones_give_the_same_gains(sizes, shuffled):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    labels = random.permutation(labels) if shuffled else labels
    detections = (
        random.random((20, len(labels))) < random.choice([0, 0.2, 0.6, 1], (20, 38))[:, labels]
    )
    picks = select(packed(detections), labels, 6)
    indices, gains = zip(*naive.select(detections.tolist(), labels.tolist(), 6, False), strict=True)
    assert picks.index.tolist() == list(indices)
    np.testing.assert_allclose(picks.gain, gains, atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_a_pool_of_repeats_is_used_up_as_a_full_rescan_would(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(6) // 2
    detections = (random.random((12, 6)) < 0.5)[random.integers(12, size=40)]
    indices, _ = zip(*naive.select(detections.tolist(), labels.tolist(), 40, False), strict=True)
    assert select(packed(detections), labels, 40).index.tolist() == list(indices)


def test_a_copy_of_a_selected_fragment_waits_for_the_next_round():
    labels = np.arange(8) // 2
    halves, alternate = labels < 2, labels % 2 == 0
    detections = packed([halves, halves, alternate])
    assert select(detections, labels, 5).index.tolist() == [0, 2, 1]
    assert select(detections, labels, 5, literal=True).index.tolist() == [0, 2]


def test_an_empty_pool_selects_nothing():
    assert len(select(np.zeros((0, 1), np.uint8), np.arange(4) // 2, 3)) == 0


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 99])
def test_rank_breaks_ties_by_margin_then_index_and_drops_the_useless(limit):
    order = rank(np.array([0.5, 0.0, 0.9, 0.5, 0.5]), np.array([3, 9, 0, 7, 3], np.uint16), limit)
    assert order.tolist() == [2, 3, 0, 4][:limit]
