import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag.store.folder import existing
from distfrag.store.pictures import read_pictures
from tests.sample import pictures, save


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_pictures_keep_their_colour_whether_or_not_the_model_uses_it(tmp_path, preset):
    for label, index, grey in pictures(classes=2, each=3, shape=(72, 64)):
        tint = np.linspace((1, 0.6, 0.3), (0.3, 0.6, 1), 64)
        pixels = (grey[..., np.newaxis] * tint).astype(np.uint8) if index else grey
        save(tmp_path / f"in/{label}/{index}.png", pixels)
    distfrag.run(tmp_path / "in", tmp_path / "run", preset=preset, until="ingest")
    store, _ = existing(tmp_path / "run")
    paths = store.read("images/path")
    for path, picture in zip(paths, read_pictures(store, np.arange(len(paths))), strict=True):
        with Image.open(tmp_path / "in" / path) as original:
            assert picture.mode == original.mode
            assert np.abs(np.asarray(picture, int) - original.resize(picture.size)).mean() < 3
