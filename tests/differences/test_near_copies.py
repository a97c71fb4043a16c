"""When two images are the same, and where they differ if they nearly are."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_image

from distfrag import find_differences
from distfrag.commands.diff import write_differences

FEW = {"patches": 64, "top": 4}
PHOTO = Image.fromarray(load_sample_image("china.jpg"))
WORDS = "The quick brown fox jumps over the lazy dog. "


def page(words=WORDS, ink="black"):
    picture = Image.new("RGB", (480, 320), "white")
    for line, y in enumerate(range(10, 300, 22)):
        text = (words * 4)[line * 7 % len(words) :]
        ImageDraw.Draw(picture).text((10, y), text, ink, ImageFont.load_default(14))
    return picture


def disc():
    picture = Image.new("RGB", (480, 320))
    ImageDraw.Draw(picture).ellipse((160, 80, 320, 240), "white")
    return picture


def changed(picture, change):
    levels = change(np.asarray(picture, np.float32))
    return Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))


def jpeg(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def shifted(picture, down, across):
    return changed(picture, lambda a: ndimage.shift(a, (down, across, 0), order=1, mode="nearest"))


def noisy(picture, deviation, seed=0):
    return changed(picture, lambda levels: np.random.default_rng(seed).normal(levels, deviation))


def resized(picture, factor):
    return picture.resize((round(picture.width * factor), round(picture.height * factor)))


def marked(picture, x, y, side, colour="black"):
    copy = picture.copy()
    copy.paste(colour, (x, y, x + side, y + side))
    return copy


def on_square(point, x, y, side):
    return x <= point[0] < x + side and y <= point[1] < y + side


def brightest(difference_map):
    return np.unravel_index(np.argmax(difference_map), np.shape(difference_map))[::-1]


COPIES = {
    "JPEG 90": lambda picture: jpeg(picture, 90),
    "JPEG 75": lambda picture: jpeg(picture, 75),
    "noisy": lambda picture: noisy(picture, 6),
    "shifted": lambda picture: shifted(picture, 19, -13),
    "shifted by fractions": lambda picture: shifted(picture, 1.5, 2.3),
    "darker": lambda picture: changed(picture, lambda levels: 0.6 * levels),
    "overexposed": lambda picture: changed(picture, lambda levels: 1.2 * levels + 10),
    "smaller": lambda picture: resized(picture, 0.6),
    "larger": lambda picture: resized(picture, 1.5),
    "all of those": lambda picture: jpeg(
        resized(noisy(shifted(changed(picture, lambda a: 0.85 * a + 10), 2.4, -1.7), 3), 0.8), 90
    ),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("picture", [PHOTO, page(), page(ink="red")], ids=["photo", "text", "red"])
def test_a_copy_is_no_difference(picture, copy):
    assert not find_differences(picture, COPIES[copy](picture), **FEW).different


@pytest.mark.slow
@pytest.mark.parametrize("copy", COPIES)
def test_a_speck_is_found_against_any_copy(copy):
    found = find_differences(marked(PHOTO, 500, 60, 3), COPIES[copy](PHOTO), **FEW)
    assert on_square(found.images[0].peak, 500, 60, 3)


def test_a_speck_of_colour_on_a_large_grey_picture_is_found():
    grey = Image.new("L", (1500, 1000), 128)
    tinted = marked(grey.convert("RGB"), 900, 300, 2, (170, 107, 128))  # of the same brightness
    assert on_square(find_differences(tinted, grey, **FEW).images[0].peak, 900, 300, 2)
    assert not find_differences(tinted, grey, colour=False).different


OTHERS = {
    "a disc": disc(),
    "its negative": ImageOps.invert(page()),
    "white": Image.new("RGB", page().size, "white"),
    "black": Image.new("RGB", page().size),
    "another letter": page(WORDS.replace("over", "ovor")),
}


@pytest.mark.parametrize("other", OTHERS)
def test_a_page_differs_from(other):
    for pair in (page(), OTHERS[other]), (OTHERS[other], page()):
        found = find_differences(*pair, **FEW)
        assert found.different
        assert max(marks.strength for marks in found.images) > 20


def test_a_square_is_no_rectangle_but_a_stretched_or_trimmed_frame_is_the_same():
    square, rectangle = (Image.new("L", (100, 100), 255) for _ in range(2))
    square.paste(0, (25, 25, 75, 75))
    rectangle.paste(0, (20, 30, 80, 70))
    assert find_differences(square, rectangle, **FEW).different
    assert find_differences(rectangle, square, **FEW).different
    for copy in PHOTO.resize((640, 300)), PHOTO.crop((12, 0, 640, 427)):
        assert not find_differences(PHOTO, copy, **FEW).different


def test_a_wide_margin_that_one_image_lacks_is_a_difference_unless_it_is_plain():
    photo, banner = PHOTO.crop((100, 100, 350, 350)), Image.new("RGB", (250, 250), "red")
    banner.paste(photo, (30, 0))
    assert find_differences(photo, banner, **FEW).different
    assert find_differences(banner, photo, **FEW).images[0].peak[0] < 33
    assert not find_differences(disc(), shifted(disc(), 0, 70), **FEW).different


def test_small_digits_differ_even_from_others_of_their_kind():
    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    pairs = [
        *images[:60].reshape(-1, 2, 8, 8),
        *images[digits.target == 1][:60].reshape(-1, 2, 8, 8),
    ]
    assert all(find_differences(*pair, patches=16, top=0).different for pair in pairs)
    assert not any(find_differences(image, image // 2 + 9).different for image in images[:10])


@pytest.mark.parametrize("seed", range(6))
def test_alignment_does_not_push_a_mark_off_a_plain_image(seed):
    plain = Image.new("L", (120, 90), 180)
    pair = noisy(marked(plain, 2, 2, 3), 3, seed), noisy(plain, 3, seed + 9)
    for side, images in enumerate([pair, pair[::-1]]):
        assert on_square(find_differences(*images, **FEW).images[side].peak, 2, 2, 3)


def test_a_speck_that_the_other_side_has_too_is_no_difference():
    old, both = marked(PHOTO, 400, 30, 2), marked(marked(PHOTO, 400, 30, 2), 500, 60, 2, "grey")
    assert not find_differences([PHOTO, old], [old, PHOTO], **FEW).different
    marks = find_differences(both, [PHOTO, old], **FEW).images[0]
    assert on_square(marks.peak, 500, 60, 2)
    assert marks.residual[:50].nnz == 0


@pytest.mark.slow
def test_a_speck_is_found_against_copies_of_several_sizes():
    copies = [PHOTO, resized(PHOTO, 0.7), resized(PHOTO, 1.5)]
    found = find_differences(marked(PHOTO, 500, 60, 4), copies, **FEW)
    assert on_square(found.images[0].peak, 500, 60, 4)
    assert not find_differences(PHOTO, copies).different


@pytest.mark.slow
def test_a_small_square_on_twelve_megapixels_is_found_and_placed(tmp_path):
    large = PHOTO.resize((4000, 3000))
    large.save(tmp_path / "clean.jpg", quality=90)
    assert not find_differences(large, tmp_path / "clean.jpg").different

    square = 2503, 701, 8
    summary = write_differences(marked(large, *square), tmp_path / "clean.jpg", tmp_path / "o", {})
    assert summary["different"]
    for image in json.loads((tmp_path / "o/differences.json").read_text())["images"]:
        assert on_square(image["peak"], *square)
        assert np.hypot(*np.subtract(image["groups"][0]["locations"], square[:2]).T).min() < 100
        with Image.open(tmp_path / "o" / image["map"]) as saved:
            assert on_square(brightest(np.asarray(saved)), *square)
    assert on_square(brightest(find_differences(marked(large, *square), large).maps[0]), *square)
