import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import distfrag
from distfrag.pipeline.order import STAGES
from distfrag.pipeline.status import status
from distfrag.store import folder
from jobs.outputs import assert_same_result, stamps
from tests.sample import COMMAND, QUICK, QUICK_DEFAULT, files, flags, pictures, save, write_classes

DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "bit-flipped": lambda file: file.write_bytes(
        bytes([file.read_bytes()[0] ^ 1]) + file.read_bytes()[1:]
    ),
}


def rewritten(run, before):
    return {
        str(path.relative_to(run / "run.zarr"))
        for path, stamp in stamps(run).items()
        if before.get(path) != stamp
    }


@pytest.mark.parametrize("stage", [stage.name for stage in STAGES])
def test_a_run_continues_from_any_stage_without_redoing_it(manifest, reference, tmp_path, stage):
    last = "ingest" if stage == "frame" else stage  # these images have no boxes
    assert list(distfrag.run(manifest, tmp_path, **QUICK, until=stage)["seconds"])[-1] == last
    before = stamps(tmp_path)
    distfrag.run(manifest, tmp_path, **QUICK)
    assert before.items() <= stamps(tmp_path).items()
    assert_same_result(tmp_path, reference)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("array", ["scores/ncc", "thresholds/margin"])
def test_a_stopped_run_continues_with_only_its_unfinished_tiles(
    manifest, reference, tmp_path, stop, array
):
    arguments = [*COMMAND, "run", manifest, "--out", tmp_path, *flags(QUICK), "--set=tile=4,20"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as driver:
        while len(list(tmp_path.glob(f"run.zarr/{array}/c/*"))) < 20 and driver.poll() is None:
            time.sleep(0.002)
        driver.send_signal(stop)
        assert "Traceback" not in driver.communicate()[1]
    assert [stage.state for stage in status(tmp_path)].count("unfinished") == 1
    assert array.split("/")[0] not in distfrag.open_run(tmp_path)

    done = {
        path: stamp
        for path, stamp in stamps(tmp_path / "run.zarr" / array).items()
        if path.suffix == ""
    }
    distfrag.run(manifest, tmp_path, **QUICK)
    assert len(done.items() - stamps(tmp_path).items()) <= 2  # bands that were half written
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_result(tmp_path, reference)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_tile_is_never_read_and_alone_is_recomputed(
    manifest, reference, finished, damage
):
    DAMAGE[damage](finished / "run.zarr/scores/ncc/c/2/0/1")
    with pytest.raises(distfrag.RunError, match="scores/ncc/c/2/0/1 is missing or damaged"):
        distfrag.open_run(finished)["scores/ncc"].load()
    before = stamps(finished)
    distfrag.run(manifest, finished, **QUICK)
    assert {path for path in rewritten(finished, before) if "ncc" in path} == {"scores/ncc/c/2/0/1"}
    assert_same_result(finished, reference)


def test_plain_xarray_reads_a_missing_tile_as_nan(finished):
    (finished / "run.zarr/scores/ncc/c/0/0/0").unlink()
    with xr.open_datatree(finished / "run.zarr", engine="zarr") as tree:
        assert np.isnan(tree["scores/ncc"][:400, :, :16]).all()
    assert status(finished)[2].state == "damaged"


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["deleted", "bit-flipped"])
@pytest.mark.parametrize(
    "file",
    [
        "run.zarr/images/pixels/c/0/0/0/0",
        "run.zarr/images/label/c/0",
        "run.zarr/candidates/top/c/0",
        "run.zarr/scores/ncc/zarr.json",
        "run.zarr/scores/image/c/0",
        "run.zarr/thresholds/detections/c/1/0/0",
        "run.zarr/fragments/zarr.json",
        "model.distfrag",
    ],
)
def test_damage_anywhere_is_repaired(manifest, reference, finished, file, damage):
    DAMAGE[damage](finished / file)
    distfrag.run(manifest, finished, **QUICK)
    assert_same_result(finished, reference)


def test_damage_during_a_run_stops_it(manifest, tmp_path):
    def vandal(title, done, total):
        if title == "threshold" and done == 0:
            DAMAGE["bit-flipped"](tmp_path / "run.zarr/scores/ncc/c/0/0/0")

    with pytest.raises(distfrag.RunError, match="damaged"):
        distfrag.run(manifest, tmp_path, **QUICK, progress=vandal)


def test_other_settings_replace_a_finished_run_only_on_request_and_only_in_part(
    manifest, finished, tmp_path
):
    changed, content, before = QUICK | {"distinctive": 2}, files(finished), stamps(finished)
    with pytest.raises(distfrag.InputError, match=r"distinctive was 6, now 2.*--overwrite"):
        distfrag.run(manifest, finished, **changed)
    assert files(finished) == content

    distfrag.run(manifest, finished, **changed, overwrite=True)
    assert {path.split("/")[0] for path in rewritten(finished, before)} == {
        "fragments",
        "features",
        "validation",
        "evaluation",
    }
    distfrag.run(manifest, tmp_path / "fresh", **changed)
    assert_same_result(finished, tmp_path / "fresh")


def test_overwriting_leaves_nothing_of_the_old_result(manifest, finished):
    assert (
        distfrag.run(manifest, finished, **QUICK, seed=1, overwrite=True, until="score")["accuracy"]
        is None
    )
    assert not (finished / "model.distfrag").exists()
    assert set(distfrag.open_run(finished)) == {"images", "candidates", "scores"}


def test_an_unfinished_run_follows_changed_settings(manifest, reference, tmp_path):
    distfrag.run(manifest, tmp_path, **QUICK, seed=1, until="threshold")
    distfrag.run(manifest, tmp_path, **QUICK)
    assert_same_result(tmp_path, reference)


def test_moved_images_resume_and_changed_ones_are_noticed(manifest, finished, tmp_path):
    moved = shutil.copytree(manifest.parent, tmp_path / "moved") / manifest.name
    before = stamps(finished)
    distfrag.run(moved, finished, **QUICK)
    assert not rewritten(finished, before)
    save(moved.parent / "class0/0.png", next(pictures(seed=7))[2])
    with pytest.raises(distfrag.InputError, match="other images"):
        distfrag.run(moved, finished, **QUICK)


@pytest.mark.parametrize("options", [QUICK, pytest.param(QUICK_DEFAULT, marks=pytest.mark.slow)])
def test_other_test_images_redo_no_training_stage(manifest, tmp_path, options):
    source, out = (
        shutil.copytree(manifest.parent, tmp_path / "in") / manifest.name,
        tmp_path / "run",
    )
    distfrag.run(source, out, **options)
    before, model = stamps(out), (out / "model.distfrag").stat().st_mtime_ns

    # One is changed, and those that are added are large and coloured, and sort first.
    save(source.parent / "class3/7.png", next(pictures(seed=7))[2])
    with source.open("a") as rows:
        for label, index, pixels in pictures(shape=(150, 90), seed=8):
            save(source.parent / f"added/{label}{index}.png", np.dstack([pixels, pixels, ~pixels]))
            rows.write(f"added/{label}{index}.png,{label},test\n")
    with pytest.raises(distfrag.InputError, match=r"other images.*--overwrite.*model is kept"):
        distfrag.run(source, out, **options)
    assert distfrag.run(source, out, **options, overwrite=True)["test_images"] == 12 + 24
    assert {path.split("/")[0] for path in rewritten(out, before)} == {"images", "evaluation"}
    assert (out / "model.distfrag").stat().st_mtime_ns == model
    distfrag.run(source, tmp_path / "fresh", **options)
    assert_same_result(out, tmp_path / "fresh")


def test_a_model_is_replaced_only_on_request(manifest, tmp_path):
    other, out = write_classes(tmp_path / "other", seed=3), tmp_path / "run"
    distfrag.run(manifest, out, **QUICK, until="fit")
    content = files(out)
    for source, options in [(other, {}), (manifest, {"seed": 1}), (manifest, {"width": 24})]:
        with pytest.raises(distfrag.InputError, match=r"holds a trained model.*--overwrite"):
            distfrag.run(source, out, **QUICK, **options, until="ingest")
        assert files(out) == content
    distfrag.run(other, out, **QUICK, until="ingest", overwrite=True)
    assert not (out / "model.distfrag").exists()


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json", "report.html"])
def test_notes_in_an_output_are_erased_only_on_request(manifest, finished, caplog, name):
    noted = (finished / name).read_bytes() + b"check this one\n"
    (finished / name).write_bytes(noted)
    distfrag.run(manifest, finished, **QUICK)
    assert f"{name} has been edited, and is kept" in caplog.text
    assert {stage.state for stage in status(finished)} == {"done"}
    if name != "report.html":
        (finished / "run.zarr/evaluation/score/c/0/0/0").unlink()
        with pytest.raises(distfrag.InputError, match=f"{name} has been edited"):
            distfrag.run(manifest, finished, **QUICK)
    assert (finished / name).read_bytes() == noted
    distfrag.run(manifest, finished, **QUICK, overwrite=True)
    assert b"check this one" not in (finished / name).read_bytes()


def test_another_model_in_the_run_is_neither_used_nor_erased(manifest, graded, finished):
    shutil.copy(graded / "model.distfrag", finished)
    with pytest.raises(distfrag.InputError, match=r"model\.distfrag has been edited"):
        distfrag.run(manifest, finished, **QUICK)
    assert files(finished)["model.distfrag"] == files(graded)["model.distfrag"]


@pytest.mark.parametrize("damage", ["deleted", "emptied"])
def test_lost_outputs_are_written_again(manifest, reference, finished, damage):
    for name in ("predictions.csv", "metrics.json", "report.html"):
        DAMAGE[damage](finished / name)
    distfrag.run(manifest, finished, **QUICK)
    assert_same_result(finished, reference)
    assert all(files(finished)[name] for name in ("metrics.json", "report.html"))


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["deleted", "emptied", "truncated"])
def test_a_damaged_record_does_not_block_the_run(manifest, reference, tmp_path, damage):
    distfrag.run(manifest, tmp_path, **QUICK, seed=1, until="threshold")
    DAMAGE[damage](tmp_path / "run.zarr/zarr.json")
    distfrag.run(manifest, tmp_path, **QUICK)
    assert_same_result(tmp_path, reference)

    DAMAGE[damage](tmp_path / "run.zarr/zarr.json")
    with pytest.raises(distfrag.InputError, match=r"zarr\.json is missing or damaged"):
        status(tmp_path)
    with pytest.raises(distfrag.InputError, match=r"damaged.*model\.distfrag.*--overwrite"):
        distfrag.run(manifest, tmp_path, **QUICK)
    distfrag.run(manifest, tmp_path, **QUICK, overwrite=True)
    assert_same_result(tmp_path, reference)


def test_the_record_and_outputs_are_synced_and_chunks_are_not(manifest, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    distfrag.run(manifest, tmp_path, **QUICK, tile=(10, 20))
    lasting = [tmp_path, *tmp_path.glob("[!.]*"), tmp_path / "run.zarr/zarr.json"]
    assert len(lasting) == 8
    assert {path.stat().st_ino for path in lasting} <= set(synced)
    assert len(synced) < len(stamps(tmp_path / "run.zarr/scores"))


def test_a_released_run_is_computed_again_only_on_request(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "store/released/format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    source, out = tmp_path / "photos", tmp_path / "paper"
    options = {"preset": "paper", "candidates": 90, "compact": 3}
    with pytest.raises(distfrag.InputError, match=r"distfrag 0\.2\.0, whose stages.*--overwrite"):
        distfrag.run(source, out, **options)
    distfrag.run(source, out, **options, overwrite=True)
    distfrag.run(source, tmp_path / "fresh", **options)
    assert_same_result(out, tmp_path / "fresh")


def test_bad_input_costs_nothing_even_with_overwrite(manifest, finished, tmp_path):
    broken, content = shutil.copytree(manifest.parent, tmp_path / "broken"), files(finished)
    (broken / "class0/0.png").write_bytes((broken / "class0/0.png").read_bytes()[:200])
    for source, options in [
        (broken / manifest.name, {}),
        (manifest, {"seed": 1, "scheduler": "nowhere"}),
    ]:
        with pytest.raises(distfrag.InputError):
            distfrag.run(source, finished, **QUICK, **options, overwrite=True)
        assert files(finished) == content
        with pytest.raises(distfrag.InputError):
            distfrag.run(source, tmp_path / "new", **QUICK, **options)
        assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "metrics.json", "run.zarr/zarr.json", "run.zarr"])
def test_a_folder_that_holds_anything_else_is_refused_and_untouched(manifest, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"zarr_format": 3, "node_type": "group", "attributes": {}}')
    content = files(tmp_path)
    with pytest.raises(distfrag.InputError, match="no part of a run"):
        distfrag.run(manifest, tmp_path, **QUICK, overwrite=True)
    assert files(tmp_path) == content


def test_a_second_driver_is_refused(manifest, finished):
    with folder.claim(finished), pytest.raises(distfrag.InputError, match="Another distfrag"):
        distfrag.run(manifest, finished, **QUICK)


def test_an_earlier_drivers_tasks_cannot_write(manifest, finished):
    with folder.claim(finished) as earlier:
        pass
    distfrag.run(manifest, finished, **QUICK)
    with pytest.raises(distfrag.RunError):
        earlier.check()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("scores/ncc", "uint16", "uint17"),
        ("candidates/top", "1500", "1400"),
        ("images", "30", "20"),
    ],
)
def test_damaged_metadata_is_repaired(manifest, reference, finished, path, old, new):
    file = finished / "run.zarr" / path / "zarr.json"
    file.write_text(file.read_text().replace(old, new, 1))
    assert [stage.state for stage in status(finished)].count("damaged") == 1
    distfrag.run(manifest, finished, **QUICK)
    assert_same_result(finished, reference)


@pytest.mark.slow
def test_sigterm_stops_a_run_whose_tasks_have_stalled(manifest, tmp_path):
    script = """
import os, signal, time
import distfrag.cli, distfrag.stages.score
distfrag.cli._TO_STOP = 0.2
def stall(*_):
    time.sleep(0.2)  # Python puts off a signal that comes just as its main thread begins to wait
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)
distfrag.stages.score._score = stall
distfrag.cli.main()
"""
    run = [sys.executable, "-c", script, "run", manifest, "--out", tmp_path, *flags(QUICK)]
    assert subprocess.run(run, timeout=120, check=False).returncode == 128 + signal.SIGTERM
