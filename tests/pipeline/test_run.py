import csv
import json
import shutil

import numpy as np
import pytest
import xarray as xr

import distfrag
from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import centred_windows, moved_windows
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import FAMILIES
from jobs.outputs import assert_same_result
from tests import naive
from tests.sample import QUICK, pictures, save, write_classes, write_manifest


def candidates_in(group):
    return Candidates(
        *(group[name].values for name in ("source", "channel", "top", "left", "height", "width"))
    )


def levels(scores):
    return np.rint(np.asarray(scores) * PERFECT_SCORE).astype(int)


def predictions(run):
    with (run / "predictions.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_stored_scores_match_float64(reference):
    tree = distfrag.open_run(reference)
    pixels, ncc = tree["images/pixels"].values, tree["scores/ncc"]
    assert ncc.dims == ("fragment", "window", "image")
    assert set(tree["images/split"].values[ncc.image]) == {"train"}
    expected = naive.ncc_matrix(
        pixels,
        candidates_in(tree["candidates"])[::149],
        pixels[ncc.image],
        centred_windows(ncc.window.values),
    )
    np.testing.assert_allclose(ncc[::149], expected, rtol=0, atol=1e-5)


def test_training_and_recognition_follow_table_1(tmp_path):
    """Redo steps T2 to R2 with the naive functions."""
    places, windows = 3, moved_windows((2, 4, 6))
    distfrag.run(
        write_manifest(tmp_path / "in", classes=3, each=4),
        tmp_path / "run",
        preset="paper",
        candidates=45,
        distinctive=places,
        compact=places,
    )
    tree = distfrag.open_run(tmp_path / "run")
    pixels = tree["images/pixels"].values
    candidates = candidates_in(tree["candidates"])
    train = tree["scores/image"].values
    labels, sources = np.arange(9) // 3, np.searchsorted(train, candidates.source)
    scores, test = levels(tree["scores/ncc"]), pixels[tree["evaluation/image"]]

    selected, sums = [], np.zeros((2, len(test), 3))
    for family, own in [(0, 0), (0, 1), (0, 2), (1, None)]:
        found = {
            i: naive.detector(scores[i], sources[i], labels, FAMILIES[family])
            for i in range(45)
            if own in (None, labels[sources[i]])
        }

        def ranked(found=found):
            return sorted(
                (i for i in found if found[i][0]),
                key=lambda i: (-round(found[i][0], 9), -found[i][1], i),
            )

        count = 3 * places if own is None else places
        for i in ranked()[:count]:
            moved = levels(naive.ncc_matrix(pixels, candidates[i : i + 1], pixels[train], windows))
            found[i] = naive.detector(moved[0], sources[i], labels, FAMILIES[family])
        pool = ranked()
        for pick, _ in naive.select(
            [found[i][4] for i in pool], labels if own is None else labels == own, count
        ):
            i = pool[pick]
            *_, window, threshold, fired = found[i]
            selected.append((i, windows[window].tolist()))
            seen = (
                levels(
                    naive.ncc_matrix(pixels, candidates[i : i + 1], test, windows[[window]])
                ).ravel()
                >= threshold
            )
            for label in range(3) if own is None else [own]:
                sums[family, :, label] += seen * naive.weight(fired, labels == label)

    stored = tree["fragments"]
    assert (
        list(
            zip(stored["candidate"].values.tolist(), stored["window"].values.tolist(), strict=True)
        )
        == selected
    )
    np.testing.assert_allclose(tree["evaluation/score"], sums, atol=2e-3)


def test_metrics_agree_with_the_predictions_and_the_saved_model(reference, manifest):
    metrics, rows = json.loads((reference / "metrics.json").read_text()), predictions(reference)
    assert metrics["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows]) > 0.9
    assert (metrics["cells"], metrics["test_images"], len(rows)) == (1500 * 20, 12, 12)
    assert metrics["fragments"] == {"distinctive": 24, "compact": 24}
    assert (metrics["settings"]["candidates"], metrics["settings"]["height"]) == (1500, 36)
    assert list(metrics["seconds"])[:3] == ["ingest", "candidates", "score"]
    images = distfrag.load_images(manifest, **QUICK)
    files = [manifest.parent / path for path in images.path[images.split == "test"]]
    predicted = distfrag.load_model(reference).predict(files)
    assert predicted.tolist() == [row["predicted"] for row in rows]


def test_plain_xarray_opens_the_same_store(reference):
    with xr.open_datatree(reference / "run.zarr", engine="zarr") as plain:
        xr.testing.assert_equal(plain, distfrag.open_run(reference))


@pytest.mark.parametrize(("tile", "workers"), [(None, 1), ((97, 7), 3), ((1500, 17), 2)])
def test_tiling_and_workers_do_not_change_the_result(manifest, reference, tmp_path, tile, workers):
    distfrag.run(manifest, tmp_path, **QUICK, tile=tile, workers=workers)
    assert_same_result(tmp_path, reference)


def test_test_images_do_not_influence_the_model(manifest, reference, tmp_path):
    shutil.copytree(manifest.parent, tmp_path / "in")
    for label, index, pixels in pictures(each=8, shape=(90, 30), seed=9):
        if index >= 5:
            save(tmp_path / "in" / label / f"{index}.png", pixels)
    distfrag.run(tmp_path / "in" / manifest.name, tmp_path / "run", **QUICK)
    assert (tmp_path / "run/model.distfrag").read_bytes() == (
        reference / "model.distfrag"
    ).read_bytes()


def test_a_test_image_identical_to_a_training_image_is_listed_and_not_counted(tmp_path):
    manifest = write_manifest(tmp_path / "in")
    shutil.copy(tmp_path / "in/class1/0.png", tmp_path / "in/class2/4.png")
    metrics = distfrag.run(manifest, tmp_path / "run", **QUICK)
    assert metrics["duplicates"] == [{"path": "class2/4.png", "same_as": "class1/0.png"}]
    assert metrics["test_images"] == len(predictions(tmp_path / "run")) == 11


def test_one_training_image_a_class_is_enough(tmp_path):
    metrics = distfrag.run(
        write_classes(tmp_path / "in"), tmp_path / "run", **QUICK, train_per_class=1
    )
    assert metrics["training_images"] == 4
    assert metrics["accuracy"] > 0.8


def test_without_test_images_a_model_is_saved_and_no_accuracy_claimed(tmp_path):
    metrics = distfrag.run(write_manifest(tmp_path / "in", train=6), tmp_path / "run", **QUICK)
    assert metrics["accuracy"] is None
    assert metrics["validation"]["accuracy"] > 0.9
    assert len(distfrag.load_model(tmp_path / "run").classes) == 4
    assert distfrag.open_run(tmp_path / "run")["evaluation/score"].size == 0


def test_a_class_of_blank_images_is_refused_by_name(tmp_path):
    for level in range(4):
        save(tmp_path / f"in/blank/{level}.png", np.full((36, 30), level, np.uint8))
    with pytest.raises(distfrag.InputError, match="'blank'"):
        distfrag.run(write_classes(tmp_path / "in"), tmp_path / "run", **QUICK)


def test_labels_stay_text_in_the_predictions(tmp_path):
    write_classes(tmp_path / "in", classes=3)
    for index, label in enumerate(["=1+1", "Zoë, 李", "-1"]):
        (tmp_path / f"in/class{index}").rename(tmp_path / "in" / label)
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK)
    assert {row["label"] for row in predictions(tmp_path / "run")} == {"'=1+1", "Zoë, 李", "-1"}


def test_the_paper_preset_recognises_most_orl_faces(data, tmp_path):
    assert distfrag.run(data / "orl.csv", tmp_path, preset="paper")["accuracy"] >= 0.85
