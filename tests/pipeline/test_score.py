"""Tasks that score several tiles of the matrix at once."""

import numpy as np

import distfrag
from distfrag.stages import score
from tests.sample import QUICK


def test_tasks_of_several_bands_fill_and_repair_the_same_matrix(
    manifest, reference, tmp_path, monkeypatch
):
    def run():
        totals = {}
        options = QUICK | {"tile": (70, 8), "until": "score"}
        distfrag.run(manifest, tmp_path, **options, progress=lambda t, _, n: totals.update({t: n}))
        ours, expected = (distfrag.open_run(each)["scores/ncc"] for each in (tmp_path, reference))
        np.testing.assert_array_equal(ours, expected)
        return totals["score"]

    monkeypatch.setattr(score, "_task_shape", lambda ncc: (4, 2))
    tasks, chunks = run(), tmp_path / "run.zarr/scores/ncc/c"
    assert tasks < len(list(chunks.glob("*/0/*"))) / 4
    for tile in ("4/0/1", "6/0/0", "7/0/1"):
        (chunks / tile).unlink()
    assert run() == 1
