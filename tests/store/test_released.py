"""Runs, models and references that each released format's own code saved, with their images."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import distfrag
from distfrag.pipeline.status import status
from tests.sample import command

PRESETS = ["paper", "default"]
RELEASED = Path(__file__).with_name("released")
ARCHIVES = sorted(RELEASED.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda p: p.name)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_a_released_run_opens_whole(release, name):
    tree = distfrag.open_run(release / name).load()
    saved = zarr.open_group(release / name / "run.zarr", mode="r").members(max_depth=None)
    arrays = {path: node for path, node in saved if isinstance(node, zarr.Array)}
    assert {path: tree[path].shape for path in arrays} == {p: a.shape for p, a in arrays.items()}
    stored = zarr.open_array(release / name / "run.zarr/scores/ncc")[...]
    np.testing.assert_allclose(tree["scores/ncc"], stored / 65534)
    assert {stage.state for stage in status(release / name)} == {"done"}
    assert command("export", release / name, "--out", release / "parts").returncode == 0


def test_a_released_finder_finds_what_it_found(tmp_path):
    shutil.unpack_archive(RELEASED / "format-3.tar.xz", tmp_path)
    frames = distfrag.open_run(tmp_path / "finder")["frames"]
    files = [tmp_path / "scenes" / path for path in frames["path"].values]
    said = distfrag.load_model(tmp_path / "finder").recognise(files)
    assert len(files) == 6
    np.testing.assert_allclose(said.box, frames["box"], atol=1)


@pytest.mark.parametrize("name", PRESETS)
def test_a_released_model_says_what_it_said(release, name):
    rows = list(csv.DictReader((release / name / "predictions.csv").read_text().splitlines()))
    model = distfrag.load_model(release / name / "model.distfrag")
    said = model.recognise([release / "photos" / row["path"] for row in rows])
    assert said.label.tolist() == [row["predicted"] for row in rows]
    assert said.probability == pytest.approx([float(row["probability"]) for row in rows], abs=1e-3)


def test_a_released_reference_judges_as_it_did():
    reference = distfrag.load_reference(RELEASED / "reference-1.npz")
    good = np.array(reference.standard.exemplars.pictures[0])
    marked = good.copy()
    marked[20:26, 30:36] = 255, 0, 255
    found = reference.inspect(marked)
    assert (reference.false_alarms, reference.threshold) == pytest.approx((0.2, 2.026), rel=1e-3)
    assert reference.inspect(good).passed
    assert found.score == pytest.approx(56.0, rel=0.01)
    assert found.boxes.tolist() == [[24, 16, 40, 32]]
