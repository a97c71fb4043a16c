import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import distfrag
from distfrag.pipeline.order import STAGES
from distfrag.pipeline.status import status
from distfrag.store import folder
from jobs.outputs import assert_same_result, stamps
from tests.sample import COMMAND, QUICK, files, flags, pictures, save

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
    assert list(distfrag.run(manifest, tmp_path, **QUICK, until=stage)["seconds"])[-1] == stage
    before = stamps(tmp_path)
    distfrag.run(manifest, tmp_path, **QUICK)
    assert before.items() <= stamps(tmp_path).items()
    assert_same_result(tmp_path, reference)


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
        "predictions.csv",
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


def test_sigterm_stops_a_run_whose_tasks_have_stalled(manifest, tmp_path):
    script = """
import os, signal, time
import distfrag.cli, distfrag.stages.score
distfrag.cli._TO_STOP = 0.2
distfrag.stages.score._score = lambda *_: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(600))
distfrag.cli.main()
"""
    run = [sys.executable, "-c", script, "run", manifest, "--out", tmp_path, *flags(QUICK)]
    assert subprocess.run(run, timeout=120, check=False).returncode == 128 + signal.SIGTERM
