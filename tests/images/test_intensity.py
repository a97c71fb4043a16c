"""Images of more than 8 bits, or of several channels."""

import io
import subprocess
import sys
from dataclasses import asdict

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import distfrag
from distfrag import InputError
from distfrag.images.files.decode import common_range, decode, from_memory, header
from distfrag.images.working import Framing
from tests import naive
from tests.sample import QUICK, load_images, pictures, save, texture

PIXELS, OTHER, THIRD = (
    texture(np.random.default_rng(seed), (40, 30)).clip(0, 255).astype(np.uint8)
    for seed in range(3)
)
COLOURS = np.dstack([PIXELS, OTHER, THIRD])


def thermal(pixels):
    return np.rint(30000 + pixels / 255 * 500).astype(np.uint16)


def read(file, **options):
    return np.asarray(decode(file, (), None, **options)[0])


def assert_shows(levels, pixels):
    assert naive.ncc(levels.astype(float), pixels.astype(float)) > 0.999
    assert np.ptp(levels) > 100


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (thermal(PIXELS), {}),
        (300 + PIXELS.astype(np.float32) / 51, {}),
        (PIXELS / 255, {}),
        (PIXELS * 1e-9, {}),
        ((PIXELS / 255).astype(np.float16), {}),
        (PIXELS.astype(np.uint32) << 24, {}),
        (PIXELS.astype(np.uint32) + 4_000_000_000, {}),
        ((PIXELS.astype(int) - 128).astype(np.int8), {}),
        (PIXELS.astype(np.int16) * 8 - 1024, {"bigtiff": True, "tile": (16, 16)}),
        (PIXELS.astype(np.float32), {"byteorder": ">", "compression": "lzw"}),
        (PIXELS.astype(np.float32), {"byteorder": ">", "compression": "zlib", "predictor": True}),
    ],
)
def test_values_of_any_type_and_range_keep_their_detail(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    assert_shows(read(tmp_path / "a.tif"), PIXELS)
    np.testing.assert_array_equal(from_memory(values, ())[0], read(tmp_path / "a.tif"))


@pytest.mark.parametrize(
    ("where", "value", "declared"),
    [
        (np.s_[0, 0], 65535, False),
        (np.s_[0, :3], (50000, 0, 65535), False),
        (np.s_[:10], 0, False),
        (np.s_[:10], 29000, True),
        (np.s_[:10], -3.4e38, True),
        (np.s_[:10], np.nan, False),
    ],
)
def test_hot_pixels_and_missing_values_do_not_set_the_range(tmp_path, where, value, declared):
    values = thermal(PIXELS).astype(np.float32)
    values[where] = value
    tags = [(42113, "s", 0, str(value))] * declared
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=tags)
    low, high = common_range([tmp_path / "a.tif"])
    assert 29950 < low < high < 30550
    assert_shows(read(tmp_path / "a.tif")[10:], PIXELS[10:])


@pytest.mark.parametrize(("rows", "spread"), [(1, 200), (3, 200), (3, 20000), (15, 200)])
def test_a_hot_patch_does_not_set_the_range(rows, spread):
    values = thermal(PIXELS)
    values[:rows] = np.random.default_rng(0).integers(60000 - spread, 60000, (rows, 30))
    levels = np.asarray(from_memory(values, (), intensity_range=common_range([values]))[0])
    assert_shows(levels[rows:], PIXELS[rows:])
    assert (levels[:rows] == 255).all()


@pytest.mark.parametrize(("usual", "odd"), [(2, 1), (14, 1), (28, 2), (9, 3)])
def test_full_range_frames_do_not_set_the_range_of_narrow_ones(usual, odd):
    narrow, full = thermal(PIXELS), OTHER * np.uint16(257)
    both = common_range([narrow] * usual + [full] * odd)
    assert both == common_range([narrow])
    assert_shows(np.asarray(from_memory(full, (), intensity_range=both)[0]), OTHER)


def test_no_range_leaves_an_image_a_few_levels_or_changes_its_brightness():
    levels = np.asarray(from_memory(thermal(PIXELS), (), intensity_range=(0, 65535))[0])
    assert len(np.unique(levels)) >= 25
    assert levels.mean() == pytest.approx(30250 / 257, abs=3)


def test_a_small_bright_spot_still_shows_on_a_plain_background():
    plain = np.full((40, 30), 30000)
    spotted = plain.copy()
    spotted[5, 5] += 3
    both = common_range([plain, spotted])
    a, b = (np.asarray(from_memory(x, (), intensity_range=both)[0], int) for x in (plain, spotted))
    assert np.argwhere(b - a).tolist() == [[5, 5]]
    assert (b - a).max() > 200


def test_a_run_has_one_range_which_only_its_training_images_set(tmp_path):
    def loaded(test_offset):
        for label, index, pixels in pictures(classes=2, each=3):
            side, offset = ("train", 300 * int(label[-1])) if index else ("test", test_offset)
            save(tmp_path / side / label / f"{index}.png", thermal(pixels) + offset)
        return load_images(tmp_path)

    images, hotter = loaded(0), loaded(9000)
    assert images.framing == hotter.framing
    low, high = images.framing.intensity_range
    cool, warm = (
        images.pixels[(images.label == label) & (images.split == "train")].mean()
        for label in ("class0", "class1")
    )
    assert warm - cool == pytest.approx(300 * 255 / (high - low), abs=5)
    assert min(map(np.ptp, hotter.pixels)) > 100


def test_a_model_keeps_its_range_for_files_and_arrays(tmp_path):
    for label, index, pixels in pictures():
        file = save(tmp_path / "in" / label / f"{index}.png", thermal(pixels))
    assert distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK)["accuracy"] > 0.9
    framing = distfrag.load_model(tmp_path / "run").framing
    low, high = framing.intensity_range
    expected = np.rint((thermal(pixels) - low) * (255 / (high - low))).clip(0, 255)
    with Image.open(file) as opened:
        for image in (file, opened, thermal(pixels), thermal(pixels).astype(float)):
            np.testing.assert_array_equal(framing.cut(image).picture, expected)


@pytest.mark.parametrize("trained", [PIXELS / 255, PIXELS * 1.0, PIXELS * np.uint16(257), PIXELS])
@pytest.mark.parametrize("given", [PIXELS / 255, PIXELS * 1.0, PIXELS * np.uint16(257), PIXELS])
def test_the_usual_units_can_be_mixed(trained, given):
    picture, _ = from_memory(given, (), intensity_range=common_range([trained]))
    np.testing.assert_array_equal(picture, PIXELS)


def test_a_framing_that_was_saved_without_a_range_scales_by_depth_and_takes_the_first_page(
    tmp_path,
):
    framing = Framing.from_json({"crop": [], "height": 40, "width": 30, "channels": ["grey"]})
    tifffile.imwrite(tmp_path / "a.tif", thermal(np.stack([PIXELS, OTHER])))
    picture = framing.cut(tmp_path / "a.tif").picture
    np.testing.assert_array_equal(picture, np.rint(thermal(PIXELS) / 257))
    assert Framing.from_json(asdict(framing)) == framing


STACK = np.stack([PIXELS, OTHER, THIRD, PIXELS, PIXELS])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (STACK, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (STACK * np.uint16(257), {"ome": True, "metadata": {"axes": "CYX"}}),
        (STACK, {"metadata": None, "photometric": "minisblack"}),
        (STACK, {"photometric": "minisblack", "planarconfig": "separate"}),
        (np.dstack(STACK) / 255, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_channels_must_be_chosen(tmp_path, values, options):
    tifffile.imwrite(file := tmp_path / "a.tif", values, **options)
    with pytest.raises(InputError, match=r"5 channels or pages\. Choose one with --channel"):
        header(file)
    with pytest.raises(InputError, match="cannot be 6"):
        read(file, channel=(6,))
    np.testing.assert_array_equal(read(file, channel=(2,)), OTHER)
    np.testing.assert_array_equal(read(file, channel=(3, 2, 1)), COLOURS[..., ::-1])
    np.testing.assert_array_equal(from_memory(np.dstack(STACK), (), channel=(2,))[0], OTHER)


def test_a_model_keeps_its_channel(tmp_path, manifest):
    for label, index, pixels in pictures():
        (tmp_path / "in" / label).mkdir(parents=True, exist_ok=True)
        stack = np.stack([PIXELS[:36], pixels])
        tifffile.imwrite(file := tmp_path / "in" / label / f"{index}.tif", stack)
    assert distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK, channel="2")["accuracy"] > 0.9
    assert distfrag.load_model(tmp_path / "run").predict([file, pixels]).tolist() == [label] * 2
    with pytest.raises(InputError, match="there are none"):
        load_images(manifest, channel=2)


def test_a_thumbnail_is_no_page_and_pages_of_any_colour_model_can_be_chosen(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(PIXELS)
        file.write(PIXELS[::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), PIXELS)
    for mode in ("1", "P", "CMYK", "RGB"):
        first, second = (Image.fromarray(x).convert(mode) for x in (PIXELS, COLOURS))
        first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
        np.testing.assert_array_equal(read(tmp_path / "a.tif", channel=(2,)), second.convert("RGB"))


def test_lab_is_colour(tmp_path):
    Image.fromarray(COLOURS).convert("LAB").save(tmp_path / "a.tif")
    assert header(tmp_path / "a.tif").coloured
    assert np.abs(read(tmp_path / "a.tif") - COLOURS.astype(int)).mean() < 2


@pytest.mark.parametrize("opaque", [4095, 65535])
@pytest.mark.parametrize("pixels", [PIXELS, COLOURS])
def test_twelve_bits_with_alpha_keep_their_levels(tmp_path, pixels, opaque):
    alpha = np.full(PIXELS.shape, opaque)
    alpha[0] = 0
    values = np.dstack([np.rint(pixels * (4095 / 255)), alpha]).astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    expected = np.array(Image.fromarray(pixels).convert("RGB"))
    expected[0] = 255
    np.testing.assert_array_equal(read(tmp_path / "a.png"), expected)


def test_a_heif_is_read_rather_than_its_thumbnail(tmp_path):
    large = pillow_heif.from_pillow(Image.fromarray(PIXELS).resize((700, 700)))
    large.info["thumbnails"] = [352]
    large.save(content := io.BytesIO(), quality=30)
    (tmp_path / "a.heic").write_bytes(content.getvalue())
    np.testing.assert_array_equal(decode(tmp_path / "a.heic", (), 60)[0], read(tmp_path / "a.heic"))


def test_pillows_settings_are_left_as_the_host_program_has_them(tmp_path):
    for name in ("a.jpg", "a.png", "a.tif", "a.webp", "a.avif", "a.gif"):
        Image.linear_gradient("L").resize((1100, 1000)).convert("P").convert("RGB").save(
            tmp_path / name, speed=10
        )
    script = """
import pathlib, sys
from PIL import Image
Image.init()
def state():
    return Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), sorted(Image.OPEN)
Image.MAX_IMAGE_PIXELS = 1000
before = state()
from distfrag.images.files.decode import decode
for file in pathlib.Path(sys.argv[1]).iterdir():
    assert decode(file, (), None)[0].size == (1100, 1000)
    assert state() == before
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script, tmp_path], check=True)
