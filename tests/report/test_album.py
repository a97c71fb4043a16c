import numpy as np
from PIL import Image

from distfrag.report import album
from distfrag.report.pictures import data_urls
from tests.report.sample import serially


def test_pictures_shrink_to_their_budget():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (150, 150), np.uint8))
    assert 0.6e6 < sum(map(len, data_urls(list, [noise] * 300, 1e6, serially))) <= 1e6


def test_too_many_images_are_thinned_evenly_but_those_referred_to_stay(monkeypatch):
    monkeypatch.setattr(album, "MOST_PICTURES", 13)
    monkeypatch.setattr(
        album, "read_pictures", lambda _, rows: [Image.new("L", (4, 4))] * len(rows)
    )
    labels, split = np.tile(np.arange(3).repeat(10), 2), np.repeat(["train", "test"], 30)
    images = album.Album(
        None,
        labels,
        np.arange(60).astype(str),
        split,
        np.ones(60, bool),
    )
    shown = images.describe({"mistakes": [{"match": {"image": 59}}]}, 1e6, serially)
    assert sorted(shown) == [0, 1, 10, 11, 20, 21, 30, 31, 40, 41, 50, 51, 59]
