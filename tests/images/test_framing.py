import numpy as np
import pytest
from PIL import Image

from distfrag.images import channels
from distfrag.images.backdrop import find_object
from distfrag.images.files.depth import to_uint8
from distfrag.images.views import mirrored
from tests import naive
from tests.sample import texture

COLOURED = (
    np.dstack([texture(np.random.default_rng(seed), (40, 32)) for seed in range(3)])
    .clip(0, 255)
    .astype(np.uint8)
)


def planes(pixels):
    return channels.channels(
        [channels.shrink(Image.fromarray(pixels), channels.CHANNELS, 40, 32)], channels.CHANNELS
    )[0]


def test_mirroring_the_channels_equals_the_channels_of_the_mirror_image():
    difference = mirrored(planes(COLOURED), channels.CHANNELS).astype(int) - planes(
        COLOURED[:, ::-1]
    )
    assert np.abs(difference).max() <= 1


def test_all_but_grey_ignore_a_shadow():
    shaded = (COLOURED * np.linspace(0.3, 1, 32)[:, np.newaxis]).round().astype(np.uint8)
    grey, *others = map(
        naive.ncc, planes(COLOURED).astype(float), planes(shaded).astype(float), strict=True
    )
    assert grey < 0.8
    assert min(others) > 0.9


def test_a_faint_tint_is_colour_and_grey_is_not():
    grey, tinted = (
        planes(np.full((40, 32, 3), colour, np.uint8))[-1] for colour in (148, (155, 148, 148))
    )
    assert (channels.has_colour(grey), channels.has_colour(tinted)) == (False, True)


@pytest.mark.parametrize("left", [0, 130])
def test_an_object_is_found_under_uneven_light_despite_dust(left):
    pixels = np.random.default_rng(0).normal(np.linspace(120, 200, 240), 3, (180, 240))
    pixels[40:90, left : left + 100], pixels[160:163, 20:23] = 40, 0
    square, box = find_object(Image.fromarray(pixels.astype(np.uint8)), "extent")
    np.testing.assert_allclose(box, (left - 9, 6, left + 109, 124), atol=2)
    around = find_object(Image.fromarray(pixels.astype(np.uint8)))[1]
    np.testing.assert_allclose(around, (left - 20, -5, left + 120, 135), atol=2)
    assert square.size == (box[2] - box[0],) * 2


def test_a_blank_picture_is_its_own_object():
    assert find_object(Image.new("RGB", (100, 50), "red"))[1] == (-8, -33, 108, 83)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([0, 0.4, 1.02], [0, 102, 255]),
        ([-1e-4, 0.2, 0.4], [0, 51, 102]),
        ([-3, 100, 260], [0, 100, 255]),
        ([0, 0.8, 2], [0, 102, 255]),
        ([-2, -0.4, 2], [0, 102, 255]),
    ],
)
def test_floats_are_clipped_to_a_usual_range_or_else_stretched(values, levels):
    assert to_uint8(np.array(values, float), "depth").tolist() == levels
