"""The default recogniser on subjects that it was not tuned on."""

import warnings

import numpy as np
import pytest
from PIL import Image, ImageDraw

import distfrag
from distfrag.evaluation.borders import border_features, check_borders
from tests.sample import QUICK, QUICK_DEFAULT, pictures, save, texture, write_manifest

ARROW = np.array([(8, 20), (26, 20), (26, 10), (42, 24), (26, 38), (26, 28), (8, 28)])
SQUARE = np.array([(12, 12), (36, 12), (36, 36), (12, 36)])


def sign(random, outline, colour=(20, 20, 20), size=48, at=(0, 0), scale=1.0):
    """A filled shape, slightly moved and resized, on a noisy pale backdrop."""
    picture = Image.new("RGB", (size, size), (225, 225, 225))
    points = (outline * random.uniform(0.92, 1.05) + random.uniform(-2, 2, 2)) * scale + at
    ImageDraw.Draw(picture).polygon(points.ravel().tolist(), fill=colour)
    return random.normal(np.asarray(picture), 3).clip(0, 255).astype(np.uint8)


def accuracy(makers, train, **options):
    random = np.random.default_rng(0)
    X, test = (
        [(make(random), label) for label, make in enumerate(makers) for _ in range(n[label])]
        for n in (np.broadcast_to(train, len(makers)), [10] * len(makers))
    )
    model = distfrag.FragmentClassifier(**QUICK_DEFAULT, **options).fit(*zip(*X, strict=True))
    return model.score(*zip(*test, strict=True))


@pytest.mark.parametrize("train", [1, 2, 5, (1, 12, 3)])
def test_mirror_images_of_each_other_are_told_apart(train):
    outlines = ARROW, ARROW * (-1, 1) + (48, 0), SQUARE
    assert (
        accuracy(
            [lambda random, outline=outline: sign(random, outline) for outline in outlines], train
        )
        == 1
    )


def test_classes_that_differ_only_in_colour_are_told_apart():
    equally_bright = (200, 60, 60), (150, 82, 82), (40, 140, 60), (70, 95, 220), (102, 102, 102)
    assert (
        accuracy(
            [
                lambda random, colour=colour: sign(random, SQUARE, colour)
                for colour in equally_bright
            ],
            3,
        )
        == 1
    )


def test_crop_auto_frames_objects_wherever_they_lie():
    def loose(outline):
        return lambda random: sign(
            random, outline, size=200, at=random.uniform(0, 100, 2), scale=random.uniform(0.8, 2)
        )

    makers = [loose(ARROW), loose(ARROW[:, ::-1]), loose(SQUARE), loose(ARROW * (-1, 1) + (48, 0))]
    assert accuracy(makers, 3, crop="auto") == 1
    assert accuracy(makers, 3) < 0.7


@pytest.mark.parametrize("telling", [False, True])
def test_a_run_says_whether_borders_alone_predict_the_class(tmp_path, telling):
    random = np.random.default_rng(0)
    for label, index, pixels in pictures(each=8):
        level = 40 + 50 * (int(label[-1]) if telling else random.integers(4))
        save(tmp_path / f"in/{label}/{index}.png", np.pad(pixels, 6, constant_values=level))
    borders = distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT)["borders"]
    assert (borders["predicts_class"], borders["accuracy"] == 1, borders["chance"]) == (
        telling,
        telling,
        0.25,
    )


@pytest.mark.parametrize(("sizes", "exposures"), [((60, 10), 0), ((6, 6), 0), ((6,) * 10, 0.4)])
def test_backdrops_are_noticed_in_small_unbalanced_or_unevenly_exposed_sets(sizes, exposures):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    backdrops = np.stack([texture(random, (32, 32)) for _ in sizes])
    pixels = random.normal(
        backdrops[labels] * random.uniform(1 - exposures, 1, (len(labels), 1, 1)), 2
    )
    features = border_features(pixels.astype(np.uint8)[:, None], ["grey"])
    index = np.arange(len(labels))
    assert check_borders(features, labels, index[::2], index[1::2]).predicts_class


def test_the_paper_preset_does_not_calibrate_on_classes_that_a_fold_would_cripple(
    manifest, tmp_path
):
    metrics = distfrag.run(manifest, tmp_path, **QUICK, train_per_class=2)
    assert (metrics["validation"]["images"], metrics["validation"]["sharpness"]) == (0, 0.05)


def test_one_colour_array_is_one_image(graded):
    assert distfrag.load_model(graded).predict(np.dstack([next(pictures())[2]] * 3)).tolist() == [
        "class0"
    ]


@pytest.mark.parametrize("classes", [2, 30])
def test_strangers_are_rejected_and_known_images_named(classes):
    labels, indices, X = map(np.array, zip(*pictures(classes=classes + 40, each=8), strict=True))
    known = np.arange(len(X)) < 8 * classes
    with warnings.catch_warnings(action="ignore"):
        model = (
            distfrag.FragmentClassifier(**QUICK_DEFAULT)
            .fit(X[known & (indices < 5)], labels[known & (indices < 5)])
            .model_
        )
    assert model.recognise(X[known & (indices >= 5)], reject=0.05).familiar.mean() > 0.9
    junk = [texture(np.random.default_rng(seed), (36, 30)) for seed in range(40)] + [
        np.zeros((36, 30))
    ]
    assert np.mean(model.recognise(junk, reject=0.05).label == "unknown") > 0.85
    if classes > 2:
        assert model.recognise(X[~known], reject=0.05).familiar.mean() < 0.15


def test_test_images_decide_neither_channels_nor_calibration(tmp_path):
    manifest = write_manifest(tmp_path / "in")
    distfrag.run(manifest, tmp_path / "one", **QUICK_DEFAULT)
    save(
        tmp_path / "in/class0/5.png",
        np.random.default_rng(0).integers(0, 256, (50, 20, 3), np.uint8),
    )
    assert "colour" not in distfrag.run(manifest, tmp_path / "two", **QUICK_DEFAULT)["channels"]
    assert (tmp_path / "one/model.distfrag").read_bytes() == (
        tmp_path / "two/model.distfrag"
    ).read_bytes()


def test_validation_is_at_chance_when_labels_mean_nothing():
    random = np.random.default_rng(0)
    X = [texture(random, (32, 32)) for _ in range(120)]
    model = distfrag.FragmentClassifier(**QUICK_DEFAULT).fit(X[:100], np.arange(100) % 4)
    assert model.metrics_["validation"]["accuracy"] < 0.4
    assert model.predict_proba(X[100:]).max() < 0.5


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("orl", {}, 0.99),
        ("lfw62", {"crop": "78,70,172,195"}, 0.92),
        ("yaleb", {}, 0.993),
        ("coil20", {}, 0.972),
    ],
)
def test_real_images_are_recognised_with_calibrated_probabilities(
    data, tmp_path, name, options, target
):
    metrics = distfrag.run(data / f"{name}.csv", tmp_path, **options)
    assert metrics["accuracy"] >= target
    assert metrics["calibration_error"] <= 0.05
    assert sum(metrics["fragments"].values()) <= 200 * metrics["classes"]
