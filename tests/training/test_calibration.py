import numpy as np
import pytest
from scipy.special import softmax

from distfrag import InputError
from distfrag.model.calibration import Calibration
from distfrag.training import calibration


def test_the_temperature_is_recovered_from_labels_drawn_under_it():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 5))
    labels = np.array([random.choice(5, p=row) for row in softmax(3 * scores, axis=1)])
    assert calibration.fit_temperature(scores, labels)[0] == pytest.approx(3, rel=0.05)


def test_a_few_flawless_images_do_not_make_for_certainty():
    factor, _ = calibration.fit_temperature(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4))
    probabilities = Calibration(factor, np.empty(0)).probabilities(np.eye(2))
    assert probabilities[0, 0] == pytest.approx(0.9, abs=1e-4)


def test_the_adjustment_puts_the_boundary_midway_between_unequal_classes():
    sizes = np.array([3000, 100])
    labels, rarities = np.repeat([0, 1], sizes), calibration.rarity(sizes)
    lead = np.random.default_rng(0).normal(np.array([-1, 0.2])[labels], 0.3)  # midway is -0.4
    scores = np.column_stack([-lead, lead]) / 2
    fitted = calibration.fit_scaling(
        scores, labels, rarities, calibration.adjustments(sizes, labels)
    )
    assert fitted.adjustment * np.ptp(rarities) == pytest.approx(0.4, abs=0.05)
    assert calibration.adjustments(np.array([5, 5]), labels) == [0]


@pytest.mark.parametrize("classes", [9, 16, 40])
@pytest.mark.parametrize("between", [0.3, 1, 3])
def test_the_false_accept_rate_holds_although_a_classs_images_score_alike(classes, between):
    random, rates = np.random.default_rng(0), []
    labels, strangers = (
        np.repeat(np.arange(classes), 10),
        random.normal(0, np.hypot(1, between), 4000),
    )
    for _ in range(300):
        scores = random.normal(random.normal(0, between, classes)[labels])
        fitted = Calibration(1, calibration.impostor_quantiles(scores, labels))
        rates.append([fitted.accepts(strangers, rate).mean() / rate for rate in (0.1, 0.05)])
    assert 0.2 < np.mean(rates, axis=0).min() <= np.mean(rates, axis=0).max() < 1.3


@pytest.mark.parametrize(
    ("classes", "rate", "message"),
    [
        (8, 0.5, "at least 9 classes"),
        (16, 0.01, r"at least 34 classes and 100 images; this one holds 0\.0209"),
        *((16, rate, "above 0 and below 1") for rate in (0, 1, np.nan)),
    ],
)
def test_a_rate_that_the_classes_cannot_establish_is_refused(classes, rate, message):
    labels = np.repeat(np.arange(classes), 10)
    fitted = Calibration(1, calibration.impostor_quantiles(np.arange(len(labels)), labels))
    with pytest.raises(InputError, match=message):
        fitted.accepts(np.zeros(1), rate)
    assert fitted.accepts(np.array([1e3])).tolist() == [None if classes < 9 else True]
