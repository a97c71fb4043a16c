import json
import re

import pytest

import distfrag
from distfrag.images.sources.survey import survey
from distfrag.job import resolve
from distfrag.pipeline import limits, plan
from tests.sample import command, files


def planned(source, **options):
    job = resolve(source, {"preset": "paper"} | options)
    return plan.plan_for(survey(job.source, job.settings), job)


def size(folder):
    return sum(map(len, files(folder).values()))


def run_for_peak(source, out, **options):
    """Do a run, and also give the most that its folder held whenever all tasks had ended."""
    sizes = []

    def measure(title, done, total):
        sizes.extend([size(out)] if done == total else [])

    return distfrag.run(source, out, **options, progress=measure), max(*sizes, size(out))


@pytest.mark.parametrize(
    "options",
    [
        {"candidates": "all"},
        {"candidates": 30_000, "width": 41, "train_per_class": 1},
        {"preset": "default"},
    ],
)
@pytest.mark.slow
def test_the_plan_foretells_cells_and_disk(manifest, tmp_path, options):
    expected = planned(manifest, **options)
    metrics, peak = run_for_peak(manifest, tmp_path, **{"preset": "paper"} | options)
    assert metrics["cells"] == expected.shape.cells
    assert size(tmp_path) == pytest.approx(expected.disk_kept, rel=0.1)
    assert peak == pytest.approx(expected.disk, rel=0.1)


def test_a_job_too_large_for_the_disk_is_refused_with_the_most_candidates_that_fit(
    manifest, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "room_for", lambda out: 2_000_000)
    with pytest.raises(distfrag.InputError, match="of disk") as refusal:
        distfrag.run(manifest, tmp_path / "run", preset="paper")
    assert not (tmp_path / "run").exists()
    count = int(re.search(r"--candidates (\d+)", str(refusal.value))[1])
    _, peak = run_for_peak(manifest, tmp_path / "run", preset="paper", candidates=count)
    assert 1_700_000 < peak <= 2_000_000


def test_a_quota_is_kept(manifest, tmp_path):
    with pytest.raises(distfrag.InputError, match=r"--max-disk allows 3\.0 MB") as refusal:
        distfrag.run(manifest, tmp_path, preset="paper", max_disk="3 MB")
    count = int(re.search(r"--candidates (\d+)", str(refusal.value))[1])
    _, peak = run_for_peak(manifest, tmp_path, preset="paper", max_disk="3 MB", candidates=count)
    assert 2_500_000 < peak <= 3_000_000


@pytest.mark.slow
def test_the_plan_as_json_tells_the_peak_from_what_is_kept(manifest, tmp_path):
    options = [manifest, "--preset=paper", "--discard-scores", "--out", tmp_path]
    figures = json.loads(command("plan", *options, "--json").stdout)
    assert command("run", *options).returncode == 0
    with_matrix = planned(manifest)
    assert figures["disk_bytes"] == with_matrix.disk
    assert with_matrix.disk_kept - figures["disk_kept_bytes"] == pytest.approx(
        6 * figures["cells"], rel=0.01
    )
    kept = sum(map(len, files(tmp_path).values()))
    assert figures["disk_kept_bytes"] == pytest.approx(kept, rel=0.1)


def test_by_default_there_are_as_many_workers_as_memory_allows(manifest, monkeypatch):
    monkeypatch.setattr(plan.machine, "cores", lambda: 64)
    three = planned(manifest, scheduler="processes", workers=3).memory
    monkeypatch.setattr(plan.machine, "memory", lambda: three)
    assert planned(manifest, scheduler="processes", out="run").workers == 3


def test_a_job_too_large_for_memory_is_refused_with_fewer_workers(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(
        plan.machine, "memory", lambda: planned(manifest, scheduler="processes", workers=3).memory
    )
    with pytest.raises(distfrag.InputError, match=r"of memory.*--workers 3"):
        distfrag.run(manifest, tmp_path, preset="paper", scheduler="processes", workers=64)
