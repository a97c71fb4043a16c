"""Runs that reuse another's matrix, or do not keep it."""

import shutil

import pytest

import distfrag
from distfrag.pipeline.status import status
from jobs.outputs import assert_same_result, stamps
from tests.sample import CROP, QUICK, QUICK_DEFAULT, files, pictures, save


def titles(source, out, **options):
    """Do a run, and give what its tasks were for."""
    seen = set()
    distfrag.run(source, out, **options, progress=lambda title, *_: seen.add(title))
    return seen


def test_a_run_without_its_matrix_is_whole_and_resumes_without_it(manifest, reference, tmp_path):
    out = tmp_path / "run"
    metrics = distfrag.run(manifest, out, **QUICK, discard_scores=True)
    assert not (out / "run.zarr/scores").exists()
    assert (metrics["cells"], metrics["seconds"]["score"] > 0) == (30_000, True)
    assert set(distfrag.open_run(reference)) - set(distfrag.open_run(out)) == {"scores"}
    assert [stage.state for stage in status(out)][1:4] == ["done", "not kept", "done"]
    assert_same_result(out, reference, but=["scores"])

    before = stamps(out)
    assert distfrag.run(manifest, out, **QUICK, discard_scores=True) == metrics
    assert stamps(out) == before
    distfrag.run(manifest, out, **QUICK)
    assert before.items() <= stamps(out).items()
    assert_same_result(out, reference)


def test_a_discarded_matrix_is_computed_again_only_if_thresholds_need_it(
    manifest, graded, tmp_path
):
    options = QUICK_DEFAULT | {"crop": CROP, "pairs": 3, "discard_scores": True, "overwrite": True}
    distfrag.run(manifest, tmp_path, **options | {"compact": 5, "tile": (500, 20)})
    assert "score" not in titles(manifest, tmp_path, **options)
    assert_same_result(tmp_path, graded, but=["scores"])
    (tmp_path / "run.zarr/thresholds/margin/c/1/0").unlink()
    assert "score" in titles(manifest, tmp_path, **options)
    assert_same_result(tmp_path, graded, but=["scores"])


@pytest.mark.parametrize("options", [{"until": "score"}, {}, {"discard_scores": True}])
@pytest.mark.slow
def test_a_sweep_reads_another_runs_matrix_and_leaves_it_alone(
    manifest, reference, tmp_path, options
):
    base, out = tmp_path / "base", tmp_path / "run"
    distfrag.run(manifest, base, **QUICK | {"distinctive": 2} | options)
    content = files(base)
    assert not titles(manifest, out, **QUICK, reuse=base) & {"decode", "score"}
    assert files(base) == content
    assert not (out / "run.zarr/scores").exists()
    assert_same_result(out, reference, but=["scores"])
    if "discard_scores" not in options:
        assert distfrag.open_run(out)["scores"].equals(distfrag.open_run(reference)["scores"])

    distfrag.run(manifest, base, **QUICK, seed=1, overwrite=True, until="score")
    assert "scores" not in distfrag.open_run(out)
    shutil.rmtree(base)
    assert "fragments" in distfrag.open_run(out)


def test_a_matrix_is_reused_for_other_test_images_but_not_other_training_images(
    manifest, reference, tmp_path
):
    source = shutil.copytree(manifest.parent, tmp_path / "in") / manifest.name
    save(source.parent / "class0/7.png", next(pictures(seed=7))[2])
    assert "score" not in titles(source, tmp_path / "run", **QUICK, reuse=reference)
    assert files(tmp_path / "run")["model.distfrag"] == files(reference)["model.distfrag"]
    save(source.parent / "class0/0.png", next(pictures(seed=8))[2])
    with pytest.raises(distfrag.InputError, match="other images"):
        distfrag.run(source, tmp_path / "new/run", **QUICK, reuse=reference)
    assert not (tmp_path / "new").exists()


def test_a_matrix_that_does_not_suit_is_refused(manifest, reference, tmp_path):
    distfrag.run(manifest, tmp_path / "early", **QUICK, until="candidates")
    for options, message in [
        ({"reuse": reference, "seed": 3}, r"other settings \(seed was 0, now 3\)"),
        ({"reuse": tmp_path / "early"}, "no matrix yet"),
        ({"reuse": tmp_path / "run"}, "the run itself"),
        ({"reuse": tmp_path / "none"}, "holds no distfrag run"),
    ]:
        with pytest.raises(distfrag.InputError, match=message):
            distfrag.run(manifest, tmp_path / "run", **QUICK, **options)
    assert not (tmp_path / "run").exists()


def test_a_reused_matrix_that_is_replaced_meanwhile_is_not_used(manifest, reference, tmp_path):
    def replace(title, done, total):
        if (title, done) == ("threshold", 0):
            distfrag.run(manifest, tmp_path / "base", **QUICK, seed=1, until="score")

    distfrag.run(manifest, tmp_path / "base", **QUICK, until="score")
    with pytest.raises(distfrag.RunError, match="replaced"):
        distfrag.run(manifest, tmp_path / "run", **QUICK, reuse=tmp_path / "base", progress=replace)
    distfrag.run(manifest, tmp_path / "run", **QUICK)
    assert_same_result(tmp_path / "run", reference)


def test_a_reused_runs_damaged_chunk_is_named_and_not_copied(manifest, finished, tmp_path):
    (finished / "run.zarr/candidates/top/c/0").write_bytes(b"damaged")
    with pytest.raises(distfrag.RunError, match=r"finished/run\.zarr/candidates/top/c/0"):
        distfrag.run(manifest, tmp_path / "run", **QUICK, reuse=finished)


def test_a_run_goes_on_without_a_reused_run_that_it_no_longer_needs(
    manifest, reference, finished, tmp_path
):
    distfrag.run(manifest, tmp_path / "new", **QUICK, reuse=finished, until="select")
    shutil.rmtree(finished)
    distfrag.run(manifest, tmp_path / "new", **QUICK, reuse=finished)
    assert not (tmp_path / "new/run.zarr/scores").exists()
    assert files(tmp_path / "new")["model.distfrag"] == files(reference)["model.distfrag"]


def test_a_reused_run_is_not_written_to_under_any_name(manifest, finished, tmp_path):
    (tmp_path / "link").symlink_to(finished)
    before = files(finished)
    for out, reused in (
        ("finished", "finished/run.zarr"),
        ("link", "finished"),
        ("link/a", "link"),
    ):
        with pytest.raises(distfrag.InputError, match=r"the run itself|inside the run"):
            distfrag.run(manifest, tmp_path / out, **QUICK, reuse=tmp_path / reused)
    assert files(finished) == before
