import numpy as np
import pytest
from sklearn import metrics

from distfrag.evaluation.accuracy import accuracy
from distfrag.evaluation.roc import class_curves, roc


@pytest.mark.parametrize("seed", range(5))
def test_measures_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    labels = np.repeat([0, 1, 2], [5, 20, 40])
    scores = random.integers(0, 6, (len(labels), 3)) + 2.0 * np.eye(3)[labels]

    counts, curves = accuracy(scores, labels), class_curves(scores, labels)
    assert counts.overall == pytest.approx(metrics.accuracy_score(labels, scores.argmax(1)))
    assert counts.balanced == pytest.approx(
        metrics.balanced_accuracy_score(labels, scores.argmax(1))
    )
    for label, own in enumerate(scores.T):
        np.testing.assert_allclose(
            roc(own, labels == label),
            metrics.roc_curve(labels == label, own, drop_intermediate=False)[:2],
        )
        assert curves.area[label] == pytest.approx(metrics.roc_auc_score(labels == label, own))


def test_a_perfect_class_hits_everything_without_false_alarms():
    assert (class_curves(np.eye(2)[[0, 0, 1]], np.array([0, 0, 1])).hit_rate == 1).all()


def test_a_class_without_test_images_has_no_curve_and_no_share_of_balanced_accuracy():
    scores, labels = np.eye(3)[[0, 0, 0]], np.array([0, 0, 1])
    assert np.isnan(class_curves(scores, labels).area[2])
    assert accuracy(scores, labels).balanced == 0.5
