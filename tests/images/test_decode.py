import numpy as np
import pytest
from PIL import Image, ImageOps

from distfrag.images.decode import decode, header
from distfrag.images.files import BadImageError
from tests.sample import save, texture

PIXELS = texture(np.random.default_rng(0), (40, 30)).clip(0, 255).astype(np.uint8)


def grey(file, box=()):
    return np.asarray(decode(file, box, 60)[0].convert("L"))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.pgm", PIXELS),
        ("a.gif", PIXELS),
        ("a.bmp", np.dstack([PIXELS] * 3)),
        ("a.png", PIXELS.astype(np.uint16) * 257),
        ("a.pgm", PIXELS.astype(np.uint16) * 257),
        ("a.tif", np.rint(PIXELS * (4095 / 255)).astype(np.uint16)),
        ("a.tif", PIXELS.astype(np.float32) / 255),
        ("a.png", np.dstack([0 * PIXELS, 255 - PIXELS])),  # black ink, drawn in alpha alone
        ("a.png", np.dstack([0 * PIXELS + 255, PIXELS])),  # white ink
    ],
)
def test_any_depth_or_mode_gives_the_same_grey(tmp_path, name, stored):
    np.testing.assert_array_equal(grey(save(tmp_path / name, stored)), PIXELS)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_is_cut_from_the_upright_image(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    file = save(
        tmp_path / f"a.{suffix}", PIXELS, exif=exif, **({} if suffix == "tif" else {"quality": 100})
    )
    viewer = Image.fromarray(PIXELS)
    viewer.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(viewer), int)
    assert header(file, ())[0] == (0, 0, *upright.shape[::-1])
    assert np.abs(grey(file, (2, 5, 22, 28)) - upright[5:28, 2:22]).max() <= 4


def test_broken_exif_is_ignored(tmp_path):
    assert grey(save(tmp_path / "a.jpg", PIXELS, exif=b"Exif\0\0garbage")).shape == PIXELS.shape


def test_a_large_jpeg_is_decoded_smaller_with_its_box_in_place(tmp_path):
    large = np.asarray(Image.fromarray(PIXELS).resize((3001, 4003), Image.Resampling.BICUBIC))
    small, _ = decode(save(tmp_path / "a.jpg", large, quality=95), (800, 1600, 2400, 3600), 60)
    assert small.size == (400, 500)
    assert np.abs(np.asarray(small, int) - large[1602:3600:4, 802:2400:4]).mean() < 1


def test_a_truncated_jpeg_is_damaged(tmp_path):
    file = save(tmp_path / "a.jpg", PIXELS, quality=100)
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(BadImageError, match="damaged"):
        grey(file)


def test_public_samples_agree_however_they_are_stored(data):
    for file in (data / "formats/pngsuite").glob("basi*.png"):
        pixels = grey(file)
        np.testing.assert_array_equal(
            pixels, grey(file.with_name(file.name.replace("basi", "basn")))
        )
        assert np.ptp(pixels) > 100
    upright, *turned = (
        grey(file).astype(int) for file in sorted((data / "formats/exif-orientation").glob("*.jpg"))
    )
    assert [np.median(np.abs(photo - upright)) < 3 for photo in turned] == [True] * 3
