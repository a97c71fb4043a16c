"""The tiled regression against whole matrices, in float64."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.utils.class_weight import compute_sample_weight

from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.model.extraction import Fragments
from distfrag.training import ridge
from distfrag.training.cholesky import System, factorise
from distfrag.training.features import Examples, Features
from distfrag.training.gram import DualGram, Hyperparameters, PrimalGram
from distfrag.training.types import spans

PRIORS = [Hyperparameters(0.3, 0.25), Hyperparameters(0.1, 1, 0), Hyperparameters(0.1, 1, 32)]


@pytest.mark.parametrize("seed", range(8))
def test_the_tiled_cholesky_solves_as_numpy_does(seed, run, scratch):
    random = np.random.default_rng(seed)
    matrices, systems = [], []
    for size, chunk in random.integers(1, (40, 15), (3, 2)).tolist():
        values = random.normal(size=(size, size)).astype(np.float32)
        matrices.append(matrix := values @ values.T + np.eye(size, dtype=np.float32))

        def tile(i, j, matrix=matrix, chunk=chunk):
            return matrix[i * chunk :, j * chunk :][:chunk, :chunk].copy()

        systems.append(System(tile, scratch((size, size), (chunk, chunk), np.float32)))
    factorise(run, systems)
    for matrix, system in zip(matrices, systems, strict=True):
        right = random.normal(size=(len(matrix), 3)).astype(np.float32)
        expected = np.linalg.solve(matrix.astype(float), right)
        np.testing.assert_allclose(system.solve(right), expected, atol=1e-4)


class Case:
    """Random scores of unequal classes, some grey, in uneven tiles."""

    def __init__(self, seed, fragments, scratch):
        random = np.random.default_rng(seed)
        self.labels = np.repeat(np.arange(4, dtype=np.int32), [14, 1, 9, 6])
        self.coloured = random.random(30) < 0.7
        self.source = random.integers(30, size=fragments, dtype=np.int32)
        channel = np.where(random.random(fragments) < 0.3, 4, 0).astype(np.int16)
        self.in_colour = channel == 4
        self.ncc, self.new = (
            random.integers(0, PERFECT_SCORE, (2, fragments, n), "u2") for n in (30, 7)
        )
        chunks = int(random.integers(4, 12)), 2, int(random.integers(7, 31))
        stored = Features(
            scratch((fragments, 2, 30), chunks, "u2"), scratch((30,), chunks[2:], bool)
        )
        self.bands = spans(stored.ncc, 0)
        for block, images in enumerate(spans(stored.ncc, 2)):
            stored.coloured.write(self.coloured[images], block)
            for band, rows in enumerate(self.bands):
                stored.ncc.write(self.ncc[:, rows, images].swapaxes(0, 1), band, 0, block)
        self.examples = Examples(Fragments(self.source, *[channel] * 8), stored, self.labels)
        self.weights = compute_sample_weight("balanced", self.labels)
        self.relevance = np.array([[self.relevance_of(row)] for row in range(fragments)])

    def relevance_of(self, row):
        """Square the larger R^2 of the classes, for the views' mean and for their difference."""
        if 2 * len(self.source) < 30:
            return 1
        weights = self.weights * (self.coloured | ~self.in_colour[row])
        weights[self.source[row]] = 0
        plain, mirror = -np.log(1.05 - self.ncc[:, row] / PERFECT_SCORE)
        classes, shares = np.eye(4)[self.labels], []
        for values in ((plain + mirror) / 2, (plain - mirror) / 2):
            means = LinearRegression().fit(classes, values, weights).predict(classes)
            between, total = (np.cov(x, aweights=weights, ddof=0) for x in (means, values))
            shares.append(between / (total + 1e-4))
        return max(*shares, 0.01) ** 2

    def documented_features(self, prior):
        """Give `(image, feature)` for the training images and the new ones, before rounding."""
        seen, new = (-np.log(1.05 - some / PERFECT_SCORE) for some in (self.ncc, self.new))
        for row, source in enumerate(self.source):
            counts = self.coloured | ~self.in_colour[row]
            others = np.arange(30) != source
            own = others & counts & (self.labels == self.labels[source])
            values = seen[:, row]
            values[:, source] = values[:, own].mean(1) if own.any() else values[:, others].max(1)
            mean = np.average(values, 1, self.weights * counts)[:, None]
            variance = np.average((values - mean).mean(0) ** 2, weights=self.weights * counts)
            seen[:, row] = (values - mean) / (variance**0.5 + 0.01) * counts
            new[:, row] = (new[:, row] - mean) / (variance**0.5 + 0.01)

        def features(views):
            mean, difference = views.mean(axis=0), (views[0] - views[1]) / 2
            for band in self.bands:
                for kind in set(self.in_colour[band]):
                    rows = np.arange(len(mean))[band][self.in_colour[band] == kind]
                    mean[rows] -= mean[rows].mean(axis=0)
            return self.weighed(mean * self.relevance, difference * self.relevance, prior)

        return features(seen), features(new)

    def stored_features(self, prior):
        """Give the training images' features as they were rounded."""
        design, halves = self.design, np.empty((2, len(self.source), 30))
        for band, rows in enumerate(self.bands):
            tiles = np.hstack([design.stored.tile(band, i) for i in range(len(design.blocks))])
            halves[:, rows.start + design.order(band)[0]] = tiles.reshape(2, -1, 30)
        return self.weighed(*halves / self.weights**0.5, prior)

    def weighed(self, mean, difference, prior):
        variances = np.where(self.in_colour, prior.colour, 1)[:, None]
        both = np.vstack([mean, prior.handedness**0.5 * difference])
        total = np.sum(variances * self.relevance**2)
        return (both * np.tile(variances / total, (2, 1)) ** 0.5).T

    def fitted(self, run, scratch, kind):
        """Give the new images' scores under each prior."""
        (gram,) = ridge.prepare(run, scratch, [self.examples])
        assert isinstance(gram, kind)
        self.design = gram.design
        votes = [each.votes() for each in ridge.fit(run, scratch, [(gram, PRIORS)])[0]]
        assert not votes[1].weights[:, self.in_colour].any()
        return [each.scores(each.evidence(self.new)) for each in votes]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("fragments", "kind", "axis"), [(40, DualGram, 1), (11, PrimalGram, 0)])
def test_stored_features_are_the_documented_ones_within_half_a_level(
    seed, fragments, kind, axis, run, scratch
):
    case, prior = Case(seed, fragments, scratch), Hyperparameters(1, 1)
    case.fitted(run, scratch, kind)
    roots = case.weights[:, None] ** 0.5
    exact, stored = case.documented_features(prior)[0] * roots, case.stored_features(prior) * roots
    level = np.abs(exact).max(axis, keepdims=True) / 127
    assert (np.abs(stored - exact) <= 0.501 * level + 1e-6).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("fragments", "kind"), [(40, DualGram), (11, PrimalGram)])
def test_scores_equal_scikit_learns_ridge_on_the_stored_features(
    seed, fragments, kind, run, scratch, monkeypatch
):
    monkeypatch.setattr(ridge, "RETARGETINGS", 0)
    monkeypatch.setattr(ridge, "_CLASSES_PER_TASK", 3)
    case = Case(seed, fragments, scratch)
    for prior, scores in zip(PRIORS, case.fitted(run, scratch, kind), strict=True):
        seen, new = case.stored_features(prior), case.documented_features(prior)[1]
        peer = Ridge(alpha=prior.penalty, fit_intercept=False)
        peer.fit(seen, np.eye(4)[case.labels] - 0.25, case.weights)
        np.testing.assert_allclose(scores, peer.predict(new), atol=2e-4)


def test_moving_the_targets_converges_on_the_squared_hinge_loss(run, scratch, monkeypatch):
    monkeypatch.setattr(ridge, "RETARGETINGS", 150)
    case = Case(0, 6, scratch)
    scores = case.fitted(run, scratch, PrimalGram)[0]
    features = case.stored_features(PRIORS[0]), case.documented_features(PRIORS[0])[1]
    seen, new = (np.c_[x, np.ones(len(x))] for x in features)
    expected = []
    for targets in (np.eye(4)[case.labels] - 0.25).T:

        def loss(w, targets=targets):
            short = np.maximum(np.sign(targets) * (targets - seen @ w), 0)
            return case.weights @ short**2 + PRIORS[0].penalty * w[:-1] @ w[:-1]

        expected.append(minimize(loss, np.zeros(seen.shape[1]), tol=1e-10).x)
    expected = np.array(expected)
    expected[:, -1] -= expected[:, -1].mean()
    np.testing.assert_allclose(scores, new @ expected.T, atol=0.01)
