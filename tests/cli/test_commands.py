import json
import os
import subprocess
import sys

import pytest

from jobs.outputs import assert_same_result
from tests.sample import QUICK, command, flags


@pytest.mark.slow
def test_the_demo_recognises_digits_and_resumes(tmp_path):
    first, again = command("demo", cwd=tmp_path), command("demo", cwd=tmp_path)
    accuracy = json.loads((tmp_path / "demo-run/metrics.json").read_text())["accuracy"]
    assert accuracy > 0.93
    # The search among all the sixes misses a pair that this seed would separate.
    assert not json.loads((tmp_path / "demo-run/metrics.json").read_text())["near_copies"]["images"]
    assert f"{accuracy:.1%}" in first.stdout
    assert again.stdout == first.stdout


def test_a_job_file_gives_the_same_run_as_options(manifest, reference, tmp_path):
    (tmp_path / "job.toml").write_text(
        f"source = '{manifest}'\nout = 'run'\npreset = 'paper'\ndistinctive = 6\n"
        "compact = 6\npairs = 0\ncandidates = 9"
    )
    result = command("run", tmp_path / "job.toml", "--candidates", 1500)
    assert "score: 0 of 1" in result.stderr
    assert "score: 0" not in result.stdout
    assert_same_result(tmp_path / "run", reference)


def test_a_terminal_shows_bars(manifest, tmp_path):
    result = command(
        "run",
        manifest,
        "--out",
        tmp_path,
        *flags(QUICK),
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
    )
    assert "━" in result.stderr
    assert "0:00:00" in result.stderr


def test_plan_shows_sizes_and_writes_nothing(manifest, tmp_path):
    result = command(
        "plan", manifest, "--preset=paper", "--candidates=all", "--out=run", cwd=tmp_path
    )
    assert "39,780 candidates x 20 images" in result.stdout
    assert not list(tmp_path.iterdir())


def test_status_counts_what_is_missing(finished):
    (finished / "run.zarr/scores/ncc/c/0/0/0").unlink()
    lines = command("status", finished).stdout.splitlines()
    assert lines[1].split()[:2] == ["candidates", "done"]
    assert lines[2].split(maxsplit=1) == ["score", "damaged: 9 of 10 chunks"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "[b]nowhere", "--out=run"], "[b]nowhere does not exist"),
        (["run", "."], "--out"),
        (["run", ".", "--out=run", "--set=width"], "KEY=VALUE"),
        (["run", ".", "--out=run", "--width=wide"], "width cannot be 'wide'"),
        (["plan", "."], "holds no images"),
        (["status", "."], "holds no distfrag run"),
    ],
)
def test_a_mistake_exits_with_status_2_and_no_traceback(tmp_path, arguments, message):
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    program = "import sys, distfrag.cli; print(*{'numpy', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
