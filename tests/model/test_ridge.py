import numpy as np
import pytest

from distfrag.model import ridge


@pytest.mark.parametrize("seed", range(12))
def test_panels_and_batches_give_the_textbook_solution(seed, monkeypatch):
    random = np.random.default_rng(seed)
    features, images = random.integers(3, 30), random.integers(3, 70)
    monkeypatch.setattr(ridge, "_PANEL", random.integers(1, 20))
    parts = random.normal(size=(2, features, images)).astype(np.float32)
    targets = random.normal(size=(images, 4)).astype(np.float32)
    fit = ridge.Ridge(lambda: np.array_split(parts, 3, axis=1), 2 * features, targets)
    for variances, penalty in (([1, 0.2], 0.5), ([0.1, 0.1], 3)):
        x = parts.reshape(-1, images).astype(float)
        priors = np.diag(penalty / np.repeat(variances, features))
        weights = np.concatenate(list(fit.solve(np.float32(variances), penalty)), axis=1)
        expected = np.linalg.solve(x @ x.T + priors, x @ targets)
        np.testing.assert_allclose(weights.reshape(-1, 4), expected, atol=1e-4)
