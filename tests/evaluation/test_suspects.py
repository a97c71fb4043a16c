import numpy as np
import pytest

from distfrag.evaluation.suspects import Margins, most_suspect, wrong_label_probability
from distfrag.training.calibration import fit_temperature


def scored(sizes, separation, seed=0):
    """Normal scores, higher for an image's own class."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), len(sizes)))
    return noise + separation * np.eye(len(sizes))[labels], labels


def listed(scores, labels):
    margins = Margins.of(scores, labels)
    factor = fit_temperature(scores, labels)[0]
    rows = most_suspect(margins, wrong_label_probability(margins, scores.shape[1], factor))
    return rows, margins.rival[rows]


@pytest.mark.parametrize("classes", [2, 5, 40])
@pytest.mark.parametrize("wrong", [1, 12])
def test_wrong_labels_head_the_list_with_their_true_classes(classes, wrong):
    scores, true = scored([400 // classes] * classes, 8)
    given, rows = true.copy(), 7 + 31 * np.arange(wrong)
    given[rows] = (true[rows] + 1) % classes
    found, likelier = listed(scores, given)
    assert sorted(found) == rows.tolist()
    np.testing.assert_array_equal(likelier, true[found])


@pytest.mark.parametrize("separation", [0, 1, 2.5])
@pytest.mark.parametrize("sizes", [[200, 200], [20] * 20, [380, 10, 5, 5]])
def test_images_that_are_only_hard_are_rarely_listed(sizes, separation):
    draws = [scored(sizes, separation, seed) for seed in range(10)]
    assert np.mean([len(listed(*draw)[0]) for draw in draws]) < 0.03 * sum(sizes)


def test_probabilities_match_how_often_labels_are_wrong():
    scores, true = scored([1000] * 10, 3)
    random = np.random.default_rng(1)
    given = (true + (random.random(len(true)) < 0.05) * random.integers(1, 10, len(true))) % 10
    factor = fit_temperature(scores, given)[0]
    probability = wrong_label_probability(Margins.of(scores, given), 10, factor)
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 1)]:
        rows = (low < probability) & (probability <= high)
        assert probability[rows].mean() == pytest.approx(np.mean((given != true)[rows]), abs=0.06)


def test_a_bias_towards_the_training_labels_is_undone():
    scores, labels = scored([50] * 4, 3)
    held_out = Margins.of(scores, labels)
    trained = Margins.of(0.4 * scores + 2 * np.eye(4)[labels], labels)
    estimated = trained[100:].as_if_held_out(trained[:100], held_out[:100])
    np.testing.assert_allclose(np.sort(estimated.lead), np.sort(held_out.lead[100:]), atol=1e-4)
