import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from distfrag.images.files import formats, limits, pillow
from distfrag.images.files.decode import decode, decode_each, header, plain_png_header
from distfrag.images.files.stored import BadImageError
from tests.sample import save, texture

register_heif_opener()  # to write the samples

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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_is_cut_from_the_upright_image(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    options = {"exif": exif} if suffix == "tif" else {"exif": exif.tobytes(), "quality": 100}
    file = save(tmp_path / f"a.{suffix}", PIXELS, **options)
    viewer = Image.fromarray(PIXELS)
    viewer.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(viewer), int)
    assert header(file).size == upright.shape[::-1]
    assert np.abs(grey(file, (2, 5, 22, 28)) - upright[5:28, 2:22]).max() <= 4


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.heic", "RGB"), ("a.avif", "RGB"), ("a.jpg", "CMYK"), ("a.tif", "CMYK"), ("a.png", "P")],
)
def test_any_colour_format_under_any_name_gives_the_same_colours(tmp_path, name, mode):
    colours = np.dstack([PIXELS, PIXELS // 2, 255 - PIXELS])
    stored = Image.fromarray(colours).convert(mode, palette=Image.Palette.ADAPTIVE)
    exact = {"quality": 100, "subsampling": "4:4:4", "chroma": 444} if name != "a.tif" else {}
    stored.save(tmp_path / name, **exact)
    for other in (name.upper(), "a.gif", "a"):
        file = (tmp_path / name).rename(tmp_path / (name := other))
        assert formats.is_image(file)
        assert np.abs(np.asarray(decode(file, (), 60)[0], int) - colours).mean() < 1


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def tiff(values, compression, more=()):
    height, width = values.shape[:2]
    data = values.astype("<u2").tobytes()
    data = zlib.compress(data) if compression == 8 else data
    tags = {
        256: width,
        257: height,
        258: 16,
        259: compression,
        262: 2,
        273: 8,
        277: 3,
        279: len(data),
        284: 1,
    } | dict(more)
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + b"\x09\0" + entries + bytes(4)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["png", "tiff", "deflated tiff", "ppm"])
def test_shallow_data_in_sixteen_bit_colour_keeps_its_levels(tmp_path, kind, bits):
    colours = np.dstack([PIXELS, PIXELS // 2, 255 - PIXELS])
    deep = np.rint(colours * ((2**bits - 1) / 255)).astype(">u2")
    content = {
        "png": png(30, 40, 16, 2, map(np.ndarray.tobytes, deep)),
        "tiff": tiff(deep, 1),
        "deflated tiff": tiff(deep, 8),
        "ppm": b"P6 30 40 65535\n" + deep.tobytes(),
    }
    (tmp_path / "a").write_bytes(content[kind])
    np.testing.assert_array_equal(decode(tmp_path / "a", (), 60)[0], colours)


def test_unusual_deep_tiffs_are_read_rightly(tmp_path):
    deep = PIXELS.astype(np.uint16) * 257
    (tmp_path / "a").write_bytes(tiff(~deep, 1, {262: 0, 277: 1}))  # 0 is white
    np.testing.assert_array_equal(grey(tmp_path / "a"), PIXELS)
    tifffile.imwrite(tmp_path / "a", np.stack([deep] * 3), photometric="rgb", planarconfig=2)
    np.testing.assert_array_equal(grey(tmp_path / "a"), PIXELS)


@pytest.mark.slow
def test_threads_give_back_the_memory_of_photos_that_they_have_decoded(tmp_path):
    Image.linear_gradient("L").resize((6000, 5000)).convert("RGB").save(tmp_path / "a.tif")
    script = """
import pathlib, sys, threading, psutil
from distfrag.images.files.decode import decode
turn, all_done, before = threading.Lock(), threading.Barrier(7), psutil.Process().memory_info().rss
def work():
    with turn:
        decode(pathlib.Path(sys.argv[1]), (), 60)
    all_done.wait()
for _ in range(6):
    threading.Thread(target=work).start()
all_done.wait()
print(psutil.Process().memory_info().rss - before)
"""
    kept = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.tif"]))
    assert kept < 2 * 4 * 6000 * 5000


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGBA", "LA", "I;16", "F", "CMYK"])
def test_a_large_picture_of_any_mode_is_reduced_with_its_box_in_place(tmp_path, mode):
    large = Image.fromarray(PIXELS).resize((2301, 2503), Image.Resampling.BICUBIC).convert(mode)
    large.save(tmp_path / "a.tif")
    small, _ = decode(tmp_path / "a.tif", box := (100, 200, 2200, 2480), 60)
    whole, _ = decode(tmp_path / "a.tif", box, None)
    assert (small.size, whole.size) == ((350, 380), (2100, 2280))
    assert (
        np.abs(np.asarray(small, int) - np.asarray(whole.convert(small.mode).reduce(6))).max() <= 1
    )


def test_a_200_megapixel_photo_is_read_and_one_past_the_limit_is_refused_unread(tmp_path):
    Image.linear_gradient("L").resize((16320, 12240)).save(tmp_path / "phone.jpg")
    assert grey(tmp_path / "phone.jpg")[:, 0] == pytest.approx(np.linspace(0, 255, 1530), abs=2)
    for side in (20_001, 100_000):
        (tmp_path / "vast.png").write_bytes(png(side, side, 8, 0, []))
        with pytest.raises(BadImageError, match="limit of 400 megapixels"):
            header(tmp_path / "vast.png", ())


def test_threads_decode_together_only_as_far_as_memory_allows():
    inside, peaks, pairs = [], [], threading.Barrier(2)

    def decoding(pixels):
        with limits.room_for(pixels):
            inside.append(pixels)
            pairs.wait(10)
            peaks.append(sum(inside))
            pairs.wait(10)
            inside.remove(pixels)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(decoding, [10**8] * 8))
    assert set(peaks) == {2 * 10**8}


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


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_truncated_tiff_is_damaged(tmp_path, compression):
    file = save(tmp_path / "a.tif", PIXELS, compression=compression)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(BadImageError, match=r"damaged \(\w+ \w+"):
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


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "1", "I;16"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_pngs_quick_header_is_the_full_one_or_none(tmp_path, mode, turned):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PIXELS).convert(mode).save(file := tmp_path / "a.png", exif=turned and exif)
    plain = not turned and mode[0] in "LR"
    assert plain_png_header(file.read_bytes()) == (header(file) if plain else None)


@pytest.mark.parametrize(("name", "decodings"), [("a.png", 1), ("a.jpg", 2)])
def test_boxes_that_need_one_scale_share_a_decoding(tmp_path, monkeypatch, name, decodings):
    file = save(tmp_path / name, np.tile(PIXELS, (20, 30)))
    boxes = [(0, 0, 50, 50), (700, -5, 950, 70), (0, 0, 700, 700), ()]
    alone = [decode(file, box, 60) for box in boxes]
    decoded, upright = [], pillow.upright
    monkeypatch.setattr(pillow, "upright", lambda image: decoded.append(1) or upright(image))
    assert list(decode_each(file, boxes, 60)) == alone
    assert len(decoded) == decodings
