import numpy as np
import pytest

import distfrag
from distfrag.training import features, known_scores
from jobs.outputs import assert_same_result
from tests.sample import QUICK_DEFAULT


@pytest.mark.slow
@pytest.mark.parametrize("search", ["near", "anywhere", "turned"])
def test_scores_from_the_matrix_equal_those_computed_anew(manifest, tmp_path, monkeypatch, search):
    options = QUICK_DEFAULT | {"search": search, "candidates": 600, "until": "evaluate", "pairs": 0}
    titles = []
    monkeypatch.setattr(known_scores, "_TILE", (37, 7))
    monkeypatch.setattr(features, "TILE_IMAGES", 9)
    distfrag.run(manifest, tmp_path / "copied", progress=lambda *a: titles.append(a[:2]), **options)
    assert titles.count(("copy scores", 0)) == 2  # for the model, and for its folds
    monkeypatch.setattr(features, "_in_matrix", lambda *_: np.False_)
    distfrag.run(manifest, tmp_path / "computed", **options)
    assert_same_result(tmp_path / "copied", tmp_path / "computed")
