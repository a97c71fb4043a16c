import re

import pytest

import distfrag
from distfrag.images.survey import survey
from distfrag.job import resolve
from distfrag.pipeline import limits, plan
from tests.sample import files


def planned(source, **options):
    job = resolve(source, {"preset": "paper"} | options)
    return plan.plan_for(survey(job.source, job.settings), job)


@pytest.mark.parametrize(
    "options",
    [
        {"candidates": "all"},
        {"candidates": 30_000, "width": 41, "train_per_class": 1},
        {"preset": "default"},
    ],
)
def test_the_plan_foretells_cells_and_disk(manifest, tmp_path, options):
    expected = planned(manifest, **options)
    assert (
        distfrag.run(manifest, tmp_path, **{"preset": "paper"} | options)["cells"]
        == expected.shape.cells
    )
    assert sum(map(len, files(tmp_path).values())) == pytest.approx(expected.disk, rel=0.1)


def test_a_job_too_large_for_the_disk_is_refused_with_the_most_candidates_that_fit(
    manifest, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "room_for", lambda out: 2_000_000)
    with pytest.raises(distfrag.InputError, match="of disk") as refusal:
        distfrag.run(manifest, tmp_path / "run", preset="paper")
    assert not (tmp_path / "run").exists()
    count = int(re.search(r"--candidates (\d+)", str(refusal.value))[1])
    distfrag.run(manifest, tmp_path / "run", preset="paper", candidates=count)
    assert 1_700_000 < sum(map(len, files(tmp_path / "run").values())) <= 2_000_000


def test_a_job_too_large_for_memory_is_refused_with_fewer_workers(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(
        plan.machine, "memory", lambda: planned(manifest, scheduler="processes", workers=3).memory
    )
    with pytest.raises(distfrag.InputError, match=r"of memory.*--workers 3"):
        distfrag.run(manifest, tmp_path, preset="paper", scheduler="processes", workers=64)
