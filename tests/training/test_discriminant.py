import numpy as np

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.places import Place
from distfrag.model.votes import LEAST_DEVIATION
from distfrag.training.discriminant import Sample, discriminants


def test_the_weights_are_fishers_on_the_images_seen_and_ignore_missing_scores():
    rng = np.random.default_rng(0)
    candidates = draw_candidates(np.arange(2), boxes((8, 8), [4]), None, seed=0)
    count, inside = len(candidates), np.arange(40) < 10
    folds = np.arange(40) % 5 != np.arange(2)[:, None]
    stored, columns = rng.normal(size=(count, 50)).astype(np.float32), rng.permutation(50)[:40]
    stored[:, columns[inside]] += 1
    stored[rng.random(stored.shape) < 0.1] = np.nan
    own = slice(0, count // 2)
    sample = Sample(candidates, own, stored, columns, inside, folds, np.ones((2, 1), bool))
    cases = [(0, Place((0, 0, 6, 6), None)), (1, Place((0, 2, 8, 8), None))]
    parts, all_scores = discriminants(sample, cases, np.ones((2, count), np.float32))

    for seen, (_, place), part, scores in zip(folds, cases, parts, all_scores, strict=True):
        assert sorted(part.rows) == np.flatnonzero(place.contains(candidates)).tolist()
        values = stored[part.rows][:, columns].astype(float)
        mean = np.nanmean(values[:, seen & ~inside], axis=1, keepdims=True)
        deviation = np.nanstd(values[:, seen & ~inside], axis=1, keepdims=True) + LEAST_DEVIATION
        z = (values - mean) / deviation
        gap, others = np.nanmean(z[:, seen & inside], axis=1), np.nan_to_num(z[:, seen & ~inside])
        weights = np.linalg.solve(others @ others.T / others.shape[1] + np.eye(len(z)), gap)
        weights /= np.sqrt(weights @ gap)
        np.testing.assert_allclose(part.weight, weights / deviation[:, 0], atol=1e-4)
        np.testing.assert_allclose(scores, weights @ np.nan_to_num(z), atol=1e-4)
