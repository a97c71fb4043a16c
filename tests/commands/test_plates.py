import csv

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import distfrag
from distfrag.commands.export import export
from distfrag.commands.originals import Originals
from distfrag.images import geometry
from distfrag.images.files.signed import is_signed
from distfrag.images.working import Framing
from distfrag.report.figures import enlarged
from distfrag.store.folder import existing
from distfrag.store.part_examples import PartExamples
from tests.sample import QUICK_DEFAULT, pictures, save, texture


def rows_of(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def test_the_table_measures_parts_on_the_test_images(manifest, graded, tmp_path):
    export(graded, tmp_path, 1, plates=None)
    model, rows = distfrag.load_model(graded), rows_of(tmp_path / "parts.csv")
    test = [row for row in rows_of(manifest) if row["split"] == "test"]
    scores = model.part_scores([manifest.parent / row["path"] for row in test])
    assert len(rows) == 12
    assert not (tmp_path / "plates").exists()
    for row, own, threshold in zip(rows, scores.T, model.parts.threshold, strict=True):
        inside = np.array([each["label"] == row["class"] for each in test])
        assert row["source"].startswith(row["class"])
        assert float(row["test_roc_area"]) == pytest.approx(roc_auc_score(inside, own), abs=1e-6)
        assert float(row["test_hit_rate"]) == pytest.approx(np.mean(own[inside] >= threshold), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?x")]
)
def test_plates_are_named_safely_by_class_and_drawn_in_colour(tmp_path, format, start):
    names = {"class0": "../$\\x{ 李$", "class1": "Zoë", "class2": "CON"}
    table = [["path", "label", "split"]]
    for label, index, grey in pictures(classes=3):
        save(tmp_path / f"in/{label}/{index}.png", np.dstack([grey // 3, grey, grey // 3]))
        table.append([f"{label}/{index}.png", names[label], "train"])
    with (tmp_path / "in/all.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(table)
    distfrag.run(tmp_path / "in/all.csv", tmp_path / "run", **QUICK_DEFAULT, until="fit")
    export(tmp_path / "run", tmp_path / "out", 1, format)
    plates = {row["class"]: row["plate"] for row in rows_of(tmp_path / "out/parts.csv")}
    assert plates["Zoë"] == f"plates/Zoë.{format}"
    assert (tmp_path / "out/distinctive/Zoë-001.png").exists()
    files = set((tmp_path / "out/plates").iterdir())
    assert files == {tmp_path / "out" / plates[name] for name in names.values()}
    assert all(file.read_bytes().startswith(start) for file in files)
    if format == "png":
        with Image.open(tmp_path / "out/plates/Zoë.png") as plate:
            red, green, blue = np.asarray(plate.convert("RGB"), int).T
        assert np.mean(green > 1.5 * np.maximum(red, blue)) > 0.3
        assert all(map(is_signed, files))


def test_an_unknown_format_is_refused_before_anything_is_written(graded, tmp_path):
    with pytest.raises(distfrag.InputError, match="png, pdf, svg or none"):
        export(graded, tmp_path / "out", 1, "gif")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_class_without_parts_gets_a_plate_that_says_so(tmp_path):
    random = np.random.default_rng(0)
    for label, index in np.ndindex(2, 6):
        save(tmp_path / f"in/{label}/{index}.png", texture(random, (32, 32)).astype(np.uint8))
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT, until="fit")
    export(tmp_path / "run", tmp_path / "out", 1, "svg")
    plate = (tmp_path / "out/plates/0.svg").read_text()
    assert "No part beats chance." in plate
    assert "Part 1" not in plate


def test_a_frame_that_overhangs_its_photo_gets_no_black_bars(tmp_path):
    for label, index, grey in pictures(classes=2):
        photo = np.full((80, 80), 250, np.uint8)
        photo[1:37, 25:55] = grey.clip(60, 200)
        save(tmp_path / f"in/{label}/{index}.png", photo)
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT, crop="auto", until="fit")
    store, model = existing(tmp_path / "run")[0], distfrag.load_model(tmp_path / "run")
    originals = Originals(store, model.framing, tmp_path / "in")
    assert store.read("images/box")[0].min() < 0
    assert np.asarray(originals.framed(0)).min() > 30
    assert not originals.gone


def test_a_part_is_shown_first_in_its_source_and_then_in_its_own_class(graded):
    store, model = existing(graded)[0], distfrag.load_model(graded)
    examples, paths = PartExamples(store, model), store.read("images/path")
    assert examples.rival("class2") != "class2"
    for row, seen in examples.own("class2").items():
        assert paths[seen.image[0]] == model.sources.path[model.parts.source[row]]
        assert sorted(paths[seen.image]) == [f"class2/{index}.png" for index in range(5)]
        assert np.abs(seen.box - model.parts.box[row]).max() <= 8


@pytest.mark.parametrize("quarters", range(4))
def test_a_turned_part_is_enlarged_upright(quarters):
    photo = texture(np.random.default_rng(0), (80, 80), blur=4).clip(0, 255).astype(np.uint8)
    corners = geometry.corners(np.array([[10, 6, 26, 14]]), np.array([90 * quarters]))[0]
    (left, top), (right, bottom) = np.rint([2 * corners.min(0), 2 * corners.max(0)]).astype(int)
    piece = enlarged(Image.fromarray(photo), corners, Framing((), 40, 40, ("grey",)))
    expected = np.rot90(photo[top:bottom, left:right], quarters)
    assert piece.size == (256, 128)
    assert np.abs(np.asarray(piece.reduce(8), int) - expected).mean() < 2
