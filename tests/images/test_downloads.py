"""Data sets as they are published: other splits, ids for paths, and forms that are not read."""

import json

import pytest

from distfrag import InputError
from distfrag.images.sources.listing import read_source
from distfrag.images.sources.survey import survey
from distfrag.settings import Settings
from distfrag.store.tables import csv_text
from tests.sample import pictures, save


def write(root, *forms):
    """Write two classes with an image for each form. Give each one's path, label and number."""
    written = []
    for number, (label, index, pixels) in enumerate(pictures(classes=2, each=len(forms))):
        save(root / (path := forms[index].format(label=label, n=number)), pixels)
        written.append((path, label, number))
    return written


def table(file, header, rows):
    file.parent.mkdir(exist_ok=True)
    file.write_text(csv_text([header.split(","), *rows]))
    return file


def labels(source, **options):
    return sorted((entry.path, entry.label) for entry in read_source(source, **options))


def sides(source, **settings):
    return {(e.path.split("/")[0], e.split) for e in survey(source, Settings(**settings)).entries}


@pytest.mark.parametrize("val", ["val", "Valid", "validation"])
@pytest.mark.parametrize("as_manifest", [False, True])
def test_validation_images_are_the_test_set_unless_there_is_one(tmp_path, val, as_manifest):
    written = write(tmp_path, *(side + "/{label}/{n}.png" for side in ("train", val, "test")))
    rows = [(path, label, path.split("/")[0]) for path, label, _ in written]
    source = table(tmp_path / "m.csv", "path,label,split", rows) if as_manifest else tmp_path
    assert sides(source) == {("train", "train"), ("test", "test")}
    assert sides(source, exclude="test") == {("train", "train"), (val, "test")}


@pytest.mark.parametrize("test", ["test/{n}.png", "test/images/{n}.png"])
@pytest.mark.parametrize("tabled", [False, True])
def test_an_unlabelled_test_folder_is_named_and_left_out(tmp_path, caplog, test, tabled):
    folder = "" if tabled else "/{label}"
    written = write(tmp_path, f"train{folder}/{{n}}.png", f"val{folder}/{{n}}.png", test)
    if tabled:
        table(tmp_path / "train.csv", "id,label", [row[:0:-1] for row in written[::3]])
        table(tmp_path / "val.csv", "id,label", [row[:0:-1] for row in written[1::3]])
        table(tmp_path / "test.csv", "id", [row[2:] for row in written[2::3]])
    assert sides(tmp_path) == {("train", "train"), ("val", "test")}
    assert f"{tmp_path / 'test'} have no labels" in caplog.text


def test_class_folders_may_have_a_flat_test_folder_with_a_table(tmp_path):
    written = write(tmp_path, "train/{label}/{n}.png", "test/{n}.png")
    table(tmp_path / "test.csv", "image,class", [row[:2] for row in written[1::2]])
    assert labels(tmp_path) == sorted(row[:2] for row in written)


@pytest.mark.parametrize(
    ("form", "file", "header"),
    [
        ("{n}.png", "metadata.csv", "file_name,label"),
        ("train/{n}.jpg", "train.csv", "id,label"),
        ("images/{n}.JPG", "annotations/all.csv", "Image ID,Class"),
        ("part{n}/{n}.png", "labels.csv", "image,category"),
    ],
)
def test_ids_find_their_files_from_the_table_and_from_its_folder(tmp_path, form, file, header):
    written = write(tmp_path, form, form)
    source = table(tmp_path / file, header, [(number, label) for _, label, number in written])
    expected = sorted((tmp_path / path, label) for path, label, _ in written)
    for given in (source, tmp_path):
        assert sorted((e.file.resolve(), e.label) for e in read_source(given)) == expected


def test_an_id_is_sought_in_the_tables_own_side_and_among_images(tmp_path):
    for folder in ("train_masks", "test_images", "train_images"):
        written = write(tmp_path, folder + "/{n}.png", folder + "/{n}.png")
    source = table(tmp_path / "train.csv", "id,label", [row[:0:-1] for row in written])
    assert labels(source) == [row[:2] for row in written]
    (tmp_path / "train_images/3.png").unlink()
    with pytest.raises(InputError, match="3: No such file"):
        sides(source)
    write(tmp_path, "train_images/{n}.jpg")
    with pytest.raises(InputError, match=r"line 2: it could mean \S*0\.jpg or \S*0\.png"):
        labels(source)


def test_a_table_labels_loose_images_although_there_are_folders(tmp_path):
    written = write(tmp_path, "{n}.png", "more{n}/{n}.png")
    table(tmp_path / "metadata.csv", "file_name,label", [row[:2] for row in written])
    assert labels(tmp_path) == sorted(row[:2] for row in written)


def test_each_side_may_have_a_coco_file(tmp_path):
    written = write(tmp_path, "train/{n}.png", "valid/{n}.png")
    for side, some in (("train", written[::2]), ("valid", written[1::2])):
        content = {
            "images": [{"id": n, "file_name": f"{n}.png"} for _, _, n in some],
            "categories": [{"id": n, "name": label} for _, label, n in some],
            "annotations": [{"image_id": n, "category_id": n} for _, _, n in some],
        }
        (tmp_path / side / "_annotations.coco.json").write_text(json.dumps(content))
    assert labels(tmp_path) == sorted(row[:2] for row in written)
    assert sides(tmp_path) == {("train", "train"), ("valid", "test")}


def test_a_label_that_our_own_tables_escape_is_read_back(tmp_path):
    rows = [("0.png", "-ve"), ("1.png", "'t Hooft")]
    assert labels(table(tmp_path / "m.csv", "path,label", rows)) == rows


def test_labels_come_from_file_names(tmp_path, caplog):
    written = write(tmp_path, "train/{label}.{n}.png", "val/a/{label}.{n}.png", "test/{n}.png")
    entries = read_source(tmp_path, r"^(\w+)\.\d")
    assert {(e.path, e.label) for e in entries} == {r[:2] for r in written if "test" not in r[0]}
    assert {entry.split for entry in entries} == {"train", "validation"}
    assert "left out:\n  test/2.png" in caplog.text
    with pytest.raises(InputError, match="'dog' finds nothing in names such as"):
        read_source(tmp_path, "dog")


@pytest.mark.parametrize(
    ("form", "other", "content", "message"),
    [
        ("{label}.{n}.png", "README", "", "--label-by"),
        ("train/good/{n}.png", "README", "", "distfrag inspect GOOD IMAGES"),
        ("images/{n}.png", "labels/0.txt", "1 0.5 0.5 0.2 0.3\n", "YOLO files"),
        ("{n}.png", "0.xml", "<annotation>", "Pascal VOC files"),
        ("", "cats/all.tar.gz", "", "is an archive. Unpack it"),
        ("", "x_train.npy", "", "arrays.*FragmentClassifier"),
        ("", "README", "", "holds no images"),
    ],
)
def test_a_folder_without_classes_gets_its_real_cause(tmp_path, form, other, content, message):
    if form:
        write(tmp_path, form)
    (tmp_path / other).parent.mkdir(exist_ok=True)
    (tmp_path / other).write_text(content)
    with pytest.raises(InputError, match=message):
        sides(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.zip", "Unpack"), ("a.npz", "arrays"), ("a.xlsx", "CSV UTF-8"), ("a.json", "not in COCO")],
)
def test_a_source_of_another_kind_gets_its_real_cause(tmp_path, name, message):
    (tmp_path / name).write_text("[]")
    with pytest.raises(InputError, match=message):
        read_source(tmp_path / name)
