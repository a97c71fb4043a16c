"""The quick faults of `jobs/stress/faults.py`."""

import pytest

from jobs.stress import faults


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return faults.undisturbed(tmp_path_factory.mktemp("undisturbed"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "worker killed mid-tile",
        "all workers replaced",
        "driver killed in fit",
        "driver terminated",
        "scheduler killed",
        "disk full",
        "chunk bit-flipped",
        "two drivers",
        "images changed",
    ],
)
def test_a_fault_leaves_the_result_unchanged(name, baseline, tmp_path):
    if not faults.possible(name):
        pytest.skip("this user may not make namespaces")
    faults.survive(name, tmp_path, *baseline)
