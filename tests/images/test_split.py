import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from distfrag import InputError, run
from distfrag.cli.summary import print_result
from distfrag.images.sources.entries import Entry
from distfrag.images.sources.split import assign
from distfrag.job import resolve
from tests.sample import QUICK, load_images, pictures, save, write_classes, write_manifest


def training(images):
    return sorted(set(images.path[images.split == "train"]))


def test_the_split_is_seeded_and_stratified(tmp_path):
    write_classes(tmp_path, each=7)
    half, again, other, two = (
        load_images(tmp_path, **options)
        for options in ({}, {}, {"split_seed": 1}, {"train_per_class": 2})
    )
    assert training(half) == training(again) != training(other)
    assert set(Counter(half.label[half.split == "train"]).values()) == {4}
    assert set(Counter(two.label[two.split == "train"]).values()) == {2}


def test_all_holds_nothing_out_but_a_given_splits_test_images(manifest):
    assert Counter(load_images(manifest.parent, train_per_class="All").split) == {"train": 32}
    assert Counter(load_images(manifest, train_per_class="all").split) == {"train": 20, "test": 12}


def test_only_a_drawn_split_ends_with_the_way_to_use_every_image(manifest, tmp_path, capsys):
    for index, (source, per_class, hinted) in enumerate(
        [(manifest.parent, None, True), (manifest.parent, "all", False), (manifest, None, False)]
    ):
        job = resolve(source, QUICK | {"train_per_class": per_class})
        print_result(run(source, tmp_path / str(index), **QUICK, train_per_class=per_class), job)
        assert ("--train-per-class all" in capsys.readouterr().out) == hinted


def test_labels_may_come_from_file_names(manifest):
    assert set(load_images(manifest.parent, label_by=r"(\d)\.png").label) == set("01234567")


def test_train_per_class_thins_a_given_split_and_keeps_its_test_images(manifest):
    images = load_images(manifest, train_per_class=2)
    assert Counter(images.split) == {"train": 8, "test": 12}
    assert set(training(images)) < set(training(load_images(manifest)))


def test_subsets_drop_small_classes_cap_large_ones_and_exclude_patterns(tmp_path):
    write_classes(tmp_path)
    images = load_images(
        tmp_path, exclude=["class0", "class1/[0-2].png", "5.*"], min_per_class=3, max_per_class=4
    )
    assert Counter(images.label) == {"class2": 4, "class3": 4}
    assert not any(path.endswith("5.png") for path in images.path)


@pytest.mark.parametrize("seed", range(40))
def test_groups_and_identical_images_never_straddle_our_split(seed):
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(4, size=50))
    contents = [(label, random.integers(12)) for label in labels]
    groups = [
        str(group) if group < 15 else "" for group in random.integers(60, size=50)
    ]  # across classes too
    entries = [Entry(str(labels[i]), str(i), (), "", groups[i], Path()) for i in range(50)]

    splits, _ = assign(entries, contents, [None, 1, 3][seed % 3], seed)
    for ties in (contents, groups):
        sides = {(tie, split == "test") for tie, split in zip(ties, splits, strict=True) if tie}
        assert len(sides) == len(set(filter(None, ties)))
    assert set(labels[np.array(splits) == "train"]) == set(labels)


def test_a_manifests_groups_stay_together(tmp_path):
    write_classes(tmp_path)
    rows = [f"{label}/{index}.png,{label},{label}-{index // 3}" for label, index, _ in pictures()]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,group", *rows]))
    images = load_images(tmp_path / "m.csv")
    assert len(set(zip(images.group, images.split, strict=True))) == 8
    assert Counter(images.split) == {"train": 12, "test": 12}


def test_repeats_of_a_training_image_are_set_aside_whatever_their_format(tmp_path):
    manifest = write_manifest(tmp_path)
    with Image.open(tmp_path / "class0/0.png") as original:
        original.convert("RGB").save(tmp_path / "class0/5.png", format="BMP")
    shutil.copy(tmp_path / "class1/0.png", tmp_path / "class1/1.png")
    images = load_images(manifest)
    repeats = images.split == "duplicate"
    assert images.path[repeats].tolist() == ["class0/5.png", "class1/1.png"]
    assert images.path[images.origin[repeats]].tolist() == ["class0/0.png", "class1/0.png"]


def test_a_mirror_image_repeats_its_original_only_within_a_class(tmp_path):
    manifest = write_manifest(tmp_path)
    with Image.open(tmp_path / "class0/0.png") as original:
        for name in ("class0/5.png", "class1/0.png"):
            ImageOps.mirror(original).save(tmp_path / name)
    images = load_images(manifest, preset="default")
    assert images.path[images.split == "duplicate"].tolist() == ["class0/5.png"]


def test_a_given_split_that_cuts_a_group_is_pointed_out(tmp_path, caplog):
    manifest = write_manifest(tmp_path)
    manifest.write_text(
        manifest.read_text()
        .replace("split", "split,group")
        .replace("class2,train", "class2,train,burst")
        .replace("class2,test", "class2,test,burst")
    )
    load_images(manifest)
    assert "burst" in caplog.text


def test_one_image_under_two_labels_is_refused(tmp_path):
    shutil.copy(write_classes(tmp_path) / "class0/0.png", tmp_path / "class1/9.png")
    with pytest.raises(InputError, match=r"class0/0.png \(class0\) and class1/9.png \(class1\)"):
        load_images(tmp_path)


def test_a_given_test_image_under_another_label_is_pointed_out(tmp_path, caplog):
    manifest = write_manifest(tmp_path)
    shutil.copy(tmp_path / "class1/0.png", tmp_path / "class0/3.png")
    shutil.copy(tmp_path / "class1/4.png", tmp_path / "class0/5.png")
    load_images(manifest)
    assert "class1/0.png (class1) and class0/3.png (class0)" in caplog.text
    assert "class0/5.png (class0) and class1/4.png (class1)" in caplog.text


def test_a_class_with_one_training_image_gets_warped_copies(tmp_path):
    write_classes(tmp_path, classes=2)
    save(tmp_path / "alone/0.png", next(pictures(seed=5))[2])
    images = load_images(tmp_path)
    assert images.origin[:10].tolist() == [0] * 9 + [9]
    assert set(images.split[:9]) == {"train"}
    likeness = np.corrcoef(images.pixels[:9].reshape(9, -1))[0, 1:]
    assert ((likeness > 0.6) & (likeness < 0.99)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_box_is_trained_on_even_if_its_photo_has_more_than_the_quota(seed):
    boxes = [("crowd", (left, 0, left + 9, 9)) for left in (0, 10, 20)]
    rows = [*boxes, *((f"{index}", ()) for index in range(4))]
    entries = [Entry("a", path, box, "", "", Path(), boxed=bool(box)) for path, box in rows]
    assert assign(entries, range(7), 1, seed)[0] == ["train"] * 3 + ["test"] * 4
