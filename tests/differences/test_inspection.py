"""Inspection, through `load_reference`, on drawn boards, photographs and textures."""

from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.datasets import load_sample_image

from distfrag import find_differences
from distfrag.commands.inspect import load_reference
from distfrag.differences.poses import ANY, find_pose
from distfrag.differences.variation import threshold_for
from tests.sample import texture

PHOTO = Image.fromarray(load_sample_image("china.jpg")).crop((60, 30, 300, 230))
MIDDLE_LEG = (90, 120, 112, 165)
BODY = (60, 50, 140, 165)


def board(bend=0, turn=0, shift=0, *, part=True):
    """A three-legged component on a board with a grid of holes."""
    picture, component = Image.new("RGB", (400, 400), (150, 90, 50)), Image.new("RGBA", (400, 400))
    for y, x in np.ndindex(10, 10):
        ImageDraw.Draw(picture).circle((40 * x + 20, 40 * y + 20), 7, (30, 20, 20))
    pen = ImageDraw.Draw(component)
    for x, lean in ((160, 0), (200, bend), (240, 0)):
        pen.line([(x, 200), (x, 250), (x + 2 * lean, 320)], (210, 210, 200), 8)
    pen.rectangle((140, 110, 260, 220), (35, 35, 40))
    pen.text((165, 150), "BC547", "grey", font_size=24)
    component = component.rotate(turn, translate=(2 * shift, 0))
    picture.paste(component, mask=component if part else component.point(lambda _: 0))
    return picture.reduce(2)


def photographed(picture, seed, turn=0, zoom=1, shift=2):
    """Move the camera a little, or as much as is asked, and change the exposure and the noise."""
    random, levels = np.random.default_rng(seed), np.atleast_3d(picture).astype(np.float32)
    angle, centre = np.radians(turn + random.uniform(-1, 1)), np.array(levels.shape[:2]) / 2 - 0.5
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / zoom
    offset = centre - matrix @ centre + random.uniform(-shift, shift, 2)
    moved = [
        ndimage.affine_transform(plane, matrix, offset, order=1, mode="nearest")
        for plane in levels.transpose(2, 0, 1)
    ]
    exposed = np.dstack(moved).squeeze() * random.uniform(0.9, 1.1)
    return random.normal(exposed, 2).clip(0, 255).astype(np.uint8)


def centres_in(boxes, box):
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres >= box[:2]) & (centres <= box[2:])).all(axis=1).tolist()


@cache
def good_boards():
    return [photographed(board(), seed) for seed in range(8)]


@cache
def boards():
    return load_reference(good_boards(), workers=1)


@cache
def one_photo():
    return load_reference(photographed(PHOTO, 0), workers=1)


def test_good_boards_pass():
    found = [boards().inspect(photographed(board(), seed)) for seed in range(10, 20)]
    assert sum(one.passed for one in found) >= 9
    assert all(len(one.boxes) == 0 for one in found if one.passed)


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        ({"bend": 5}, MIDDLE_LEG),
        ({"part": False}, BODY),
        ({"turn": 90}, BODY),
        ({"shift": 20}, (60, 50, 160, 165)),
    ],
    ids=["bent leg", "missing", "turned", "moved"],
)
def test_a_faulty_component_fails_and_is_boxed(fault, place):
    found = boards().inspect(photographed(board(**fault), 30))
    assert not found.passed
    assert centres_in(found.boxes, place)[0]


@pytest.mark.parametrize("size", [(140, 140), (500, 500)])
def test_the_map_and_boxes_are_in_the_images_own_pixels(size):
    found = boards().inspect(Image.fromarray(photographed(board(bend=8), 31)).resize(size))
    assert found.map.shape == size
    leg = np.multiply(MIDDLE_LEG, size[0] / 200)
    y, x = np.unravel_index(found.map.argmax(), size)
    assert centres_in(np.array([found.boxes[0], (x, y, x, y)]), leg) == [True, True]


def loose(bend=0):
    """The component alone, on a plain ground."""
    plain = np.full((200, 200, 3), 120, np.uint8)
    return np.where(
        np.any(np.not_equal(board(bend), board(part=False)), 2)[..., None], board(bend), plain
    )


@pytest.mark.slow
def test_a_turn_is_a_defect_only_if_good_parts_never_show_one():
    upright = load_reference([photographed(loose(), seed) for seed in range(6)])
    turned = load_reference([photographed(loose(), n, turn=50 * n, shift=15) for n in range(8)])
    new = [photographed(loose(), 20 + n, turn=73 + 90 * n, shift=15) for n in range(4)]
    assert not any(upright.inspect(image).passed for image in new)
    assert sum(turned.inspect(image).passed for image in new) >= 3
    found = turned.inspect(photographed(loose(bend=6), 30, turn=180))
    assert centres_in(found.boxes, 200 - np.roll(MIDDLE_LEG, 2))[0]


@pytest.mark.parametrize("turn", [0, 37, 90, 180, -115])
@pytest.mark.parametrize("zoom", [0.85, 1.2])
def test_any_turn_and_scale_is_found(turn, zoom):
    fixed = np.asarray(PHOTO.convert("L").reduce(2), np.float32)
    moving = photographed(fixed, 1, turn, zoom, shift=8).astype(np.float32)
    pose, likeness = find_pose(fixed, moving, ANY)
    assert complex(*pose[:2, 0]) == pytest.approx(zoom * np.exp(-1j * np.radians(turn)), abs=0.03)
    assert likeness > 0.7


def test_a_texture_passes_unless_it_is_scratched_or_worn_smooth():
    def cloth(seed):
        return texture(np.random.default_rng(seed), (128, 128), blur=1).clip(0, 255).astype("u1")

    reference = load_reference(map(cloth, range(10)))
    assert sum(reference.inspect(cloth(seed)).passed for seed in range(10, 20)) >= 9
    scratched, worn = cloth(20), cloth(21)
    scratched[40:42, 30:70], worn[40:64, 38:62] = 0, 128
    for faulty in scratched, worn:
        assert centres_in(reference.inspect(faulty).boxes, (30, 34, 70, 64))[:1] == [True]


@pytest.mark.parametrize("how", [{}, {"turn": 140}, {"zoom": 1.15}, {"shift": 20}])
def test_against_one_photo_its_retake_passes(how):
    assert one_photo().inspect(photographed(PHOTO, 1, **how)).passed


def test_against_one_photo_each_defect_gets_one_box():
    marked, squares = PHOTO.copy(), [(30, 30, 36, 36), (190, 40, 194, 44), (110, 130, 126, 146)]
    for square, colour in zip(squares, ("black", "red", "white"), strict=True):
        marked.paste(colour, square)
    boxes = one_photo().inspect(photographed(marked, 1)).boxes
    assert len(boxes) == 3
    assert all(sum(centres_in(boxes, np.add(square, (-4, -4, 4, 4)))) == 1 for square in squares)


def test_against_one_photo_another_picture_fails():
    others = board(), Image.new("RGB", PHOTO.size, "grey"), PHOTO.transpose(0), PHOTO.resize((3, 2))
    assert [one_photo().inspect(other).passed for other in others] == [False] * 4


def test_repeats_of_one_photo_count_once():
    assert load_reference([PHOTO] * 5).threshold == one_photo().threshold


def test_more_photos_than_are_kept_all_set_the_threshold():
    small = board().reduce(3)
    standard = load_reference([photographed(small, seed) for seed in range(21)]).standard
    assert (len(standard.exemplars.pictures), len(standard.scores)) == (16, 21)
    assert standard.threshold(0.05) == standard.scores.max()


@pytest.mark.parametrize("count", [3, 5, 8, 19, 60])
def test_the_threshold_keeps_the_false_alarm_rate(count):
    # A score is the worst of many places, so its logarithm has a long upper tail.
    scores = np.exp(np.random.default_rng(0).gumbel(1, 0.3, (4000, count + 1)))
    rate = np.mean([own[0] > threshold_for(own[1:], 0.05) for own in scores])
    assert 0.02 < rate < 0.06


def test_diff_of_one_against_many_gives_the_same_map_boxes_and_verdict():
    faulty, few = photographed(board(bend=5), 30), {"patches": 16, "top": 0}
    found, expected = find_differences(faulty, good_boards(), **few), boards().inspect(faulty)
    assert found.different
    np.testing.assert_array_equal(found.maps[0], expected.map)
    np.testing.assert_array_equal(found.boxes, expected.boxes)
    assert not find_differences(photographed(board(), 10), good_boards(), **few).different


@pytest.mark.slow
def test_a_scratch_one_pixel_wide_on_twelve_megapixels_is_found():
    large = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000)))
    noise = np.random.default_rng(0).integers(-3, 4, (3100, 4100, 1), np.int16)
    good, clean = (
        (np.roll(large, shift, (0, 1)) + noise[shift:, shift:][:3000, :4000])
        .clip(0, 255)
        .astype("u1")
        for shift in (0, 5)
    )
    reference = load_reference(good)
    assert reference.inspect(clean[5:, 5:]).passed
    clean[np.arange(1900, 2050), np.arange(1200, 1350)] ^= 64
    boxes = reference.inspect(clean[5:, 5:]).boxes
    assert centres_in(boxes, (1200, 1900, 1340, 2040)) == [True]
