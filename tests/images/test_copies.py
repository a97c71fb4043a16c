"""Repeat shots: finding them, and keeping them on one side of the split."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import distfrag
from distfrag.images.copies import search
from distfrag.images.copies.grouping import copy_groups
from distfrag.images.copies.search import PAIR, near_copies, sketches
from tests.sample import QUICK, command, flags, load_images, save, texture, write_manifest


def photographs(count, seed=0):
    """Pictures that are as alike as different photographs of one thing are."""
    random = np.random.default_rng(seed)
    thing = texture(random, (150, 120), 4)
    views = [0.65 * thing + 0.35 * texture(random, (150, 120), 4) for _ in range(count)]
    return np.clip(views, 0, 255).astype(np.uint8)


def recompressed(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=30)
    return np.asarray(Image.open(file))


def shaken(pixels):
    moved = ndimage.shift(
        ndimage.rotate(pixels / 1, 1.5, reshape=False, mode="nearest"), (2.5, -3.5), mode="nearest"
    )
    return np.random.default_rng(0).normal(moved, 5).clip(0, 255).astype(np.uint8)


COPIES = {
    "recompressed": recompressed,
    "halved": lambda pixels: np.asarray(Image.fromarray(pixels).reduce(2).resize((120, 150))),
    "darker": lambda pixels: (pixels * 0.6).astype(np.uint8),
    "gamma": lambda pixels: (255 * (pixels / 255) ** 2.5).astype(np.uint8),
    "overexposed": lambda pixels: (pixels * 1.9).clip(0, 255).astype(np.uint8),
    "underexposed": lambda pixels: (pixels - 115.0).clip(0, 255).astype(np.uint8),
    "mirrored": lambda pixels: recompressed(pixels[:, ::-1]),
    "moved": lambda pixels: np.roll(pixels, (3, -1), (0, 1)),
    "shaken": shaken,
}


def traced(known, asked):
    """Give the known picture that each asked one is nearest to, if it is a near-copy."""
    sketch, rows = sketches(np.concatenate([known, asked])), np.arange(len(known) + len(asked))
    pairs = near_copies(sketch.__getitem__, 0 * rows, rows[len(known) :], rows[: len(known)])
    nearest = dict(pairs[["image", "like"]][::-1].tolist())
    return [nearest.get(row, -1) for row in rows[len(known) :]]


@pytest.mark.parametrize("copy", COPIES)
def test_a_near_copy_is_traced_and_another_photograph_is_not(copy):
    known, others = np.split(photographs(12), 2)
    asked = np.array([COPIES[copy](known[4]), COPIES[copy](known[1]), *others, 0 * known[0]])
    assert traced(known, asked) == [4, 1] + [-1] * 7
    assert traced(known[4:5], asked) == [0] + [-1] * 8


def test_a_large_class_is_searched_in_cells_with_few_comparisons(monkeypatch):
    random, compared, nearest = np.random.default_rng(0), [], search._nearest
    known = ndimage.gaussian_filter(random.normal(128, 150, (3000, 32, 32)), (0, 1.5, 1.5))
    asked = random.normal(np.roll(known[::30], 1, axis=2), 3)

    def counting(some, among, ranks):
        compared.append(len(among))
        return nearest(some, among, ranks)

    monkeypatch.setattr(search, "_nearest", counting)
    monkeypatch.setattr(search, "_LARGE", 1000)
    monkeypatch.setattr(search, "_CELL", 32)
    found = traced(*(some.clip(0, 255).astype(np.uint8) for some in (known, asked)))
    assert np.mean(found == np.arange(0, 3000, 30)) >= 0.95
    assert max(compared) < 1000


def groups_of(links, size):
    pairs = np.array([(*link, True) for link in sorted(links, key=lambda link: link[2])], PAIR)
    return copy_groups(pairs, np.zeros(size, int), np.arange(size))


def test_a_chain_through_a_class_is_no_group_but_its_tight_parts_are():
    chain = [(i, i + 1, 0.03 + i % 3 / 1000) for i in range(29)]
    assert groups_of(chain, 30) == []
    assert groups_of(chain[:5], 30) == [[0, 1, 2, 3, 4, 5]]
    assert groups_of([*chain, (4, 5, 0.002), (6, 5, 0.004), (20, 9, 0.01)], 30) == [
        [4, 5, 6],
        [9, 20],
    ]


def write_bursts(root, shots):
    for label in range(3):
        for index, pixels in enumerate(photographs(4, label)):
            for shot, copy in enumerate(shots):
                save(root / f"{label}/day{label}{index}_{shot}.png", COPIES[copy](pixels))
    return root


@pytest.fixture
def bursts(tmp_path):
    return write_bursts(tmp_path / "in", ("recompressed", "moved", "darker"))


def listing(folder, side):
    """Write a manifest, given each file's split."""
    rows = [f"{p.parent.name}/{p.name},{p.parent.name},{side(p.stem)}" for p in folder.glob("*/*")]
    (folder / "images.csv").write_text("\n".join(["path,label,split", *rows]))
    return folder / "images.csv"


@pytest.mark.parametrize("shots", [("gamma", "shaken", "overexposed"), [*COPIES][:8]])
@pytest.mark.parametrize("seed", range(3))
def test_our_split_keeps_each_burst_on_one_side_and_in_one_group(tmp_path, shots, seed):
    images = load_images(write_bursts(tmp_path, shots), split_seed=seed)
    burst = np.array([path.split("_")[0] for path in images.path])
    assert len(set(zip(burst, images.split, strict=True))) == 12
    assert np.sum(images.split == "train") == 6 * len(shots)
    trained = images.split == "train"
    assert (images.split_group[trained] == np.arange(6).repeat(len(shots)) * len(shots)).all()


def test_a_class_that_is_one_burst_is_still_split_and_the_leak_is_named(tmp_path):
    for label in range(2):
        for shot in range(6):
            noisy = np.random.default_rng(shot).normal(photographs(1, label)[0], 3)
            save(tmp_path / f"in/{label}/{shot}.png", noisy.clip(0, 255).astype(np.uint8))
    metrics = distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK, until="ingest")
    assert metrics["test_images"] == len(metrics["near_copies"]["images"]) == 6


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("shots", [2, 3, 5])
def test_a_burst_that_is_all_of_a_classs_training_images_is_one_group(tmp_path, shots, given):
    for label in range(3):
        for index, pixels in enumerate(photographs(2, label)):
            for shot in range(shots):
                noisy = np.random.default_rng(shot).normal(np.roll(pixels, shot, axis=1), 2)
                save(tmp_path / f"{label}/{index}_{shot}.png", noisy.clip(0, 255).astype(np.uint8))
    source = listing(tmp_path, lambda name: ("train", "test")[int(name[0])]) if given else tmp_path
    images = load_images(source)
    groups = images.split_group[images.split == "train"]
    assert groups.tolist() == (np.arange(3).repeat(shots) * shots).tolist()


@pytest.mark.parametrize("train", [2, 3, 5])
def test_a_small_class_of_similar_pictures_can_be_validated(tmp_path, train):
    images = load_images(write_manifest(tmp_path, train))
    for label in set(images.label):
        assert len(set(images.split_group[(images.split == "train") & (images.label == label)])) > 1


def test_a_test_image_joins_no_training_groups(tmp_path):
    for label in range(2):
        first, *others = photographs(5, label)
        views = [np.roll(first, shift, axis=1) for shift in (-9, 0, 9)] + others
        for name, pixels in enumerate(views):
            save(tmp_path / f"{label}/{name}.png", pixels)
    together = load_images(listing(tmp_path, lambda name: "train"))
    assert together.split_group[:4].tolist() == [0, 0, 0, 3]
    apart = load_images(listing(tmp_path, lambda name: "test" if name == "1" else "train"))
    assert apart.split_group[:12].tolist() == list(range(12))


def test_a_run_names_the_shots_that_leak_across_a_given_split(bursts, tmp_path):
    source = listing(
        bursts, lambda name: "test" if name[4] == "0" or name[4:] == "1_2" else "train"
    )
    result = command("run", source, "--out", tmp_path / "run", *flags(QUICK))
    found = distfrag.run(source, tmp_path / "run", **QUICK)["near_copies"]
    assert [item["path"] for item in found["images"]] == [f"{c}/day{c}1_2.png" for c in range(3)]
    assert all(item["like"][:-5] == item["path"][:-5] for item in found["images"])
    for text in (result.stderr, (tmp_path / "run/report.html").read_text("utf-8")):
        assert "near-copies of 3 of the test images, so the accuracy may be too high" in text
        assert "accuracy on the others" not in text


@pytest.mark.parametrize("name", ["orl", "coil20", "yaleb", "steel", "pollen37"])
def test_different_photographs_do_not_chain(data, name):
    images = load_images(data / f"{name}.csv")
    trained = images.split == "train"
    for label in set(images.label):
        assert len(set(images.split_group[trained & (images.label == label)])) >= 2
    assert len(set(images.split_group[trained])) >= 0.75 * trained.sum()


@pytest.mark.parametrize("pattern", [r"day\d+", r"^day(\d)(\d)_\d"])
def test_images_are_grouped_by_name(bursts, tmp_path, pattern):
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
