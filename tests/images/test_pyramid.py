import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import center_of_mass

from distfrag.images.boxes import centres, overlap, sides
from distfrag.images.pyramid import Photo, Pyramid, levels


def spot(x, y, size=(301, 200)):
    ys, xs = np.mgrid[: size[1], : size[0]] + 0.5
    return np.uint8(250 * np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / 200))


@pytest.mark.parametrize("turns", [1, 20])
@pytest.mark.parametrize("part", [None, (60, 30, 280, 170)])
def test_every_level_leads_back_to_the_same_point_of_the_photo(turns, part):
    photo = Photo.read(spot(190, 85), 10_000)
    photo = photo.part(np.array(part)) if part else photo
    found = [*levels(photo, (20, 20), (0.3, 0.45), turns)]
    assert len(found) >= 3 * turns
    assert {level.turn for level in found} == set(range(turns))
    for level in found:
        y, x = np.add(center_of_mass(level.pixels[0]), 0.5)
        np.testing.assert_allclose((level.origin @ (x, y, 1))[:2], (190, 85), atol=0.8)
        angle = np.degrees(np.arctan2(level.origin[1, 0], level.origin[0, 0]))
        assert abs((angle - 360 * level.turn / turns + 180) % 360 - 180) < 1


def test_a_windows_box_surrounds_what_it_shows():
    pyramid = Pyramid([*levels(Photo.read(spot(190, 85), 10**5), (12, 20), (0.2, 0.4))], (12, 20))
    rows = np.arange(len(pyramid))
    boxes, windows = pyramid.boxes(rows, np.array([[20, 12]])), pyramid.cut(rows)
    np.testing.assert_allclose(np.divide(*sides(boxes).T), 20 / 12)
    centred = windows[:, 0, 5:7, 9:11].min(axis=(1, 2)) > 200
    assert centred.sum() >= 4
    assert np.abs(centres(boxes[centred]) - (190, 85)).max() < 5


def test_one_window_of_a_crop_is_all_of_it():
    photo = Photo.read(Image.new("L", (100, 40)), 10**5)
    pyramid = Pyramid([*levels(photo, (24, 60), (0, 1))], (24, 60))
    boxes = pyramid.boxes(np.arange(len(pyramid)), np.array([[60, 24]]))
    assert overlap(photo.box, boxes).max() == pytest.approx(1)
