import numpy as np
import pytest
from sklearn import metrics

from distfrag.evaluation.accuracy import accuracy
from distfrag.evaluation.borders import border_samples
from distfrag.evaluation.roc import FALSE_ALARM_RATES, class_curves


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
        curve = metrics.roc_curve(labels == label, own, drop_intermediate=False)[:2]
        expected = np.interp(FALSE_ALARM_RATES, *curve)
        np.testing.assert_allclose(curves.hit_rate[label], expected)
        assert curves.area[label] == pytest.approx(metrics.roc_auc_score(labels == label, own))


def test_a_perfect_class_hits_everything_without_false_alarms():
    assert (class_curves(np.eye(2)[[0, 0, 1]], np.array([0, 0, 1])).hit_rate == 1).all()


def test_a_class_without_test_images_has_no_curve_and_no_share_of_balanced_accuracy():
    scores, labels = np.eye(3)[[0, 0, 0]], np.array([0, 0, 1])
    assert np.isnan(class_curves(scores, labels).area[2])
    assert accuracy(scores, labels).balanced == 0.5


def test_the_border_check_samples_large_classes_and_keeps_small_ones():
    labels = np.repeat([0, 1, 0, 1], [50_000, 7, 9_000, 3])
    known, asked = border_samples(labels, np.arange(50_007), np.arange(50_007, len(labels)))
    assert np.bincount(labels[known]).tolist() == [2000, 7]
    assert np.bincount(labels[asked]).tolist() == [1000, 3]
