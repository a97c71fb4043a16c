"""The pilot's cross-validation."""

import numpy as np
import pytest

from distfrag.training.kernel_ridge import cross_validate, fold_kernels, held_out


def outcome(scores, labels):
    sources = np.arange(len(scores)) % len(labels)
    scores[np.arange(len(scores)), sources] = 3
    return cross_validate([fold_kernels(scores.astype(np.float32), sources, labels)], labels)


@pytest.mark.parametrize("each", [2, 5, 20])
def test_noise_gives_the_probability_of_chance(each):
    labels = np.repeat(np.arange(4), each)
    scores = np.random.default_rng(0).normal(size=(500, len(labels)))
    assert outcome(scores, labels).probability == pytest.approx(0.25, abs=0.03)


def test_a_few_steady_fragments_among_noise_are_found():
    random, labels = np.random.default_rng(0), np.repeat(np.arange(4), 8)
    scores = random.normal(size=(500, 32))
    scores[:8] = random.normal(size=(8, 4))[:, labels] + scores[:8] / 10
    assert outcome(scores, labels).probability > 0.9


def test_flat_scores_and_single_images_are_judged_at_chance():
    labels = np.array([0, 1, 1, 2, 2, 2])
    result = outcome(np.zeros((3, 6)), labels)
    assert len(result.loss) == 5
    assert result.probability == pytest.approx(1 / 3)


def test_a_held_out_image_has_no_part_in_its_folds_training():
    labels, sources = np.repeat(np.arange(3), 4), np.arange(60) % 12
    scores = np.random.default_rng(0).normal(size=(60, 12)).astype(np.float32)
    changed, held = scores.copy(), held_out(labels)[1]
    changed[:, held] = changed[held[sources]] = 7
    before, after = (fold_kernels(each, sources, labels)[1] for each in (scores, changed))
    np.testing.assert_allclose(before[np.ix_(~held, ~held)], after[np.ix_(~held, ~held)], atol=1e-5)
