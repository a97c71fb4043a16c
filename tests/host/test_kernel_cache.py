import os
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

pytestmark = pytest.mark.slow

KERNEL = """
from distfrag.host.compiled import kernel
from loops.middle import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
"""
# Given a folder, each worker waits to save its code until both have found none.
PROGRAM = """
import os, pathlib, sys, time
from loops.kernel import scaled

if sys.argv[2:]:
    save, ready = scaled._cache.save_overload, pathlib.Path(sys.argv[2])
    def together(*arguments):
        (ready / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(ready.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.001)
        save(*arguments)
    scaled._cache.save_overload = together
print(scaled(eval(sys.argv[1])), "loaded" if scaled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "loops").mkdir()
    for name, source in {
        "__init__": "",
        "constants": "FACTOR = 2",
        "middle": "from loops.constants import FACTOR",
        "kernel": KERNEL,
    }.items():
        (tmp_path / f"loops/{name}.py").write_text(source)
    return tmp_path


def start(project, *arguments, program=PROGRAM, **variables):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", program, *arguments],
        cwd=project,
        env=os.environ | {"NUMBA_CACHE_DIR": str(project / "cache")} | variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(process):
    return process.communicate()[0].strip()


def test_an_edit_to_an_indirect_import_is_compiled_in(project):
    assert [answer(start(project, "3")) for _ in range(2)] == ["6 compiled", "6 loaded"]
    (project / "loops/constants.py").write_text("FACTOR = 5")
    assert answer(start(project, "3")) == "15 compiled"
    assert len(list(project.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("differing", ["processor", "signature"])
def test_workers_that_compile_at_once_each_keep_their_own_code(project, differing):
    if differing == "signature":
        workers = [("3", {}), ("1.5", {})]
    elif "+avx2" in get_host_cpu_features():
        older = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
        workers = [("3", older | {"NUMBA_CPU_FEATURES": "+avx2"}), ("3", older)]
    else:
        pytest.skip("this processor has no AVX2")
    (ready := project / "ready").mkdir()
    racing = [start(project, value, ready, **cpu) for value, cpu in workers]
    expected = [2 * eval(value) for value, _ in workers]
    assert list(map(answer, racing)) == [f"{value} compiled" for value in expected]
    assert len(list(project.rglob("*.nbc"))) == 2
    again = [answer(start(project, value, **cpu)) for value, cpu in workers]
    assert again == [f"{value} loaded" for value in expected]


def test_a_damaged_file_is_compiled_again(project):
    answer(start(project, "3"))
    [file] = project.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:-9])
    assert [answer(start(project, "3")) for _ in range(2)] == ["6 compiled", "6 loaded"]


def test_loading_a_kernel_does_not_import_what_numba_can_compile(project):
    answer(start(project, "1"))
    check = "import sys; from loops.kernel import scaled; print(scaled(1), *sys.modules)"
    result, *modules = answer(start(project, program=check)).split()
    assert (result, "numba.np.arraymath" in modules) == ("2", False)
