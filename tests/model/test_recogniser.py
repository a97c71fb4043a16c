"""The default recogniser on subjects that it was not tuned on."""

import warnings
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw

import distfrag
from distfrag.evaluation.borders import border_features, check_borders
from distfrag.model.explanation import explain
from distfrag.store.model_file import encode
from jobs.benchmarks import robustness
from tests.sample import (
    QUICK,
    QUICK_DEFAULT,
    pictures,
    save,
    texture,
    write_classes,
    write_manifest,
)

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
    model = distfrag.FragmentClassifier(**QUICK_DEFAULT | options).fit(*zip(*X, strict=True))
    return model.score(*zip(*test, strict=True))


@pytest.mark.parametrize("train", [1, 2, 5, (1, 12, 3)])
def test_mirror_images_of_each_other_are_told_apart(train):
    outlines = ARROW, ARROW * (-1, 1) + (48, 0), SQUARE
    makers = [lambda random, outline=outline: sign(random, outline) for outline in outlines]
    # Among few fragments that were selected on two images, too many are chance patterns.
    assert accuracy(makers, train, compact="auto") == 1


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


@pytest.mark.parametrize("others", [[(200, 60, 60)], [(200, 60, 60), (40, 140, 60), (70, 95, 220)]])
def test_a_grey_thing_among_coloured_ones_is_told_by_being_grey(others):
    def drawn(colour, random):
        """Give a square whose noise has no colour."""
        inside = sign(random, SQUARE).mean(axis=2, keepdims=True) < 128
        return random.normal(0, 3, inside.shape) + np.where(inside, colour, (225, 225, 225))

    assert accuracy([partial(drawn, colour) for colour in [(102, 102, 102), *others]], 8) == 1


def test_being_grey_tells_a_class_whose_shots_are_too_alike_to_hold_any_out():
    inside = sign(np.random.default_rng(0), SQUARE).mean(axis=2, keepdims=True) < 128

    def exposed(colour, random):
        return np.where(inside, colour, 225) * random.uniform(0.7, 1.05)

    assert accuracy([partial(exposed, colour) for colour in [(102,) * 3, (200, 60, 60)]], 8) == 1


def test_crop_auto_frames_objects_wherever_they_lie():
    def loose(outline):
        return lambda random: sign(
            random, outline, size=200, at=random.uniform(0, 100, 2), scale=random.uniform(0.8, 2)
        )

    makers = [loose(ARROW), loose(ARROW[:, ::-1]), loose(SQUARE), loose(ARROW * (-1, 1) + (48, 0))]
    assert accuracy(makers, 3, crop="auto") == 1
    assert accuracy(makers, 3) == 1
    assert accuracy(makers, 3, settings={"frame": False, "search": "near"}) < 0.7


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


def fitted(images, labels, **options):
    with warnings.catch_warnings(action="ignore"):  # of backdrops
        return distfrag.FragmentClassifier(**QUICK_DEFAULT | options).fit(images, labels)


def test_strangers_are_rejected_with_a_best_guess_and_known_images_named():
    labels, indices, X = map(np.array, zip(*pictures(classes=70, each=8), strict=True))
    known = np.arange(len(X)) < 8 * 30
    model = fitted(X[known & (indices < 5)], labels[known & (indices < 5)]).model_
    assert model.recognise(X[known & (indices >= 5)], reject=0.05).familiar.mean() > 0.9
    junk = [texture(np.random.default_rng(seed), (36, 30)) for seed in range(40)]
    said = model.recognise(junk := [*junk, np.zeros((36, 30))], reject=0.05)
    assert np.mean(said.label == "unknown") > 0.85
    assert said.best_guess.tolist() == model.predict(junk).tolist()
    assert model.recognise(X[~known], reject=0.05).familiar.mean() <= 0.075


def test_few_classes_claim_to_know_nothing_of_strangers(graded):
    model, images = distfrag.load_model(graded), [pixels for *_, pixels in pictures(each=20)]
    assert model.recognise(images).familiar.tolist() == [None] * 80
    with pytest.raises(distfrag.InputError, match="at least 9 classes"):
        model.recognise(images, reject=0.05)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("classes", [2, 5])
def test_single_images_claim_no_confidence_where_labels_mean_nothing(preset, classes):
    random = np.random.default_rng(0)
    X = [texture(random, (32, 32), 3) for _ in range(classes + 60)]
    model = fitted(
        X[:classes],
        range(classes),
        preset=preset,
        settings={"windows": 8} if preset == "default" else {},
    )
    assert model.predict_proba(X[classes:]).max(axis=1).mean() < 1 / classes + 0.15


def varied(random, look, count):
    """Give pictures that each show as much of their own as of their class."""
    return [0.5 * look + 0.5 * texture(random, look.shape) for _ in range(count)]


@pytest.mark.parametrize("sizes", [(150, 5), (5, 150, 8)])
def test_large_and_small_classes_are_both_recognised_and_shares_add_up(sizes):
    random = np.random.default_rng(0)
    looks = [texture(random, (32, 32)) for _ in sizes]
    X = [image for look, n in zip(looks, sizes, strict=True) for image in varied(random, look, n)]
    model = fitted(X, np.repeat(range(len(sizes)), sizes))
    assert [
        np.mean(model.predict(varied(random, look, 60)) == c) for c, look in enumerate(looks)
    ] == (pytest.approx([1] * len(sizes), abs=0.05))
    told = explain(model.model_, model.model_.framing.cut(X[0])).to_json()
    assert model.model_.votes.intercept.any()
    assert sum(each["share"] for each in told["fragments"]) == pytest.approx(
        told["winner"]["score"]
    )


@pytest.mark.parametrize("mixed", [False, True])
def test_absent_colour_is_no_evidence(mixed, tmp_path):
    random, labels = np.random.default_rng(0), np.repeat(["class0", "class1", "class2"], 12)
    indices, looks = np.arange(36) % 12, [texture(random, (32, 32)) for _ in range(3)]
    grey = np.clip([image for look in looks for image in varied(random, look, 12)], 0, 255)
    tints = np.repeat([[1, 0.6, 0.6], [0.6, 1, 0.6], [0.95, 0.9, 0.9]], 12, axis=0)
    colour = (grey[..., None] * tints[:, None, None]).astype(np.uint8)
    train = [
        g if mixed and n % 2 and c == "class0" else rgb
        for g, rgb, n, c in zip(grey, colour, indices, labels, strict=True)
        if n < 6
    ]
    model = fitted(train, labels[indices < 6])
    both = [*grey[indices >= 6], *colour[indices >= 6]]
    assert model.predict(both).tolist() == labels[indices >= 6].tolist() * 2
    assert model.predict_proba(both).max(axis=1).min() > 0.7

    (tmp_path / "model").write_bytes(encode(model.model_))
    saved = distfrag.load_model(tmp_path / "model")
    np.testing.assert_array_equal(saved.predict_proba(both), model.predict_proba(both))
    for image, in_colour in ((grey[-1], False), (colour[-1], True)):
        told = explain(saved, saved.framing.cut(image)).to_json()
        assert ("colour" in {each["channel"] for each in told["fragments"]}) == in_colour


def test_fragments_selected_on_some_images_are_weighed_on_all(tmp_path):
    options = QUICK_DEFAULT | {"most_images": 20, "train_per_class": 9}
    metrics = distfrag.run(write_classes(tmp_path / "in", each=12), tmp_path / "run", **options)
    tree = distfrag.open_run(tmp_path / "run")
    assert (metrics["cells"], metrics["validation"]["images"]) == (3000 * 20, 36)
    assert (tree["scores/ncc"].sizes["image"], tree["features/ncc"].sizes["image"]) == (20, 36)
    assert metrics["accuracy"] == 1
    model, pixels = distfrag.load_model(tmp_path / "run"), tree["images/pixels"].values
    np.testing.assert_allclose(
        tree["features/ncc"].transpose("view", ...),
        model.extract(pixels[tree["features/image"]]) / 65534,
    )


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
    ("name", "options", "floor"),
    [
        ("orl", {}, 0.985),
        ("lfw62", {"crop": "78,70,172,195"}, 0.93),
        ("yaleb", {}, 0.985),
        ("coil20", {}, 0.955),
    ],
)
def test_real_images_are_recognised_with_calibrated_probabilities(
    data, tmp_path, name, options, floor
):
    """The floors hold for any seed. The benchmarks have the targets."""
    metrics = distfrag.run(data / f"{name}.csv", tmp_path, **options, pairs=0)
    assert metrics["accuracy"] >= floor
    assert metrics["calibration_error"] <= 0.05
    assert sum(metrics["fragments"].values()) <= 200 * metrics["classes"]


def test_three_hundred_cars_do_not_drown_ten_backgrounds(data):
    pictures = robustness.folders(data / "cars/train/car", data / "cars/train/background")
    recalls = [robustness.recalls(pictures, (300, 10), seed) for seed in range(3)]
    assert np.mean(recalls, axis=0).min() >= 0.95


def test_a_colour_model_recognises_grey_pollen_as_a_grey_model_does(data):
    pollen = robustness.manifest(data, "pollen37")
    grey, *others = np.mean([robustness.grey_accuracies(pollen, 10, seed) for seed in range(3)], 0)
    assert min(others) >= grey - 0.03


def test_strangers_faces_get_in_at_the_rate_asked_for(data):
    faces = robustness.manifest(data, "lfw62")
    shares = [robustness.acceptances(faces, 16, seed, [0.05])[0] for seed in range(4)]
    strangers, known = np.mean(shares, axis=0)
    assert (strangers <= 0.075, known > 0.6) == (True, True)
