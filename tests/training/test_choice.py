"""What a run chooses by itself, on generated specimens."""

import csv
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw

import distfrag
from distfrag.commands.export import export
from distfrag.job import resolve
from distfrag.model.explanation import explain
from distfrag.store.model_file import decode, encode
from distfrag.training import choice
from distfrag.training.sample import draw_sample
from tests.sample import QUICK_DEFAULT, save, texture

pytestmark = pytest.mark.filterwarnings("ignore:The image borders")

LOOKS = [texture(np.random.default_rng(seed), (48, 48), 2) for seed in range(8)]
DISC = np.hypot(*np.indices((48, 48)) - 23.5) < 23


def noisy(random, values):
    return random.normal(values, 3).clip(0, 255).astype(np.uint8)


def coin(random, label, degrees=None):
    degrees = random.uniform(0, 360) if degrees is None else degrees
    face = Image.fromarray(LOOKS[label].astype(np.float32)).rotate(degrees, Image.BICUBIC)
    return noisy(random, np.where(DISC, face, texture(random, DISC.shape)))


def upright(random, label):
    return coin(random, label, random.uniform(-4, 4))


def scattered(random, label):
    return noisy(random, np.roll(LOOKS[label], random.integers(0, 48, 2), (0, 1)))


def loose(random, label, at=None):
    page, (y, x) = np.full((110, 130), 235.0), at or random.integers(0, 60, 2)
    page[y : y + 48, x : x + 48][DISC] = 0.6 * coin(random, label)[DISC]
    return noisy(random, page)


def drawn(make, classes, each, seed=0):
    random, labels = np.random.default_rng(seed), np.repeat(range(classes), each)
    return [make(random, label) for label in labels], labels


def fitted(make, classes=6, each=4, **settings):
    estimator = distfrag.FragmentClassifier(**QUICK_DEFAULT, settings=settings)
    return estimator.fit(*drawn(make, classes, each))


@pytest.mark.slow
@pytest.mark.parametrize("each", [1, 4])
@pytest.mark.parametrize(
    ("make", "search", "framed"),
    [(scattered, "anywhere", False), (coin, "turned", False), (loose, "turned", True)],
)
def test_the_search_and_the_frame_follow_the_images(make, search, framed, each):
    model = fitted(make, 8, each)
    chosen = model.metrics_["choice"]
    assert (chosen["search"], chosen["framed"]) == (search, framed)
    assert f"search {search}" in chosen["reason"]
    assert model.score(*drawn(make, 8, 5, seed=1)) >= 0.9
    saved = decode(encode(model.model_), "model").framing
    assert (saved, saved.reason) == (model.model_.framing, chosen["reason"])


@pytest.mark.parametrize("each", [1, 2, 5])
def test_classes_that_differ_only_by_a_turn_stay_apart(each):
    def make(random, label):
        return coin(random, label // 4, 90 * label + random.uniform(-4, 4))

    model = fitted(make, 8, each)
    assert model.metrics_["choice"]["search"] == "near"
    assert model.score(*drawn(make, 8, 5, seed=1)) == 1


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("each", [1, 2])
@pytest.mark.slow
def test_among_many_classes_the_two_that_differ_only_by_a_turn_are_in_the_pilot(each, monkeypatch):
    def make(random, label):
        look = texture(np.random.default_rng(31 if label == 77 else label), (48, 48), 4)
        return noisy(random, np.where(DISC, np.rot90(look, 2 * (label == 77)), LOOKS[0]))

    def keep(images, framing, twins=None):
        samples.append((images.labels, sample := draw_sample(images, framing, twins)))
        return sample

    samples = []
    monkeypatch.setattr(choice, "draw_sample", keep)
    model = fitted(make, 100, each)
    labels, sample = samples[-1]
    assert {31, 77} <= set(labels[sample.rows[sample.few]])
    assert model.metrics_["choice"]["search"] == "near"
    assert model.predict([make(np.random.default_rng(1), n) for n in (31, 77)]).tolist() == [31, 77]


@pytest.mark.parametrize("make", [upright, scattered, coin])
def test_the_reason_gives_the_figures_that_decided(make):
    chosen = fitted(make).metrics_["choice"]
    figures = {
        name: int(n) for name, n in re.findall(r"(near|anywhere|turned) (\d+)%", chosen["reason"])
    }
    if "finds it best" in chosen["reason"]:
        assert figures[chosen["search"]] == max(figures.values())
    else:
        assert "no other clearly better" in chosen["reason"]
        assert figures[chosen["search"]] <= max(figures.values())


def test_mirror_images_stay_apart_at_any_angle():
    def make(random, label):
        return coin(random, label // 2)[:, :: 1 - 2 * (label % 2)]

    assert fitted(make, 4, 5, search="turned").score(*drawn(make, 4, 5, seed=1)) >= 0.95


def test_an_upright_model_is_unsure_of_turned_images():
    model = fitted(upright, 6, 6)
    assert model.metrics_["choice"]["search"] == "near"
    images, _ = drawn(upright, 6, 5, seed=1)
    assert np.median(model.predict_proba(images).max(axis=1)) > 0.9
    assert model.predict_proba([np.rot90(image) for image in images]).max() < 0.9
    told = explain(model.model_, model.model_.framing.cut(np.rot90(images[0]))).to_json()
    shares = sum(fragment["share"] for fragment in told["fragments"])
    assert shares == pytest.approx(told["winner"]["score"], abs=1e-5)


def test_brightness_and_size_count_where_they_alone_tell():
    def lit(random, label):
        return noisy(random, (upright(random, 0) - 128.0) / 2 + 70 + 55 * label)

    def sized(random, label):
        return Image.fromarray(upright(random, 0)).resize((60 * 2**label,) * 2, Image.BICUBIC)

    for make, evidence in ((lit, "brightness"), (sized, "size")):
        model = fitted(make, 3, 6)
        assert evidence in model.metrics_["choice"]["evidence"]
        assert model.score(*drawn(make, 3, 5, seed=1)) >= 0.9
    assert fitted(lit, 3, 6, evidence="none").metrics_["choice"]["evidence"] == []


@pytest.mark.parametrize(
    ("size", "settings", "shape"),
    [
        ((120, 80), {"search": "turned"}, (60, 90)),
        ((75, 75), {"search": "anywhere"}, (74, 74)),
        ((60, 60), {"search": "turned"}, (64, 64)),
        ((120, 120), {"search": "near"}, (64, 64)),
        ((120, 120), {"search": "turned", "width": 64}, (64, 64)),
        ((120, 120), {"search": "turned", "height": 40}, (40, 64)),
    ],
)
def test_a_wider_search_gets_what_detail_there_is_unless_a_size_is_given(
    size, settings, shape, tmp_path
):
    for index, (image, label) in enumerate(zip(*drawn(coin, 2, 3), strict=True)):
        save(tmp_path / f"{label}/{index}.png", np.array(Image.fromarray(image).resize(size)))
    images = distfrag.load_images(tmp_path, **settings)
    assert images.pixels.shape[2:] == images.framing.shape[1:] == shape


def test_a_given_crop_is_kept():
    model = distfrag.FragmentClassifier(**QUICK_DEFAULT, crop=(0, 0, 120, 110))
    assert model.fit(*drawn(loose, 3, 2)).model_.framing.crop == (0, 0, 120, 110)


def test_line_drawings_are_blurred_and_kept_upright():
    def make(random, label):
        page = Image.new("L", (100, 100), 255)
        points = np.random.default_rng(label).uniform(20, 80, 12) + random.normal(0, 2, 12)
        ImageDraw.Draw(page).line(points.tolist(), fill=0, width=2)
        return page

    chosen = distfrag.FragmentClassifier(candidates=3000).fit(*drawn(make, 8, 1)).metrics_["choice"]
    assert (chosen["search"], chosen["blur"] > 0) == ("near", True)


@pytest.mark.parametrize("search", ["turned", "anywhere"])
def test_explain_finds_a_fragment_where_it_has_gone(search):
    images, labels = drawn(upright, 3, 2)
    images = [np.array(Image.fromarray(image).resize((32, 32))) for image in images]
    estimator = distfrag.FragmentClassifier(
        **QUICK_DEFAULT, settings={"search": search, "evidence": "none"}
    )
    model = estimator.fit(images, labels).model_
    moved = np.rot90(images[0], -1) if search == "turned" else np.roll(images[0], 10, axis=1)
    told = explain(model, model.framing.cut(moved)).to_json()["fragments"]
    exact = [each for each in told if each["ncc"] == 1]
    assert exact
    for each in exact:
        left, top, right, bottom = each["source_box"]
        if search == "turned":
            assert (each["turn"], each["match_corners"][0]) == (90, [32 - top, left])
            assert each["match_box"] == [32 - bottom, left, 32 - top, right]
        else:
            assert each["match_box"] == [(left + 10) % 32, top, (right + 9) % 32 + 1, bottom]


def test_exported_parts_stop_at_the_photographs_edge(tmp_path):
    images, labels = drawn(lambda random, label: loose(random, label, (1, 1))[6:, 6:], 3, 4)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        save(tmp_path / f"in/{label}/{index}.png", image.clip(1))
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT, crop="auto", until="fit")
    export(tmp_path / "run", tmp_path / "parts", 30)
    rows = list(csv.DictReader((tmp_path / "parts/fragments.csv").read_text().splitlines()))
    assert min(int(row["left"]) for row in rows) == 0
    for row in rows:
        with Image.open(tmp_path / "parts" / row["file"]) as part:
            assert np.asarray(part).min() > 0


@pytest.mark.parametrize(
    ("options", "sizes", "windows"),
    [
        ({}, (4, 6, 10, 16), (8,)),
        ({"width": 128}, (8, 12, 20, 32), (16,)),
        ({"width": 32}, (4, 6, 10, 16), (4,)),
        ({"width": 8}, (4, 6, 10, 16), (4,)),
        ({"width": 48, "windows": 2}, (4, 6, 10, 16), (2,)),
        ({"width": 60, "preset": "paper"}, (6, 10, 14, 20), (2, 4, 6)),
    ],
)
def test_default_sizes_and_windows_follow_the_width(options, sizes, windows):
    settings = resolve("photos", options).settings
    assert (settings.sizes, settings.windows) == (sizes, windows)
