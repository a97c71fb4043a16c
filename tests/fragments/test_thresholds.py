import numpy as np
import pytest

from distfrag.fragments.information import entropy, k_log_k, to_bits
from distfrag.fragments.thresholds import DISTINCTIVE, FAMILIES, NEVER, best_detectors
from tests import naive


@pytest.mark.parametrize("radix_from", [0, 10**6], ids=["radix sort", "quicksort"])
@pytest.mark.parametrize("seed", range(24))
def test_detectors_equal_an_exhaustive_search(seed, radix_from, monkeypatch):
    monkeypatch.setattr("distfrag.fragments.sorting.RADIX_FROM", radix_from)
    random = np.random.default_rng(seed)
    classes = random.integers(2, 7)
    labels = random.permutation(np.repeat(np.arange(classes), random.integers(1, 14, classes)))
    distinct_scores = [2, 5, 40, 65535][seed % 4]  # the fewer, the more ties
    levels = random.integers(
        0, distinct_scores, (12, random.integers(1, 4), len(labels)), np.uint16
    )
    sources = random.integers(len(labels), size=len(levels))

    found = best_detectors(levels, sources, labels)
    for row, family in np.ndindex(found.threshold.shape):
        bits, *choice, fired = naive.detector(levels[row], sources[row], labels, FAMILIES[family])
        assert found.information[row, family] == pytest.approx(bits, abs=1e-8)
        assert [
            found.margin[row, family],
            found.window[row, family],
            found.threshold[row, family],
        ] == choice
        np.testing.assert_array_equal(
            found.detections[row, family], np.packbits(fired, bitorder="little")
        )


def test_a_candidate_does_not_depend_on_its_batch():
    random = np.random.default_rng(0)
    labels, levels = np.arange(300) // 10, random.integers(0, 65535, (500, 3, 300), np.uint16)
    whole = best_detectors(levels, np.arange(500) % 300, labels)
    part = best_detectors(levels[-7:], np.arange(193, 200), labels)
    np.testing.assert_equal(whole[-7:].columns(), part.columns())


def test_matching_only_its_own_source_earns_a_candidate_nothing():
    found = best_detectors(
        np.array([[[65534, 100, 100, 100]]], np.uint16), np.array([0]), np.array([0, 0, 1, 1])
    )
    assert found.information.tolist() == [[0, 0]]
    assert found.threshold.tolist() == [[NEVER, NEVER]]


def test_a_perfect_threshold_lies_midway():
    found = best_detectors(
        np.array([[[65534, 900, 500, 100]]], np.uint16), np.array([0]), np.array([0, 0, 1, 1])
    )
    best = found.family(DISTINCTIVE)
    assert (best.threshold[0], best.margin[0], best.information[0]) == (700, 400, 1)


def test_fixed_point_terms_match_floating_point():
    k = np.arange(1, 5001)
    np.testing.assert_allclose(to_bits(k_log_k(5000)[1:], 1), k * np.log2(k), rtol=1e-10)
    assert to_bits(entropy(np.arange(80) // 10), 80) == 3
