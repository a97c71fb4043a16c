"""Runs on `dask scheduler` and `dask worker` processes."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client, Security

import distfrag
from jobs.outputs import assert_same_result
from jobs.rig import HERE, Cluster, Network, can_isolate, hiding, running, until
from tests.sample import COMMAND, QUICK, command, files, flags

isolated = pytest.mark.skipif(not can_isolate(), reason="this user may not make namespaces")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def tls_settings(folder):
    """Dask's own settings for TLS, as environment variables."""
    keys, prefix = Security.temporary(), "DASK_DISTRIBUTED__COMM__"
    (cert := folder / "cert.pem").write_text(keys.tls_ca_file)
    (key := folder / "key.pem").write_text(keys.tls_client_key)
    settings = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(cert)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"{prefix}TLS__{role}__CERT": str(cert), f"{prefix}TLS__{role}__KEY": str(key)}
    return settings


def with_package(folder, name, source):
    """The start of a command that finds its own copy of a package first."""
    (folder / name).mkdir()
    (folder / name / f"{name}.py").write_text(source)
    return ["env", f"PYTHONPATH={folder / name}", "PYTHONSAFEPATH=1"]


@pytest.mark.slow
@isolated
def test_workers_on_other_hosts_need_only_the_store_and_dasks_own_settings(
    stack, manifest, reference, tmp_path
):
    network, settings = Network(stack), tls_settings(tmp_path)
    cluster = Cluster(stack, tmp_path, network.host(), settings, "tls")
    hosts = [network.host() for _ in range(2)]
    cluster.workers(*((address, on + hiding(manifest.parent)) for address, on in hosts))
    driver = [*network.host()[1], *COMMAND, "run", manifest, "--out", tmp_path / "run"]
    driver += [*flags(QUICK), "--performance-report", tmp_path / "dask.html"]
    settings["DASK_SCHEDULER_ADDRESS"] = cluster.address
    with running(*driver, env=settings, stderr=subprocess.PIPE, text=True) as run:
        messages = run.communicate()[1]
    assert f"{cluster.address} has 2 worker threads" in messages
    assert "decode on the driver" in messages
    assert_same_result(tmp_path / "run", reference)
    assert "_score" in (tmp_path / "dask.html").read_text("utf-8")


@isolated
@pytest.mark.slow
def test_a_worker_that_does_not_see_the_run_is_named_and_nothing_is_lost(
    stack, manifest, finished, tmp_path
):
    cluster, content = Cluster(stack, tmp_path), files(finished)
    cluster.workers(HERE, ("127.0.0.2", hiding(finished)))
    with pytest.raises(distfrag.InputError, match=r"127\.0\.0\.2:\d+: the run is not at") as error:
        distfrag.run(manifest, finished, seed=1, overwrite=True, scheduler=cluster.address)
    assert "127.0.0.1" not in str(error.value)
    assert files(finished) == content


@pytest.mark.slow
def test_workers_with_other_versions_are_all_named(stack, manifest, tmp_path):
    cluster = Cluster(stack, tmp_path)
    cluster.workers(
        ("127.0.0.1", with_package(tmp_path, "zarr", "__version__ = '2.18'")),
        ("127.0.0.1", with_package(tmp_path, "distfrag", "raise ImportError('not here')")),
    )
    result = command("run", manifest, "--out", tmp_path / "run", "--scheduler", cluster.address)
    assert result.returncode == 2
    assert result.stderr.count("tcp://127.0.0.1:") == 2
    assert "has zarr 2.18, and the driver 3." in result.stderr
    assert "cannot load distfrag (not here)" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_workers_that_join_late_are_awaited_used_and_vetted(stack, manifest, tmp_path):
    cluster, out, log = Cluster(stack, tmp_path), tmp_path / "run", tmp_path / "driver.log"
    arguments = ["run", manifest, "--out", out, "--scheduler", cluster.address, *flags(QUICK)]
    stream = stack.enter_context(log.open("w"))
    driver = stack.enter_context(running(*COMMAND, *arguments, "--set=tile=1,5", stderr=stream))
    until(lambda: "Waiting up to 60 s for a worker" in log.read_text())
    (first,) = cluster.workers(HERE)
    until((bands := out / "run.zarr/scores/ncc/c").exists)

    first.suspend()  # it stays in the cluster, so only a second worker can do more
    done = len(list(bands.iterdir()))
    cluster.workers(HERE)
    until(lambda: len(list(bands.iterdir())) > done + 20)
    older = with_package(tmp_path, "sitecustomize", "import zarr; zarr.__version__ = '3.0'")
    cluster.workers(("127.0.0.1", older))
    assert driver.wait(60) == 2
    assert "has zarr 3.0" in log.read_text()


def test_an_active_client_is_used_unless_a_scheduler_is_named(stack, manifest, tmp_path, caplog):
    cluster = Cluster(stack, tmp_path)
    with Client(cluster.address):
        distfrag.run(manifest, tmp_path / "local", **QUICK, scheduler="threads")
        with pytest.raises(distfrag.RunError, match=r"no worker for 0\.1 s"):
            distfrag.run(manifest, tmp_path / "run", **QUICK, wait=0.1)
    assert "Waiting up to 0.1 s" in caplog.text


def test_a_performance_report_needs_a_cluster(manifest, tmp_path):
    with pytest.raises(distfrag.InputError, match="describes a cluster"):
        distfrag.run(manifest, tmp_path / "run", performance_report=tmp_path / "dask.html")


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_local_schedulers_never_listen(manifest, tmp_path, scheduler):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, socket, sys\n"
        "def watch(event, arguments):\n"
        "    if event == 'socket.bind' and arguments[0].family != socket.AF_UNIX:\n"
        "        if arguments[1][0] not in ('127.0.0.1', '::1'):\n"
        "            os._exit(9)\n"
        "sys.addaudithook(watch)\n"
    )
    run = [*COMMAND, "run", manifest, "--out", tmp_path / "run", "--scheduler", scheduler]
    bind = [sys.executable, "-c", "import socket; socket.socket().bind(('127.0.0.3', 0))"]
    for arguments, status in (([*run, *flags(QUICK)], 0), (bind, 9)):
        with running(*arguments, env={"PYTHONPATH": str(tmp_path)}) as process:
            assert process.wait() == status
