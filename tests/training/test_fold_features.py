"""Features that folds share are those that each would compute alone."""

import numpy as np
import pytest

import distfrag
from distfrag.training import features, fold_features, folds
from tests.sample import CROP, QUICK, QUICK_DEFAULT


@pytest.mark.slow
@pytest.mark.parametrize("options", [QUICK, QUICK_DEFAULT | {"crop": CROP}])
def test_sharing_changes_no_result(manifest, tmp_path, options, monkeypatch):
    monkeypatch.setattr(features, "TILE_FRAGMENTS", 37)
    monkeypatch.setattr(features, "TILE_IMAGES", 17)

    monkeypatch.setattr(folds, "FEWEST_CLASSES", 2)  # for folds of several sizes

    def validated(share):
        monkeypatch.setattr(fold_features, "_MOST_SHARE", share)
        titles, out = set(), tmp_path / str(share)
        how = {"until": "validate", "progress": lambda title, *_: titles.add(title)}
        distfrag.run(manifest, out, **options, **how)
        assert ("share features" in titles) == bool(share)
        return distfrag.open_run(out)["validation"]

    shared, separate = validated(10), validated(0)
    for name in ("score", "impostor_score"):
        np.testing.assert_array_equal(shared[name], separate[name])
