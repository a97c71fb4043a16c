import csv
import json

import pytest

import distfrag
from distfrag.training import folds
from tests.sample import QUICK, QUICK_DEFAULT, command, flags, write_classes


def mislabelled(root, moves, each):
    """Write four classes, but file some images under other names."""
    write_classes(root, each=each)
    for old, new in moves.items():
        (root / old).rename(root / new)
    rows = [f"{file.relative_to(root)},{file.parent.name},train" for file in root.glob("*/*.png")]
    (root / "images.csv").write_text("\n".join(["path,label,split", *sorted(rows)]))
    return root / "images.csv"


def likelier(metrics):
    return {row["path"]: row["likelier_label"] for row in metrics["suspects"]["images"]}


def test_right_labels_raise_no_suspicion(graded):
    suspects = json.loads((graded / "metrics.json").read_text())["suspects"]
    assert suspects == {"judged": 20, "images": []}
    assert (graded / "suspects.csv").read_text() == "path,label,likelier_label,probability_wrong\n"


@pytest.mark.parametrize("settings", [QUICK, QUICK_DEFAULT])
def test_a_misfiled_image_is_named_with_its_true_class(tmp_path, settings):
    source = mislabelled(tmp_path / "images", {"class2/3.png": "class0/stray.png"}, each=12)
    metrics = distfrag.run(source, tmp_path / "run", **settings, until="evaluate")
    assert likelier(metrics) == {"class0/stray.png": "class2"}


@pytest.mark.slow
def test_a_run_ends_by_naming_a_table_that_is_safe_in_spreadsheets(tmp_path):
    source = mislabelled(tmp_path / "images", {"class2/3.png": "class0/stray.png"}, each=12)
    source.write_text(source.read_text().replace(",class2,", ",=2,"))
    table = tmp_path / "run" / "suspects.csv"
    done = command("run", source, "--out", table.parent, *flags(QUICK_DEFAULT))
    assert f"1 of 48 training labels may be wrong: see {table}\n" in done.stdout
    _, (*row, probability) = csv.reader(table.read_text().splitlines())
    assert row == ["class0/stray.png", "class0", "'=2"]
    assert float(probability) > 0.5


@pytest.mark.slow
def test_images_that_no_fold_holds_out_are_judged_too(tmp_path, monkeypatch):
    monkeypatch.setattr(folds, "_ENOUGH_IMAGES", 100)
    moves = {f"class{n % 4}/{n}.png": f"class{(n + 1) % 4}/{n}b.png" for n in range(10)}
    source = mislabelled(tmp_path / "images", moves, each=75)
    metrics = distfrag.run(source, tmp_path / "run", **QUICK_DEFAULT, windows=8, until="evaluate")
    assert metrics["validation"]["images"] < 150
    assert metrics["suspects"]["judged"] == 300
    assert likelier(metrics) == {new: old.split("/")[0] for old, new in moves.items()}
