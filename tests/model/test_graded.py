import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from distfrag import InputError
from distfrag.fragments.templates import TOP_LEVEL
from distfrag.model.calibration import Calibration, fit_sharpness
from distfrag.model.graded import Tuning, fit_graded, mark
from distfrag.model.training import Fragments, Lesson, Training
from distfrag.model.validation import FOLDS, held_out


@pytest.mark.parametrize("fragments", [5, 40])  # fewer features than images, and more
def test_scores_equal_scikit_learns_ridge_on_the_documented_features(fragments):
    random = np.random.default_rng(0)
    labels, sources = np.arange(24) // 6, random.integers(24, size=fragments)
    levels, new = (random.integers(0, TOP_LEVEL, (2, fragments, n), np.uint16) for n in (24, 7))
    lessons = [
        Lesson(Fragments(*[sources[rows]] * 9), levels[:, rows], labels, np.ones(24, bool))
        for rows in np.array_split(np.arange(fragments), 3)
    ]
    (votes,) = fit_graded([*map(mark, lessons)], [Tuning(penalty=0.3, handedness=0.25)])

    seen, unseen = (-np.log(1.05 - some / TOP_LEVEL) for some in (levels, new))
    for row, source in enumerate(sources):
        seen[:, row, source] = seen[
            :, row, (labels == labels[source]) & (np.arange(24) != source)
        ].mean(axis=1)

    def features(grades):
        plain, mirror = (grades - seen.mean(axis=2, keepdims=True)) / (
            seen.mean(axis=0).std(axis=1, keepdims=True) + 0.01
        )
        mean = (plain + mirror) / 2
        return (
            np.vstack([mean - mean.mean(axis=0), 0.25**0.5 * (plain - mirror) / 2]).T
            / fragments**0.5
        )

    ridge = Ridge(alpha=0.3, fit_intercept=False).fit(features(seen), np.eye(4)[labels] - 0.25)
    np.testing.assert_allclose(
        votes.scores(votes.evidence(new)), ridge.predict(features(unseen)), atol=1e-4
    )


def test_sharpness_is_recovered_from_labels_drawn_under_it():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 5))
    labels = np.array([random.choice(5, p=row) for row in softmax(3 * scores, axis=1)])
    assert fit_sharpness(scores, labels)[0] == pytest.approx(3, rel=0.05)


def test_a_few_flawless_trials_do_not_make_for_certainty():
    sharpness, _ = fit_sharpness(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4))
    assert Calibration(sharpness, np.empty(0)).probabilities(np.eye(2))[0, 0] == pytest.approx(0.9)


def test_the_false_accept_rate_is_the_share_of_strangers_let_through():
    random = np.random.default_rng(0)
    calibration = Calibration(1, np.sort(random.normal(size=3999)))
    assert calibration.accepts(random.normal(size=50_000), 0.05).mean() == pytest.approx(
        0.05, abs=0.01
    )
    for rate in (0, 1e-5, 1, np.nan):
        with pytest.raises(InputError, match=r"from 0\.0003"):
            calibration.accepts(np.zeros(1), rate)


def test_folds_hold_out_each_group_once_and_never_a_whole_class():
    labels = np.repeat([0, 1, 2, 3], [7, 2, 5, 6])
    origin = np.array([*range(9), *[9] * 5, *range(14, 20)])  # class 2 is one image and its copies
    group = np.array([""] * 14 + ["a", "b", "a", "b", "b", "c"])
    training = Training(np.arange(20), None, labels, np.arange(4), origin, group, None)
    folds = np.array([held_out(training, fold) for fold in range(FOLDS)])
    assert folds.sum(axis=0).tolist() == (labels != 2).tolist()
    for held in folds:
        assert set(labels[~held]) == {0, 1, 2, 3}
        assert not set(group[held]) & set(group[~held]) - {""}
