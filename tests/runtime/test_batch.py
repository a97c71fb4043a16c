"""`submit` and the sbatch script, on a real SLURM whose two nodes are both this machine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from distfrag.store.folder import claim
from jobs.outputs import assert_same_result, stamps
from jobs.rig import free_port, listening, running, until
from tests.sample import COMMAND, QUICK, command, flags

DEPLOY = Path(__file__).parents[2] / "deploy"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={0}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={home}
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/control.pid
SlurmdPidFile={home}/%n.pid
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port={1} CPUs=2 RealMemory=8000
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port={2} CPUs=2 RealMemory=8000
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def ask(*arguments, **options):
    return subprocess.check_output(list(map(str, arguments)), text=True, **options).strip()


@pytest.fixture(scope="module")
def slurm():
    """Start SLURM, and give its daemon for each node."""
    if not (shutil.which("slurmd") and os.geteuid() == 0):
        pytest.skip("starting SLURM takes its daemons, and root")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        (home / "conf").write_text(CONFIGURATION.format(*(free_port() for _ in "cab"), home=home))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(home / "conf"))
        ask("mungekey", "-c", "-k", home / "key")
        munge = [f"--{name}-file={home / name}" for name in ("key", "pid", "seed")]
        stack.enter_context(running("munged", "-F", f"--socket={home / 'sock'}", *munge))
        until((home / "sock").exists)
        stack.enter_context(running("slurmctld", "-D", "-c"))
        nodes = [stack.enter_context(running("slurmd", "-D", "-N", name)) for name in "ab"]
        until(lambda: ask("sinfo", "-h", "-o", "%D %t") == "2 idle", every=0.1)
        yield nodes
        ask("scancel", "--partition=p")
        until(queue_is_empty, every=0.1)


def queue_is_empty():
    return not ask("squeue", "-h")


@pytest.fixture
def job(manifest, tmp_path):
    """The shipped job file, made to fit this cluster."""
    text = (DEPLOY / "slurm.toml").read_text().replace('"photos"', f"'{manifest}'")
    text = text.replace("jobs = 4", "jobs = 2").replace("cores = 8", "cores = 1")
    (tmp_path / "keys").mkdir()
    text += f"interface = 'lo'\nshared_temp_directory = '{tmp_path / 'keys'}'\n"
    text += "log_directory = 'logs'\n"
    (tmp_path / "job.toml").write_text(text.replace("16GB", "2GB"))
    return tmp_path / "job.toml"


@pytest.mark.slow
def test_submit_runs_the_job_over_tls_and_leaves_nothing_behind(slurm, job, reference, tmp_path):
    with running(*COMMAND, "submit", job, *flags(QUICK), stderr=subprocess.PIPE, text=True) as run:
        until((tmp_path / "runs/photos/run.zarr/zarr.json").exists)
        run.suspend()
        addresses = listening(run).union(*map(listening, workers_of(tmp_path)))
        (keys,) = (tmp_path / "keys").iterdir()
        assert keys.stat().st_mode & 0o777 == 0o700
        run.resume()
        messages = run.communicate()[1]
    assert run.returncode == 0, messages
    assert "The cluster at tls://127.0.0.1:" in messages
    assert "Traceback" not in messages
    assert addresses == {"127.0.0.1"}
    assert_same_result(tmp_path / "runs/photos", reference)
    assert not list((tmp_path / "keys").iterdir())
    until(queue_is_empty, 30, every=0.1)


@pytest.mark.slow
def test_any_characters_may_be_in_the_paths(slurm, job, tmp_path):
    folder = tmp_path / """Zoë's "50%j" #1 $HOME"""
    (folder / "keys").mkdir(parents=True)
    (folder / "python").symlink_to(sys.prefix)
    (folder / "job.toml").write_text(job.read_text().replace(f"{tmp_path}/keys", "keys"))
    python = folder / "python" / Path(sys.executable).relative_to(sys.prefix)
    options = [*flags(QUICK), "--set=cluster.jobs=1", "--until=candidates", "--set=wait=60"]
    ask(python, *COMMAND[1:], "submit", folder / "job.toml", *options)
    assert len(list((folder / "logs").glob("*.err"))) == 1
    until(queue_is_empty, 30, every=0.1)


def workers_of(folder):
    found = [p for p in psutil.process_iter(["cmdline"]) if f"{folder}/keys" in str(p.info)]
    assert found
    return found


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_a_worker_job_that_ends_early_is_submitted_again(
    slurm, job, reference, tmp_path, processes
):
    job.write_text(job.read_text().replace("cores = 1", f"cores = {processes}"))
    job.write_text(job.read_text() + f"processes = {processes}")
    submit = [*COMMAND, "submit", job, *flags(QUICK), "--set=cluster.jobs=1", "--set=tile=10,20"]
    hasty = {"DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "0.1s"}
    with running(*submit, env=hasty, stderr=subprocess.PIPE, text=True) as run:
        until((tmp_path / "runs/photos/run.zarr/scores/ncc/c/9").exists)
        ask("scancel", "--partition=p")
        messages = run.communicate(timeout=120)[1]
    assert run.returncode == 0, messages
    assert len(list((tmp_path / "logs").glob("*.err"))) == 2
    assert_same_result(tmp_path / "runs/photos", reference)
    until(queue_is_empty, 30, every=0.1)


@pytest.mark.slow
def test_a_stopped_submit_cancels_its_jobs(slurm, job, tmp_path):
    job.write_text(job.read_text() + "job_extra_directives = ['--hold']")
    with running(*COMMAND, "submit", job, stderr=subprocess.PIPE, text=True) as run:
        assert any("Waiting up to 3600 s" in line for line in run.stderr)
        assert len(ask("squeue", "-h").splitlines()) == 2
        run.terminate()
        assert run.communicate()[1].strip() == "Stopped. The same command continues from here."
    until(queue_is_empty, 30, every=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("cluster.queue=nowhere", "invalid partition"),
        ("cluster.waltime=1", "Did you mean 'walltime'"),
        ("cluster.scheduler_options=x", "cluster.scheduler_options cannot be 'x'"),
        ("cluster.kind=lsf", "no `bsub`"),
    ],
)
def test_a_cluster_that_cannot_start_is_explained(slurm, job, change, message):
    result = command("submit", job, *flags(QUICK), "--set", change)
    assert result.returncode == 2, result.stderr
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_jobs_that_die_at_once_are_not_waited_for(slurm, job):
    result = command("submit", job, *flags(QUICK), "--set=cluster.job_script_prologue=exit 1")
    assert "Every worker job ended before it could join" in result.stderr
    assert not list((job.parent / "logs").glob(".*"))


def test_no_job_is_queued_for_a_run_that_another_driver_has(slurm, job):
    with claim(job.parent / "runs/photos"):
        assert "Another distfrag" in command("submit", job, *flags(QUICK)).stderr
    assert not (job.parent / "logs").exists()


def test_a_job_file_without_a_cluster_says_what_to_add(manifest, tmp_path):
    assert "[cluster]" in command("submit", manifest, "--out", tmp_path, *flags(QUICK)).stderr


def test_a_plan_follows_the_allocation(slurm, manifest, tmp_path):
    plan = f"{sys.executable} -m distfrag plan {manifest} --json"
    ask("sbatch", "-c1", "--mem=100M", "-oplan", "-eerror", "--wrap", plan, cwd=tmp_path)
    until(queue_is_empty, every=0.1)
    assert json.loads((tmp_path / "plan").read_text())["workers"] == 1
    assert "this machine allows 104.9 MB" in (tmp_path / "error").read_text()


@pytest.mark.slow
def test_a_requeued_job_continues_on_another_node(slurm, manifest, reference, tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = [DEPLOY / "run.sbatch", manifest, "--out=run", *flags(QUICK), "--set=tile=2,20"]
    options = ["--parsable", "-c2", "--mem=2G", "-olog", "--exclude=b"]
    number = ask("sbatch", *options, *script, cwd=tmp_path, env=os.environ | path)
    until((tmp_path / "run/run.zarr/scores/ncc/c/9").exists)
    ask("scontrol", "requeuehold", number)
    until(lambda: ask("squeue", "-h", "-o%t") == "PD", every=0.1)
    assert "Stopped." in (tmp_path / "log").read_text()
    done = stamps(tmp_path / "run/run.zarr/scores/ncc")

    ask("scontrol", "update", f"job={number}", "ExcNodeList=a")
    ask("scontrol", "release", number)
    until(queue_is_empty, every=0.1)
    assert "BatchHost=b" in ask("scontrol", "show", "job", number)
    assert done.items() <= stamps(tmp_path / "run").items()
    assert_same_result(tmp_path / "run", reference)
