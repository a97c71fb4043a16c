"""Repeat shots: finding them, and keeping them on one side of the split."""

import io

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag.evaluation.copies import near_copies
from tests.sample import QUICK, command, flags, load_images, save, texture


def photographs(count, seed=0):
    """Pictures that are as alike as different photographs of one thing are."""
    random = np.random.default_rng(seed)
    thing = texture(random, (150, 120), 4)
    views = [0.65 * thing + 0.35 * texture(random, (150, 120), 4) for _ in range(count)]
    return np.clip(views, 0, 255).astype(np.uint8)


def recompressed(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=30)
    return np.asarray(Image.open(file))


COPIES = {
    "recompressed": recompressed,
    "halved": lambda pixels: np.asarray(Image.fromarray(pixels).reduce(2).resize((120, 150))),
    "darker": lambda pixels: (pixels * 0.6).astype(np.uint8),
    "mirrored": lambda pixels: recompressed(pixels[:, ::-1]),
    "moved": lambda pixels: np.roll(pixels, (3, -1), (0, 1)),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_near_copy_is_traced_and_another_photograph_is_not(copy):
    known, others = np.split(photographs(12), 2)
    asked = np.array([COPIES[copy](known[4]), COPIES[copy](known[1]), *others, 0 * known[0]])
    assert near_copies(known, asked).tolist() == [4, 1] + [-1] * 7


@pytest.fixture
def bursts(tmp_path):
    for label in range(3):
        for index, pixels in enumerate(photographs(4, label)):
            for shot, copy in enumerate(("recompressed", "moved", "darker")):
                save(tmp_path / f"in/{label}/day{label}{index}_{shot}.png", COPIES[copy](pixels))
    return tmp_path / "in"


def test_a_run_names_the_shots_that_leak_across_its_split(bursts, tmp_path):
    result = command("run", bursts, "--out", tmp_path / "run", *flags(QUICK))
    images, found = (
        load_images(bursts),
        distfrag.run(bursts, tmp_path / "run", **QUICK)["near_copies"],
    )
    trained = {path.split("_")[0] for path in images.path[images.split == "train"]}
    leaked = [path for path in images.path[images.split == "test"] if path.split("_")[0] in trained]
    assert [item["path"] for item in found["images"]] == leaked
    assert all(item["like"][:-5] == item["path"][:-5] for item in found["images"])
    for text in (result.stderr, (tmp_path / "run/report.html").read_text("utf-8")):
        assert f"near-copies of {len(leaked)} of the test images" in text


@pytest.mark.parametrize("pattern", [r"day\d+", r"^day(\d)(\d)_\d"])
def test_grouping_by_name_ends_the_leak(bursts, tmp_path, pattern):
    metrics = distfrag.run(bursts, tmp_path / "run", **QUICK, group_by=pattern)
    assert (metrics["test_images"], metrics["near_copies"]["images"]) == (18, [])
    with pytest.raises(distfrag.InputError, match="group_by was"):
        distfrag.run(bursts, tmp_path / "run", **QUICK)


def test_a_pattern_that_fails_is_explained(bursts, caplog):
    for pattern, message in (("night", "finds nothing in names such as"), ("*_", "no regular")):
        with pytest.raises(distfrag.InputError, match=message):
            load_images(bursts, group_by=pattern)
    assert set(load_images(bursts, group_by="day0.").group) == {"", *(f"day0{i}" for i in range(4))}
    assert "1/day10_0.png" in caplog.text
