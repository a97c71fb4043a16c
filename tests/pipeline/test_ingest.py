"""Where images are decoded, and what that holds in memory."""

import multiprocessing
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import distfrag
from distfrag.images import decoding
from distfrag.pipeline import workers
from distfrag.pipeline.plan import plan_for
from distfrag.stages import ingest
from jobs.outputs import assert_same_result
from tests.sample import QUICK, load_images, pictures, save, write_classes


def test_the_stored_images_do_not_depend_on_how_the_work_is_cut(tmp_path, monkeypatch):
    write_classes(tmp_path, each=7)
    for label, _, pixels in pictures(each=1, seed=5):
        save(tmp_path / f"{label}-alone/0.png", pixels)
    (tmp_path / "class1/2.png").write_bytes((tmp_path / "class1/2.png").read_bytes()[:200])
    whole = load_images(tmp_path, skip_bad=True)
    monkeypatch.setattr(decoding, "_TASK_BYTES", 7000)
    monkeypatch.setattr(ingest, "CHUNK_BYTES", 3000)
    np.testing.assert_equal(vars(load_images(tmp_path, skip_bad=True)), vars(whole))


@pytest.mark.slow
def test_the_driver_never_holds_all_working_images(tmp_path):
    source, options = write_classes(tmp_path / "in", each=300), {"width": 160, "until": "ingest"}
    distfrag.run(source, tmp_path / "first", **options, max_per_class=2)
    tracemalloc.start()
    try:
        distfrag.run(source, tmp_path / "run", **options, workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < distfrag.open_run(tmp_path / "run")["images/pixels"].nbytes / 4
    assert not list((tmp_path / "run").glob(".*.partial"))


@pytest.mark.slow
def test_processes_are_started_again_if_the_plan_allows_fewer(manifest, tmp_path, monkeypatch):
    def fewer(found, job):
        return replace(plan_for(found, job), workers=1)

    def count(title, done, total):
        processes[title] = len(multiprocessing.active_children()) - others

    processes, others = {}, len(multiprocessing.active_children())
    monkeypatch.setattr(workers, "_MANY_FILES", 1)
    monkeypatch.setattr("distfrag.pipeline.driver.plan_for", fewer)
    options = {"scheduler": "processes", "workers": 2, "until": "ingest", "progress": count}
    distfrag.run(manifest, tmp_path, **QUICK, **options)
    assert (processes["survey"], processes["decode"]) == (2, 1)


@pytest.mark.slow
def test_worker_processes_read_the_files_that_they_see(manifest, reference, tmp_path, monkeypatch):
    def stale(file):
        return (0, 0) if str(file).endswith("class3/7.png") else stamp(file)

    stamp, tasks = workers._stamp, {}
    monkeypatch.setattr(workers, "_MANY_FILES", 1)
    monkeypatch.setattr(workers, "_stamp", stale)  # the workers then have another copy of it
    monkeypatch.setattr(decoding, "_TASK_BYTES", 9000)
    options = {
        "scheduler": "processes",
        "workers": 1,
        "progress": lambda t, _, n: tasks.update({t: n}),
    }
    distfrag.run(manifest, tmp_path, **QUICK, **options)
    assert [tasks[title] for title in ("survey", "survey on the driver")] == [2, 1]
    assert [tasks[title] for title in ("decode", "decode on the driver")] == [8, 1]
    assert_same_result(tmp_path, reference)
