import pickle

import numpy as np
import pytest
from joblib import parallel_config
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import distfrag
from distfrag import FragmentClassifier, FragmentTransformer, InputError
from tests.sample import QUICK_DEFAULT, pictures, save

pytestmark = pytest.mark.filterwarnings("ignore:The image borders")

y, INDEX, X = map(np.array, zip(*pictures(), strict=True))

FORMS = {
    "floats to 1": (X / 255, None),
    "floats to 255": (X.astype(np.float32), None),
    "a list": (list(X), None),
    "Pillow images": ([Image.fromarray(image) for image in X], None),
    "colour": (np.stack([X] * 3, axis=-1), None),
    "flat rows": (X.reshape(len(X), -1), (36, 30)),
}


@pytest.fixture(scope="module")
def fitted():
    return FragmentClassifier(**QUICK_DEFAULT).fit(X[INDEX < 3], y[INDEX < 3])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_images_gives_the_same_model(fitted, form):
    images, shape = FORMS[form]
    train = [image for image, index in zip(images, INDEX, strict=True) if index < 3]
    model = FragmentClassifier(**QUICK_DEFAULT, image_shape=shape).fit(train, y[INDEX < 3])
    np.testing.assert_allclose(
        model.decision_function(images), fitted.decision_function(X), atol=1e-6
    )


def test_the_estimator_and_the_command_learn_the_same(fitted, tmp_path):
    for label, index, pixels in zip(y[INDEX < 3], INDEX[INDEX < 3], X[INDEX < 3], strict=True):
        save(tmp_path / f"in/train/{label}/{index}.png", pixels)
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT)
    np.testing.assert_allclose(
        distfrag.load_model(tmp_path / "run").predict_proba(X), fitted.predict_proba(X), atol=1e-6
    )


def test_it_pickles_clones_and_keeps_its_labels_type(fitted):
    revived = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(revived.decision_function(X), fitted.decision_function(X))
    assert revived.score(X, y) > 0.9
    numbers = np.repeat([10, 9, -1, 2], 6)
    assert clone(fitted).fit(X, numbers).predict(X).tolist() == numbers.tolist()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_transformer_feeds_a_pipeline(preset):
    pipeline = make_pipeline(FragmentTransformer(**QUICK_DEFAULT, preset=preset), RidgeClassifier())
    assert cross_val_score(pipeline, X, y, cv=2).mean() > 0.9
    assert pipeline[0].fit_transform(X, y).shape == (24, len(pipeline[0].get_feature_names_out()))


def test_a_grid_search_finds_the_crop_that_holds_the_planted_part():
    crops = [(0, 0, 30, 8), (6, 8, 24, 26)]
    assert GridSearchCV(FragmentClassifier(**QUICK_DEFAULT), {"crop": crops}, cv=2).fit(
        X, y
    ).best_params_ == {"crop": crops[1]}


def test_identical_fits_at_once_share_one_store(tmp_path):
    pipeline = make_pipeline(
        FragmentTransformer(**QUICK_DEFAULT, store=tmp_path), RidgeClassifier()
    )
    folds = [(np.flatnonzero(INDEX < 3), np.flatnonzero(INDEX >= 3))] * 3
    with parallel_config(backend="threading"):
        assert (
            cross_val_score(pipeline, X, y, cv=folds, n_jobs=3, error_score="raise").tolist()
            == [1] * 3
        )
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({}, X.reshape(24, -1), "give image_shape"),
        ({"image_shape": (5, 7)}, X.reshape(24, -1), "do not fit"),
        ({}, np.where(X > 200, np.nan, X), "NaN"),
        ({}, np.stack([X] * 5, axis=-1), "shape"),
        ({"scheduler": "processes"}, X, "store="),
        ({"settings": {"seed": 5}}, X, "'seed' does not belong"),
        ({"settings": {"until": "score"}}, X, "'until' does not belong"),
        ({}, X[:24, :, :3], "as one image has"),
    ],
)
def test_bad_input_is_explained(options, images, message):
    with pytest.raises(InputError, match=message):
        FragmentClassifier(**options).fit(images, y)


# The checks' rows of a few numbers are taken as images one pixel high.
TINY = {
    "image_shape": (1, -1),
    "width": 12,
    "candidates": 400,
    "distinctive": 4,
    "compact": 8,
    "workers": 1,  # on such short tasks, more threads only take turns
    "settings": {"height": 8, "sizes": (4, 6)},
}


@pytest.mark.slow
@parametrize_with_checks([FragmentClassifier(**TINY), FragmentTransformer(**TINY)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_arrays_in_a_narrow_band_share_the_range_of_the_training_images():
    kelvin, train = 300 + X / 51, INDEX < 3
    model = FragmentClassifier(**QUICK_DEFAULT).fit(kelvin[train], y[train])
    assert model.model_.framing.intensity_range == pytest.approx((300, 305), abs=0.5)
    assert model.score(kelvin[~train], y[~train]) == 1
