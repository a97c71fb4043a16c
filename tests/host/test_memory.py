import platform
import subprocess
import sys

import pytest

_FAULTS = """
import resource
from distfrag.host import memory
memory.tune()
def task():
    tiles = [bytearray(2**21) for _ in range(16)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
first = task()
print(task() - first)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_a_second_task_reuses_the_pages_of_the_first():
    assert int(subprocess.check_output([sys.executable, "-c", _FAULTS])) < 100
