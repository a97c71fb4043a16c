"""Relevance against an analysis of variance on whole arrays."""

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from distfrag.training import relevance
from distfrag.training.relevance import Variances

LABELS = np.repeat(np.arange(3, dtype=np.int32), [7, 2, 11])
TABLE = np.arange(2**16, dtype=np.float32)


def measured(ncc, sources, tile=20):
    variances = Variances(LABELS, np.array(sources), np.zeros(len(ncc), np.int32))
    for start in range(0, 20, tile):
        part = np.ascontiguousarray(ncc[..., start : start + tile], np.uint16)
        part.flags.writeable = False
        images = slice(start, start + part.shape[2])
        variances.add(part, TABLE, images, np.ones((2, part.shape[2]), np.float32))
    return variances.relevance()


@pytest.mark.parametrize("tile", [1, 7, 8, 20])
def test_relevance_is_eta_squared_squared_without_the_source(tile):
    scores = np.random.default_rng(0).integers(0, 200, (4, 20)) + 80 * LABELS
    sources, expected = [0, 6, 8, 19], []
    for values, source in zip(scores, sources, strict=True):
        (f,), _ = f_classif(np.delete(values, source)[:, None], np.delete(LABELS, source))
        expected.append((2 * f / (2 * f + 16)) ** 2)
    found = measured(np.stack([scores, scores], axis=1), sources, tile)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_fragment_that_tells_only_left_from_right_is_relevant_and_a_flat_one_is_not():
    handed = np.array([100 + 40 * LABELS, 100 - 40 * LABELS])
    found = measured(np.array([handed, np.full((2, 20), 9)]), [0, 0])
    np.testing.assert_allclose(found, [1, 1e-4], rtol=1e-4)


def test_relevance_evens_out_as_images_grow_many(monkeypatch):
    scores = np.random.default_rng(0).integers(0, 200, (4, 2, 20)) + 80 * LABELS
    few = measured(scores, [0] * 4)
    monkeypatch.setattr(relevance, "_FEW_IMAGES", 10)
    np.testing.assert_allclose(measured(scores, [0] * 4), np.sqrt(few), rtol=1e-6)
