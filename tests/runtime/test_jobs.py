"""What `submit` hands to the batch systems that cannot be run here."""

import os

import dask
import pytest

import distfrag
from distfrag.runtime.executors.batch import submitted
from distfrag.runtime.types import Needs
from distfrag.settings import Execution


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Submit to a command that keeps the script and refuses it, and give the script."""
    for name, source in {"qsub": '"$1"', "bsub": ""}.items():
        text = f"#!/bin/sh\ncat {source} > script\necho 'Queue is closed.' >&2\nexit 255\n"
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def submit(kind, **options):
        cluster = {"kind": kind, "cores": 4, "memory": "8GiB", "interface": "lo", "tls": False}
        with (
            pytest.raises(distfrag.InputError, match=r"in \[cluster\]: Queue is closed\.$"),
            submitted(Execution(cluster=cluster | options), Needs(print, print)),
        ):
            pass
        return (tmp_path / "script").read_text()

    return submit


@pytest.mark.parametrize("kind", ["pbs", "sge", "lsf"])
def test_a_log_folder_with_a_space_is_quoted(script, tmp_path, kind):
    text = script(kind, log_directory=tmp_path / "my logs")
    assert f' -e "{tmp_path}/my logs/' in text
    assert f' -o "{tmp_path}/my logs/' in text


def test_sge_is_asked_for_cores_and_memory(script):
    assert "\n#$ -pe smp 4\n#$ -l mem_free=2048M\n" in script("sge")


@pytest.mark.parametrize(
    "own",
    [
        {"resource_spec": "h_vmem=4G", "job_extra_directives": ["-pe threads 4"]},
        {"job_directives_skip": ["smp", "mem_free"]},
    ],
)
def test_a_sites_own_sge_requests_replace_ours(script, own):
    text = script("sge", **own)
    assert "-pe smp" not in text
    assert "mem_free" not in text


def test_the_sites_configuration_is_merged_with_the_jobs(script, tmp_path, monkeypatch):
    (tmp_path / "shared keys").mkdir()
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    site = {
        "worker-extra-args": ["--lifetime", "1h"],
        "scheduler-options": {"contact_address": "tls://127.0.0.1:1234"},
        "shared-temp-directory": "$SCRATCH/shared keys",
        "log-directory": "$SCRATCH/site-logs",
        "processes": 2,
        "python": "apptainer exec image python",
    }
    with dask.config.set({f"jobqueue.pbs.{name}": value for name, value in site.items()}):
        text = script(
            "pbs",
            tls=True,
            worker_extra_args=["--no-dashboard"],
            scheduler_options={"idle_timeout": "1h"},
        )
        assert "--nworkers" not in script("pbs", processes=1)
    assert (
        "\napptainer exec image python -m distributed.cli.dask_worker tls://127.0.0.1:1234" in text
    )
    assert "--dashboard-address 127.0.0.1:0 --lifetime 1h --no-dashboard" in text
    assert f"--tls-key '{tmp_path}/shared keys/.distfrag-" in text
    assert f"#PBS -e {tmp_path}/site-logs/" in text
    assert "--nworkers 2" in text
