import json
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream

import distfrag
from distfrag.runtime.create import start
from distfrag.runtime.types import Needs
from distfrag.settings import Execution
from jobs.outputs import assert_same_result
from tests.sample import COMMAND, CROP, QUICK, QUICK_DEFAULT, command, flags, pictures


def loopback_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def address():
    with loopback_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.mark.slow
def test_processes_give_the_same_result(manifest, reference, tmp_path):
    distfrag.run(manifest, tmp_path, **QUICK, scheduler="processes", workers=2, tile=(130, 9))
    assert_same_result(tmp_path, reference)


@pytest.mark.slow
def test_a_cluster_gives_the_same_result_and_is_left_running(
    address, manifest, reference, tmp_path
):
    distfrag.run(manifest, tmp_path, **QUICK, scheduler=address, tile=(61, 20))
    assert_same_result(tmp_path, reference)
    with Client(address) as client:
        assert len(client.nthreads()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_the_default_recogniser_is_the_same_on_any_scheduler(
    address, manifest, graded, tmp_path, where
):
    distfrag.run(
        manifest,
        tmp_path,
        **QUICK_DEFAULT,
        crop=CROP,
        pairs=3,
        scheduler=address if where == "cluster" else where,
        tile=(700, 9),
    )
    ours, expected = distfrag.open_run(tmp_path), distfrag.open_run(graded)
    for group in ("scores", "fragments"):
        assert ours[group].equals(expected[group])
    np.testing.assert_allclose(ours["differences/map"], expected["differences/map"], atol=1e-3)
    np.testing.assert_allclose(ours["evaluation/score"], expected["evaluation/score"], atol=1e-5)
    assert (tmp_path / "predictions.csv").read_bytes() == (graded / "predictions.csv").read_bytes()


@pytest.mark.slow
def test_workers_that_read_the_headers_are_held_against_the_later_plan(
    address, manifest, reference, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("distfrag.pipeline.workers._MANY_FILES", 1)
    monkeypatch.setattr("distfrag.runtime.monitor._USABLE_MEMORY", 1e-6)
    seen = set()
    distfrag.run(manifest, tmp_path, **QUICK, scheduler=address, progress=lambda t, *_: seen.add(t))
    assert {title for title in seen if "driver" in title} == set()
    assert caplog.text.count("may run out of memory") == 1
    assert_same_result(tmp_path, reference)


@pytest.mark.slow
def test_an_estimator_with_a_store_uses_the_active_client(address, tmp_path):
    y, _, X = zip(*pictures(), strict=True)
    alone = distfrag.FragmentClassifier(**QUICK_DEFAULT).fit(X, y)
    with Client(address) as client, get_task_stream(client) as stream:
        shared = distfrag.FragmentClassifier(**QUICK_DEFAULT, store=tmp_path).fit(X, y)
    assert stream.data
    assert "scores" in distfrag.open_run(*tmp_path.iterdir())
    np.testing.assert_allclose(shared.decision_function(X), alone.decision_function(X), atol=1e-5)


@pytest.mark.slow
def test_a_scheduler_file_and_a_relative_folder_work(address, manifest, reference, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": address}))
    result = command(
        "run", manifest, "--out=run", "--scheduler=scheduler.json", *flags(QUICK), cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert_same_result(tmp_path / "run", reference)


@pytest.mark.parametrize("where", ["threads", "processes", "cluster"])
def test_map_keeps_order_reports_progress_and_passes_on_errors(address, where):
    reports = []
    execution = Execution(scheduler=address if where == "cluster" else where)
    with start(
        execution, 2, Needs(os.getpid, os.getpid), lambda *report: reports.append(report)
    ) as scheduler:
        assert scheduler.map("powers", partial(pow, 2), range(30)) == [2**n for n in range(30)]
        assert reports == [("powers", done, 30) for done in range(31)]
        with pytest.raises(ZeroDivisionError):
            scheduler.map("ratios", partial(divmod, 1), [1, 0])


def test_a_cluster_without_workers_is_not_waited_for_for_ever(manifest, tmp_path):
    with (
        loopback_cluster(0) as cluster,
        pytest.raises(distfrag.RunError, match="no worker for 1 s"),
    ):
        distfrag.run(manifest, tmp_path, **QUICK, scheduler=cluster.scheduler_address, wait=1)


def test_a_dead_worker_process_is_reported():
    with (
        pytest.raises(distfrag.RunError, match="died"),
        start(Execution(scheduler="processes"), 1, Needs(os.getpid, os.getpid), print) as scheduler,
    ):
        scheduler.map("exit", os._exit, [1])


@pytest.mark.slow
def test_worker_processes_open_no_port_and_end_with_a_killed_driver(manifest, tmp_path):
    arguments = [
        *COMMAND,
        "run",
        manifest,
        "--out",
        tmp_path,
        "--scheduler=processes",
        "--workers=2",
        *flags(QUICK),
        "--set=tile=2,5",
    ]
    with psutil.Popen(arguments, stderr=subprocess.DEVNULL) as driver:
        while not (tmp_path / "run.zarr/scores/ncc/c").exists() and driver.poll() is None:
            time.sleep(0.01)
        children = driver.children(recursive=True)
        assert len(children) >= 2
        assert not any(process.net_connections("inet") for process in [driver, *children])
        driver.kill()
    _, alive = psutil.wait_procs(children, timeout=5)
    assert {process.status() for process in alive} <= {psutil.STATUS_ZOMBIE}


@pytest.mark.slow
def test_workers_need_no_kernel_that_the_driver_has_not_compiled(manifest, tmp_path):
    script = """
import gc, sys
from numba.core.registry import CPUDispatcher
import distfrag
from distfrag.job import resolve
from distfrag.pipeline.workers import prepare

def forms():
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    return {(kernel, form) for kernel in kernels for form in kernel.signatures}

for preset in ("default", "paper"):
    prepare(resolve("", {"preset": preset}).settings)
ready = forms()
for preset in ("default", "paper"):
    distfrag.run(sys.argv[1], f"{sys.argv[2]}/{preset}", preset=preset, candidates=3000, pairs=0)
assert ready and forms() == ready, forms() - ready
"""
    subprocess.run([sys.executable, "-c", script, manifest, tmp_path], check=True)
