import csv
import io

import numpy as np
import pytest
from PIL import Image

from distfrag import InputError, load_reference
from distfrag.images.files.signed import is_signed
from distfrag.store import reference_file
from tests.sample import command, save, texture

LOOK = texture(np.random.default_rng(0), (64, 80), blur=3).clip(40, 215)


def photo(seed, *spots):
    pixels = np.random.default_rng(seed).normal(LOOK, 2)
    for x, y in spots:
        pixels[y - 2 : y + 2, x - 2 : x + 2] = 0
    return pixels.astype(np.uint8)


@pytest.fixture(scope="module")
def reference():
    return load_reference(map(photo, range(6)), false_alarms=0.01)


@pytest.fixture
def saved(reference, tmp_path):
    reference.save(tmp_path / "new/good.reference")
    return tmp_path / "new/good.reference"


def test_a_saved_reference_judges_alike_and_its_rate_can_change(reference, saved):
    loaded, faulty = load_reference(saved), photo(9, (30, 20))
    np.testing.assert_array_equal(loaded.inspect(faulty).map, reference.inspect(faulty).map)
    assert loaded.threshold == reference.threshold
    assert load_reference(saved, false_alarms=0.3).threshold < reference.threshold
    with np.load(saved, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)
    with pytest.raises(InputError, match="exists"):
        reference.save(saved)


@pytest.mark.parametrize("damage", ["cut", "flipped", "inconsistent"])
def test_a_damaged_reference_is_refused(saved, damage):
    content = bytearray(saved.read_bytes())
    content[len(content) // 2] ^= 1
    with np.load(saved) as arrays:
        np.savez(other := io.BytesIO(), **{**arrays, "usual/1": arrays["usual/0"]})
    versions = {"cut": content[:2000], "flipped": content, "inconsistent": other.getvalue()}
    saved.write_bytes(versions[damage])
    with pytest.raises(InputError, match="is damaged"):
        load_reference(saved)


def test_a_reference_of_a_later_format_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setattr(reference_file, "REFERENCE_FORMAT", 0)
    with pytest.raises(InputError, match="Upgrade"):
        load_reference(saved)


def test_deep_images_keep_the_good_ones_scale_through_a_file(tmp_path):
    def deep(*how):
        return 30_000 + 3 * photo(*how).astype(np.uint16)

    load_reference(map(deep, range(4))).save(tmp_path / "saved")
    loaded = load_reference(tmp_path / "saved")
    assert loaded.intensity_range[0] > 29_000
    assert [loaded.inspect(image).passed for image in (deep(8), deep(9, (30, 20)))] == [True, False]


def test_too_few_good_images_for_the_rate_are_reported(caplog):
    load_reference(map(photo, range(4)), false_alarms=0.2)
    assert not caplog.text
    load_reference(map(photo, range(4)))
    assert "4 good images are too few" in caplog.text
    assert "takes 19" in caplog.text


@pytest.mark.parametrize(
    ("good", "options", "message"),
    [
        ([], {}, "no good images"),
        ([photo(0), "gone.png"], {}, "gone.png: No such file"),
        (photo(0)[:5], {}, "at least 16 pixels"),
        (photo(0), {"false_alarms": 5}, "between 0 and 1"),
        (photo(0), {"workers": 0}, "at least 1"),
    ],
)
def test_bad_input_is_explained(good, options, message):
    with pytest.raises(InputError, match=message):
        load_reference(good, **options)


@pytest.mark.parametrize("shape", [(16, 16), (17, 300), (33, 17)])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_speck_on_a_plain_image_of_any_shape_is_found(shape, count):
    *goods, faulty = np.random.default_rng(0).normal(200, 1, (count + 1, *shape)).astype(np.uint8)
    faulty[3:6, 3:6] = 0
    assert not load_reference(goods).inspect(faulty).passed


def test_the_nearest_good_patch_is_shown_as_the_image_lies():
    reference, turned = load_reference(photo(0)), np.rot90(photo(1, (30, 20)))
    found = reference.inspect(turned)
    close = reference.standard.close_up(Image.fromarray(turned), found, 0)
    expected = Image.fromarray(np.rot90(photo(0))).crop(close.window)
    assert np.abs(np.subtract(close.good, expected, dtype=float)).mean() < 2


@pytest.mark.slow
def test_the_command_prints_verdicts_and_draws_each_defect(tmp_path):
    for seed in range(5):
        save(tmp_path / f"good/{seed}.png", photo(seed))
    save(tmp_path / "new/=$a^ 李.png", photo(7, (20, 20), (60, 45)))
    save(tmp_path / "new/b.png", photo(8))
    options = "--out=new/out", "--save=kept", "--workers=2"
    result = command("inspect", "good", "new", "gone.png", *options, cwd=tmp_path)
    assert result.returncode == 2
    assert "gone.png: No such file" in result.stderr
    header, *rows = csv.reader(result.stdout.splitlines())
    assert header == ["path", "verdict", "score"]
    assert [row[:2] for row in rows] == [["new/=$a^ 李.png", "fail"], ["new/b.png", "pass"]]

    defects = list(
        csv.DictReader((tmp_path / "new/out/defects.csv").read_text("utf-8").splitlines())
    )
    for row, x in zip(sorted(defects, key=lambda row: int(row["left"])), (20, 60), strict=True):
        assert int(row["left"]) < x < int(row["right"])
        assert is_signed(tmp_path / "new/out" / row["picture"])
    again = command("inspect", "kept", "new", cwd=tmp_path)
    assert (again.returncode, again.stdout) == (0, result.stdout)
    assert "not empty" in command("inspect", "kept", "new", "--out=new", cwd=tmp_path).stderr
