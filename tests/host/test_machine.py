import os
import subprocess
import sys

import psutil
import pytest

from distfrag.host import machine


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lay out control groups as Linux shows them, on a machine of 64 cores."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")

    def lay_out(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


def test_the_tightest_of_nested_version_2_groups_counts(groups):
    groups(
        {
            "cgroup": "0::/slurm/job_7/step_0",
            "slurm/cpu.max": "800000 100000",
            "slurm/job_7/cpu.max": "250000 100000",
            "slurm/job_7/memory.max": 3000,
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/step_0/memory.max": "max",
        }
    )
    assert (machine.cores(), machine.memory()) == (3, 3000)


def test_a_container_sees_its_version_1_groups_at_the_top(groups):
    groups(
        {
            "cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            "cpu/cpu.cfs_quota_us": 400_000,
            "cpu/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 5000,
        }
    )
    assert (machine.cores(), machine.memory()) == (4, 5000)
    groups({"cpu/cpu.cfs_quota_us": -1})
    assert machine.cores() == 64


@pytest.mark.parametrize(
    ("allocation", "cores", "mebibytes"),
    [
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8", "MEM_PER_CPU": "100"}, 4, 400),
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "500"}, 8, 500),
    ],
)
def test_a_slurm_allocation_counts_without_groups(
    groups, monkeypatch, allocation, cores, mebibytes
):
    for name, value in allocation.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.cores(), machine.memory()) == (cores, mebibytes * 2**20)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_affinity_counts():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from distfrag.host import machine; print(machine.cores())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
