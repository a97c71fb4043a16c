import csv
import io
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag.commands.export import export
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.images.views import mirrored
from distfrag.model.explanation import explain
from tests import naive
from tests.sample import (
    CROP,
    QUICK,
    QUICK_DEFAULT,
    command,
    save,
    texture,
    write_classes,
    write_manifest,
)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.slow
def test_predict_sorts_copies_by_label_and_a_second_call_adds_none(manifest, graded, tmp_path):
    photos = shutil.copytree(manifest.parent, tmp_path / "photos")
    first, second = (command("predict", graded, photos, "--sort-into", photos / "by") for _ in "12")
    assert first.stdout == second.stdout
    assert "Already there: 32." in second.stderr
    copies = [(file.parent.name, file.read_bytes()) for file in photos.glob("by/**/*.png")]
    rows = [(row["label"], (photos / row["path"]).read_bytes()) for row in table(first.stdout)]
    assert sorted(copies) == sorted(rows)


def test_a_model_file_alone_repeats_the_runs_predictions(manifest, graded, tmp_path):
    shutil.copy(graded / "model.distfrag", tmp_path / "alone")
    expected = table((graded / "predictions.csv").read_text())
    files = [manifest.parent / row["path"] for row in expected] * 12  # several batches
    result = command(
        "predict", tmp_path / "alone", files[0], "-", input="\n".join(map(str, files[1:]))
    )
    assert result.stdout.startswith("path,label,probability,runner_up,")
    rows = table(result.stdout)
    assert {row["familiar"] for row in rows} == {""}  # four classes cannot tell
    assert [(row["path"], row["label"]) for row in rows] == [
        (str(file), row["predicted"]) for file, row in zip(files, expected * 12, strict=True)
    ]
    np.testing.assert_allclose(
        *([float(row["probability"]) for row in some] for some in (rows, expected * 12)), atol=2e-4
    )


def test_predict_takes_folders_and_boxes_rejects_strangers_and_names_bad_files(
    tmp_path,
):
    manifest, run = write_manifest(tmp_path / "in", train=5, each=8, classes=12), tmp_path / "run"
    distfrag.run(manifest, run, **QUICK_DEFAULT, crop=CROP, until="fit")
    save(
        tmp_path / "new/=stranger.png", texture(np.random.default_rng(1), (36, 30)).astype(np.uint8)
    )
    (tmp_path / "new/broken.png").write_text("not a picture")
    with Image.open(manifest.parent / "class2/7.png") as picture:
        save(tmp_path / "wide.png", np.pad(picture, ((0, 0), (50, 0))))
    (tmp_path / "boxes.csv").write_text("path,left,top,right,bottom\nwide.png,52,4,78,32")
    result = command("predict", run, ".", "../boxes.csv", "--reject=0.1", cwd=tmp_path / "new")
    assert [(row["path"], row["label"], row["familiar"]) for row in table(result.stdout)] == [
        ("'=stranger.png", "unknown", "false"),
        ("wide.png", "class2", "true"),
    ]
    assert [row["best_guess"][:5] for row in table(result.stdout)] == ["class"] * 2
    assert result.returncode == 2
    assert "broken.png: it is damaged" in result.stderr


@pytest.mark.parametrize("run", ["graded", "reference"])
def test_shares_add_up_to_the_scores_and_boxes_hold_the_matches(request, manifest, run):
    model = distfrag.load_model(request.getfixturevalue(run))
    file = manifest.parent / "class1/6.png"
    explanation = explain(model, model.framing.cut(file))
    told, scores = explanation.to_json(), np.sort(model.recognise(file).scores[0])
    assert told["winner"]["label"] == "class1"
    for side, share, score in (
        ("winner", "share", scores[-1]),
        ("runner_up", "runner_up_share", scores[-2]),
    ):
        assert sum(fragment[share] for fragment in told["fragments"]) == pytest.approx(
            score, abs=1e-5
        )
        assert told[side]["score"] == pytest.approx(score)

    (views,) = model.map(
        lambda one: np.vstack([one, mirrored(one, model.framing.channels)]), [file]
    )
    for row, (left, top, right, bottom) in enumerate(explanation.match):
        f = model.fragments[explanation.fragment[[row]]]
        x0, y0, x1, y1 = f.boxes()[0]
        if flipped := int(explanation.mirrored[row]):
            left, right = views.shape[-1] - right, views.shape[-1] - left
        piece = model.sources.pixels[f.source[0], f.channel[0], y0:y1, x0:x1]
        patch = views[flipped, f.channel[0], top:bottom, left:right]
        ncc = naive.ncc(piece.astype(float), patch.astype(float))
        assert (max(ncc, 0) if model.votes.matching.signed else abs(ncc)) == pytest.approx(
            explanation.ncc[row], abs=1e-4
        )


@pytest.mark.slow
def test_explain_draws_any_label_and_replaces_nothing_unasked(tmp_path):
    write_classes(tmp_path / "in", classes=2)
    (tmp_path / "in/class0").rename(tmp_path / "in/$\\x{ Zoë 李$")
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT)
    image = tmp_path / "in/class1/0.png"
    result = command("explain", tmp_path / "run", image, "--out", tmp_path / "why.png")
    assert (result.returncode, "Warning" in result.stderr) == (0, False)
    with Image.open(tmp_path / "why.png") as picture:
        assert np.asarray(picture.convert("L")).std() > 20
    assert json.loads((tmp_path / "why.json").read_text())["runner_up"]["label"] == "$\\x{ Zoë 李$"
    assert (
        "inside the run"
        in command(
            "explain", tmp_path / "run", image, "--out", tmp_path / "run/metrics.png", "--overwrite"
        ).stderr
    )
    for out in ([tmp_path / "why.png"], [image, "--overwrite"]):
        assert (
            "exists"
            in command("explain", tmp_path / "run/model.distfrag", image, "--out", *out).stderr
        )


@pytest.mark.slow
def test_export_recuts_the_originals_and_measures_on_both_splits(manifest, graded, tmp_path):
    assert command("export", graded, "--out", tmp_path, "--top=2").returncode == 0
    rows = table((tmp_path / "fragments.csv").read_text())
    tree = distfrag.open_run(graded)
    model = distfrag.load_model(graded)
    assert [(row["family"], row["rank"]) for row in rows] == [
        ("distinctive", "1"),
        ("distinctive", "2"),
    ] * 4 + [("compact", str(n)) for n in range(1, 9)]
    test = tree["images/split"].values == "test"
    pixels, labels = tree["images/pixels"].values, tree["images/label"].values[test]
    for row, index in zip(rows, [0, 1, 10, 11, 20, 21, 30, 31, *range(40, 48)], strict=True):
        box = [int(row[side]) for side in ("left", "top", "right", "bottom")]
        assert np.all(np.array(CROP[:2]) <= box[:2]) and np.all(np.array(CROP[2:]) >= box[2:])  # noqa: PT018
        with (
            Image.open(manifest.parent / row["source"]) as original,
            Image.open(tmp_path / row["file"]) as piece,
        ):
            np.testing.assert_array_equal(piece, original.crop(box))
        f = model.fragments[[index]]
        scores = naive.ncc_matrix(
            model.sources.pixels, f, pixels[test], f.window, signed=True
        ).ravel()
        fired, inside = np.rint(scores * PERFECT_SCORE) >= f.threshold, labels == row["class"]
        variable = labels if row["family"] == "compact" else inside
        assert (int(row["test_hits"]), int(row["test_false_alarms"])) == (
            fired[inside].sum(),
            fired[~inside].sum(),
        )
        assert float(row["test_information"]) == pytest.approx(
            naive.information(variable, fired), abs=1e-5
        )
        assert float(row["test_entropy"]) == pytest.approx(
            naive.information(variable, variable), abs=1e-5
        )
        assert float(row["train_information"]) == pytest.approx(
            tree["fragments/information"][index].item(), abs=1e-5
        )
    assert "not empty" in command("export", graded, "--out", tmp_path).stderr


def test_only_runs_go_to_s3(graded, tmp_path):
    result = command("export", graded, "--out", "s3://bucket/parts", cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])


def test_names_and_labels_cross_pipes_whatever_the_locale(manifest, graded, tmp_path):
    (tmp_path / "李.png").write_bytes((manifest.parent / "class1/7.png").read_bytes())
    windows = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    result = command("predict", graded, "-", input="\ufeff李.png\r\n", cwd=tmp_path, **windows)
    assert "李.png,class1," in result.stdout


def test_export_falls_back_on_the_runs_copies_and_says_so(tmp_path, caplog):
    distfrag.run(write_classes(tmp_path / "in"), tmp_path / "run", **QUICK, train_per_class=6)
    export(tmp_path / "run", tmp_path / "before", 1)
    shutil.rmtree(tmp_path / "in/class0")
    write_classes(tmp_path / "in", seed=3)
    assert export(tmp_path / "run", tmp_path / "after", 1) == 8
    assert "gone or changed" in caplog.text
    for file in (tmp_path / "before").rglob("*.*"):
        assert (
            tmp_path / "after" / file.relative_to(tmp_path / "before")
        ).read_bytes() == file.read_bytes()
