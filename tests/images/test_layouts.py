"""Folders that hold more than classes of photographs, and manifests that lead out of theirs."""

import io
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag import InputError
from distfrag.commands.explain import write_explanation
from distfrag.commands.export import export
from distfrag.commands.predict import entries_in
from distfrag.images.sources.folders import read_folder
from distfrag.images.sources.listing import read_source
from distfrag.images.sources.survey import survey
from distfrag.settings import Settings
from tests.sample import QUICK, pictures, save, write_classes


def rows(source, **settings):
    return [(e.path, e.label, e.split) for e in survey(source, Settings(**settings)).entries]


@pytest.fixture
def flat(tmp_path):
    """The rows of flat `train/` and `test/` folders."""
    listed = []
    for number, (label, index, pixels) in enumerate(pictures(classes=2, each=3)):
        side = "train" if index < 2 else "test"
        save(tmp_path / side / f"{number}.png", pixels)
        listed.append((f"{side}/{number}.png", label, side))
    return sorted(listed, key=lambda row: row[1::-1])


@pytest.mark.parametrize(
    ("table", "with_folder"),
    [
        ("{}/metadata.csv", False),
        ("{}/_classes.csv", False),
        ("{}.csv", False),
        ("{}_labels.csv", True),
        ("metadata.csv", True),
        ("labels.csv", False),
    ],
)
def test_flat_folders_take_their_labels_from_a_table(tmp_path, flat, table, with_folder):
    for path, label, side in flat:
        with (tmp_path / table.format(side)).open("a") as file:
            file.write("" if file.tell() else "file_name,label\n")
            file.write(f"{path if with_folder else path.split('/')[1]},{label}\n")
    assert rows(tmp_path) == flat


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, "look like a split.*metadata.csv"),
        ({"labels.json": "{}"}, "look like a split"),
        ({"train.csv": "id,breed\n0,a"}, "needs a header row with the columns: path, label"),
        ({"labels.csv": "path,label\n2.png,a\n5.png,b"}, "train have no labels"),
    ],
)
def test_flat_folders_are_never_learnt_as_classes(tmp_path, flat, tables, message):
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        rows(tmp_path)


@pytest.mark.parametrize("names", ["{}_imgs", "images_{}", "{}Photos", "2024 {} set"])
def test_sides_are_known_by_a_word_in_their_names(tmp_path, flat, names):
    for side in ("train", "test"):
        (tmp_path / side).rename(tmp_path / names.format(side))
    with pytest.raises(InputError, match="look like a split"):
        rows(tmp_path)


@pytest.mark.parametrize("names", [("steam_train", "toy_train"), ("strain", "contest")])
def test_classes_may_have_such_words(tmp_path, flat, names):
    for side, name in zip(("train", "test"), names, strict=True):
        (tmp_path / side).rename(tmp_path / name)
    assert {label for _, label, _ in rows(tmp_path)} == set(names)


@pytest.mark.parametrize(
    ("folder", "table", "named"),
    [
        ("{side}/{part}", "{side}/metadata.csv", "{part}/"),
        ("{side}/{part}", "{side}.csv", "{part}/"),
        ("{side}/{part}", "metadata.csv", "{side}/{part}/"),
        ("{part}", "metadata.csv", "{part}/"),
        ("{part}", "labels.csv", ""),
        ("{part}/deep", "{part}/deep/metadata.csv", ""),
    ],
)
def test_a_table_overrules_folders_that_are_no_classes(tmp_path, folder, table, named):
    expected = []
    for number, (label, index, pixels) in enumerate(pictures(classes=2, each=4)):
        where = {"side": "train" if index < 2 else "test", "part": f"part{index % 2}"}
        save(tmp_path / (path := f"{folder.format(**where)}/{number}.png"), pixels)
        with (tmp_path / table.format(**where)).open("a") as file:
            file.write("" if file.tell() else "file_name,label\n")
            file.write(f"{named.format(**where)}{number}.png,{label}\n")
        expected.append((path, label, where["side"] if "side" in folder else ""))
    assert sorted(rows(tmp_path)) == sorted(expected)
    save((tmp_path / path).with_name("new.png"), pixels)
    with pytest.raises(InputError, match=r"(?s)do not follow the folders.*new\.png"):
        rows(tmp_path)


@pytest.mark.parametrize("header", ["file_name,label", "file_name,caption"])
def test_a_table_that_agrees_with_the_class_folders_changes_nothing(tmp_path, header):
    clean = rows(write_classes(tmp_path))
    lines = [f"{path},{label[-1]}" for path, label, _ in clean[1:]]
    (tmp_path / "metadata.csv").write_text("\n".join([header, *lines, "gone.png,"]))
    assert rows(tmp_path) == clean


def test_a_name_on_both_sides_is_not_guessed(tmp_path, flat):
    (tmp_path / "test/2.png").rename(tmp_path / "test/0.png")
    (tmp_path / "labels.csv").write_text("path,label\n0.png,a\n3.png,b")
    with pytest.raises(InputError, match=r"line 2: it could mean test/0\.png or train/0\.png"):
        rows(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "{label}/{index}_mask.png",
        "{label}/{index}_mask_1.png",
        "{label}/mask-{index}.jpg",
        "{label}/{index}_lesion.png",
        "{label}/{index}_gtFine_labelIds.png",
        "{label}/{index}_1stHO.png",
        "{label}/{index}m.png",
        "{label}/bin_{index}.png",
        "{label}/bin_{index}_v2.png",
        "{label}/{index}.bmp",
        "{label}/masks/{index}.png",
        "{label}/GT/other{index}.png",
        "{label}/outlines/{index}.png",
        "masks/{label}/{index}.png",
    ],
)
@pytest.mark.parametrize("levels", [(0, 255), (0, 1, 2)])
def test_masks_are_left_out(tmp_path, caplog, name, levels):
    clean = rows(write_classes(tmp_path))
    for label, index, pixels in pictures():
        mask = np.array(levels, np.uint8)[pixels.astype(int) * len(levels) // 256]
        save(tmp_path / name.format(label=label, index=index), mask)
    assert rows(tmp_path) == clean
    assert "These are masks" in caplog.text


def test_photographs_of_masks_and_drawings_that_share_names_are_kept(tmp_path):
    for label, index, pixels in pictures():
        drawing = (pixels > 128).astype(np.uint8) * 255
        for name in ("{}.png", "{}_mask.png"):
            save(tmp_path / "photos" / label / name.format(index), pixels)
        for name in ("{}.png", "again/{}.png", "{}_b.png"):
            save(tmp_path / "drawings" / label / name.format(index), drawing)
    assert [len(read_folder(tmp_path / kind)) for kind in ("photos", "drawings")] == [48, 72]


def test_a_drawing_whose_number_contains_a_photographs_is_kept(tmp_path):
    for label, index, pixels in pictures():
        save(tmp_path / label / f"{index}.png", pixels)
        save(tmp_path / label / f"1{index}.png", (pixels > 128).astype(np.uint8) * 255)
    assert len(read_folder(tmp_path)) == 48


def test_no_real_photograph_is_taken_for_a_mask(data):
    for name, count in (("orl", 400), ("cars/train", 1050)):
        assert len(read_folder(data / name)) == count


def test_real_masks_are_told_from_their_photographs(data, tmp_path):
    for masks in (data / "bottle/masks").iterdir():
        shutil.copytree(data / "bottle/test" / masks.name, tmp_path / masks.name)
        for mask in masks.iterdir():  # under no word for masks
            shutil.copy(mask, tmp_path / masks.name)
    assert [entry.file for entry in read_folder(tmp_path)] == sorted(tmp_path.glob("*/*.jpg"))


@pytest.mark.parametrize("name", ["class1/why.png", "why/a.jpg", "class1/why.svg"])
@pytest.mark.slow
def test_pictures_that_distfrag_draws_are_never_trained_on(tmp_path, reference, name):
    photos = write_classes(tmp_path / "photos")
    clean = [rows(photos), rows(photos, max_per_class=2)]
    model, image = distfrag.load_model(reference), photos / "class1/0.png"
    write_explanation(model, reference, image, photos / name, overwrite=False)
    (photos / name).with_suffix(".json").unlink()
    export(reference, tmp_path / "parts", 1)
    for number, file in enumerate(sorted((tmp_path / "parts").rglob("*.png"))):
        file.rename(photos / f"class0/part{number}.png")
    assert [rows(photos), rows(photos, max_per_class=2)] == clean
    assert len(list(entries_in([str(photos)]))) == 24


def write_outside(root, form):
    """Write images in a private folder, and a manifest elsewhere that lists them."""
    photos = write_classes(root / "secret/photos")
    lines = [f"{form.format(photos)}/{label}/{index}.png,{label}" for label, index, _ in pictures()]
    (root / "lists").mkdir()
    (root / "lists/m.csv").write_text("\n".join(["path,label", *lines]))
    return root / "lists/m.csv"


@pytest.mark.parametrize("form", ["{}", "../secret/photos"])
def test_neither_model_nor_report_holds_a_path_above_the_source(tmp_path, caplog, form):
    manifest, run = write_outside(tmp_path, form), tmp_path / "run"
    (tmp_path / "secret/photos/class0/0.png").write_text("damaged")
    with pytest.raises(InputError, match=r"secret/photos/class0/0\.png: it is damaged"):
        rows(manifest)
    distfrag.run(manifest, run, **QUICK, skip_bad=True)
    assert {path[:5] for path in distfrag.load_model(run).sources.path} == {"class"}
    with zipfile.ZipFile(run / "model.distfrag") as model:
        assert not any("secret".encode("utf-32-le") in model.read(n) for n in model.namelist())
    assert "secret" not in (run / "report.html").read_text("utf-8")

    caplog.clear()
    export(run, tmp_path / "parts", 1)
    assert "gone" not in caplog.text
    assert next(entries_in([str(manifest)])).path.endswith("secret/photos/class0/0.png")
    assert len(rows(manifest, exclude=("photos/class0",))) == 18
    typed = form.format(tmp_path / "secret/photos")
    assert len(rows(manifest, exclude=(f"{typed}/class0/", f"{typed}/class1/2.png"))) == 17


def test_images_outside_the_source_keep_distinct_names(tmp_path):
    paths = ["/a/x/ann/1.png", "/a/y/ann/1.png", "/b/bob/1.png", "../c/cy/1.png", "cy/1.png"]
    paths += [f"{tmp_path}/in/deep/er/1.png", "in/../2.png", "/b/bob/1.png"]
    (tmp_path / "m.csv").write_text("\n".join(["path,label", *(f"{p},a" for p in paths)]))
    assert [entry.path for entry in read_source(tmp_path / "m.csv")] == [
        *("x/ann/1.png", "y/ann/1.png", "bob/1.png", "c/cy/1.png", "cy/1.png"),
        *("in/deep/er/1.png", "2.png", "bob/1.png"),
    ]


def test_headers_and_hashes_may_be_read_in_other_processes(tmp_path):
    def elsewhere(function, tasks):
        for task in tasks:
            copied, batch = pickle.loads(pickle.dumps((function, task)))
            yield pickle.loads(pickle.dumps(copied(batch)))

    write_classes(tmp_path)
    noise = np.random.default_rng(0).integers(256, size=(400, 300, 3), dtype=np.uint8)
    Image.fromarray(noise).save(content := io.BytesIO(), "BMP")
    (tmp_path / "class0/large.bmp").write_bytes(content.getvalue())
    here, there = survey(tmp_path, Settings()), survey(tmp_path, Settings(), run=elsewhere)
    expected = here.digest()
    (tmp_path / "class0/large.bmp").write_bytes(content.getvalue()[:-1] + b"!")
    assert there == here
    assert there.digest() == expected != here.digest()
