import shutil
import unicodedata

import numpy as np
import pytest

import distfrag
from distfrag import InputError
from distfrag.commands.diff import write_differences
from distfrag.commands.export import export
from tests.sample import QUICK, load_images, pictures, save, write_classes, write_manifest


def summary(images):
    return (
        images.path.tolist(),
        images.label.tolist(),
        images.split.tolist(),
        images.pixels.tobytes(),
    )


def test_class_folders_are_read_without_their_litter(tmp_path):
    clean = load_images(write_classes(tmp_path))
    (tmp_path / "class0/README").write_text("notes")
    (tmp_path / "class0/._0.png").write_bytes(b"\0\5\26\7")
    (tmp_path / "class1/loop").symlink_to(tmp_path / "class1")
    (tmp_path / "empty").mkdir()
    shutil.copytree(tmp_path / "class2", tmp_path / "__MACOSX")
    (tmp_path / "earlier/run.zarr").mkdir(parents=True)
    shutil.copy(tmp_path / "class2/0.png", tmp_path / "earlier")
    assert summary(load_images(tmp_path)) == summary(clean)
    assert clean.pixels.shape == (24, 1, 36, 30)


def test_images_are_found_by_content_and_in_nested_folders(tmp_path):
    write_classes(tmp_path)
    (tmp_path / "class0/deep").mkdir()
    (tmp_path / "class0/0.png").rename(tmp_path / "class0/deep/no-extension")
    images = load_images(tmp_path)
    assert images.label[images.path == "class0/deep/no-extension"].tolist() == ["class0"]


def test_raw_twins_and_sidecars_are_passed_over_and_what_may_hide_images_is_named(tmp_path, caplog):
    clean = load_images(write_classes(tmp_path))
    save(tmp_path / "class0/0.tif", clean.detail[0]).rename(tmp_path / "class0/0.NEF")
    (tmp_path / "class0/1.png.features").write_bytes(bytes(99))
    (tmp_path / "class0/Thumbs.db").write_bytes(bytes(99))
    (tmp_path / "class1/unmounted").symlink_to(tmp_path / "nowhere")
    (tmp_path / "class1/more.zip").write_bytes(b"PK\3\4")
    (tmp_path / "class1/log.txt").write_text("P1 was dropped")
    assert summary(load_images(tmp_path)) == summary(clean)
    assert [m.splitlines()[1:] for m in caplog.messages] == [
        ["  class1/more.zip", "  class1/unmounted"]
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("9.NEF", b"II*\0", r"\.NEF files are not read.*--exclude '\*\.NEF'"),
        ("9.npy", b"\x93NUMPY\1\0", r"\.npy files are not read"),
        ("9.czi", b"ZISRAWFILE\0\0", r"\.czi files are not read"),
        ("9.svg", b"<svg/>", r"\.svg files are not read"),
        ("IM0009", bytes(128) + b"DICM", "is no JPEG"),
        (".9.png.icloud", b"bplist", "still in iCloud"),
    ],
)
def test_a_picture_of_any_other_kind_stops_a_run_until_it_is_left_out(
    tmp_path, name, content, message
):
    clean = summary(load_images(write_classes(tmp_path)))
    (tmp_path / "class1" / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_images(tmp_path)
    assert summary(load_images(tmp_path, exclude=name)) == clean
    assert summary(load_images(tmp_path, skip_bad=True)) == clean


def test_a_damaged_image_without_an_extension_is_not_passed_over(tmp_path):
    write_classes(tmp_path)
    (tmp_path / "class0/scan").write_bytes((tmp_path / "class0/0.png").read_bytes()[:20])
    with pytest.raises(InputError, match="class0/scan: it is damaged"):
        load_images(tmp_path)


@pytest.mark.slow
def test_outputs_inside_the_source_are_not_taken_for_images(tmp_path, caplog):
    clean = load_images(write_classes(tmp_path))
    first = distfrag.run(tmp_path, tmp_path / "runs/a", **QUICK)
    export(tmp_path / "runs/a", tmp_path / "parts", 1)
    write_differences(*(tmp_path / f"class{c}/0.png" for c in "01"), tmp_path / "class0/diff", {})
    shutil.copytree(tmp_path / "runs/a", tmp_path / "old/2026/a")
    caplog.clear()
    assert summary(load_images(tmp_path)) == summary(clean)
    assert distfrag.run(tmp_path, tmp_path / "runs/a", **QUICK) == first
    assert not caplog.messages


def test_accented_names_are_one_in_either_unicode_form(tmp_path):
    forms = [unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD")]
    for label, index, pixels in pictures(classes=2):
        save(tmp_path / (forms[index % 2] if label == "class0" else "Bo") / f"é{index}.png", pixels)
    images = load_images(tmp_path)
    assert sorted(images.label) == ["Bo"] * 6 + [forms[0]] * 6
    rows = [f"{path},{label}" for path, label in zip(images.path, images.label, strict=True)]
    for form in ("NFC", "NFD"):
        text = unicodedata.normalize(form, "\n".join(["path,label", *rows]))
        (tmp_path / "m.csv").write_text(text, "utf-8")
        assert summary(load_images(tmp_path / "m.csv")) == summary(images)


def test_train_and_test_folders_give_the_split(tmp_path, caplog):
    for label, index, pixels in pictures(each=4):
        save(tmp_path / ["Train", "Train", "test", "val"][index] / label / f"{index}.png", pixels)
    images = load_images(tmp_path)
    assert images.split.tolist() == ["train"] * 8 + ["test"] * 4
    assert "val" in caplog.text


def test_a_split_under_other_names_is_not_taken_for_two_classes(tmp_path):
    for side in ("training_set", "test_set"):
        write_classes(tmp_path / side)
    with pytest.raises(InputError, match="Call them train and test"):
        load_images(tmp_path)


def test_ditto_marks_do_not_swallow_rows(tmp_path):
    manifest = write_manifest(tmp_path)
    manifest.write_text(
        manifest.read_text().replace("split", "split,note").replace("test", 'test,"')
    )
    with pytest.raises(InputError, match='line 5, has a stray "'):
        load_images(manifest)


def test_unread_columns_and_labels_that_look_alike_are_named(tmp_path, caplog):
    manifest = write_manifest(tmp_path)
    text = manifest.read_text().replace("split", "split,groups")
    manifest.write_text(text.replace(",class0,", ",Class0,", 1))
    load_images(manifest)
    assert "not groups" in caplog.text
    assert "'Class0' and 'class0'" in caplog.text


def test_classes_may_be_called_train_and_test_among_others(tmp_path):
    write_classes(tmp_path)
    (tmp_path / "class0").rename(tmp_path / "train")
    (tmp_path / "class1").rename(tmp_path / "test")
    assert set(load_images(tmp_path).label) == {"train", "test", "class2", "class3"}


RETYPINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and empty rows": lambda text: "My images,,\n\n" + text.replace("\n", "\n,,\n"),
    "capitals and spaces": lambda text: text.replace("path,label", " Path ,LABEL").replace(
        ",test", ", Test "
    ),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "notes of two lines": lambda text: text.replace("split", "split,note").replace(
        "train", 'train,"dark, blurred\nby Jo, again"'
    ),
    "backslashes": lambda text: text.replace("/", "\\"),
    "other row order": lambda text: "\n".join([text.split()[0], *text.split()[:0:-1]]),
}


@pytest.mark.parametrize("retyping", RETYPINGS)
def test_a_manifest_as_people_save_it_reads_like_the_clean_one(tmp_path, retyping):
    clean = write_manifest(tmp_path)
    (tmp_path / "other.csv").write_bytes(RETYPINGS[retyping](clean.read_text()).encode())
    assert summary(load_images(tmp_path / "other.csv")) == summary(load_images(clean))


def test_labels_that_differ_only_in_spacing_are_one_class(tmp_path):
    manifest = write_manifest(tmp_path)
    text = manifest.read_text().replace(",class0,", ",Jo Doe,")
    for slip in ("Jo\xa0Doe", "Jo  Doe", "Jo Doe\0"):
        text = text.replace("Jo Doe,", f"{slip},", 1)
    manifest.write_text(text, "utf-8")
    assert load_images(manifest).label.tolist().count("Jo Doe") == 6


def test_labels_stay_as_typed(tmp_path):
    manifest, labels = write_manifest(tmp_path), ["007", "1e3", "NA", "Zoë 李"]
    text = manifest.read_text()
    for index, label in enumerate(labels):
        text = text.replace(
            f",class{index},", f",{unicodedata.normalize('NFD', label)},", 2
        ).replace(f",class{index},", f",{label},")
    manifest.write_text(text, encoding="utf-8")
    assert sorted(set(load_images(manifest).label)) == labels


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("path,label", "who,label", "header row.*columns are who, label, split"),
        ("path,label,split", "path,label,label", "two columns"),
        ("0.png,class0,train", "0.png,,train", "line 2: the label is empty"),
        ("0.png,class0,train", "0.png,class0,", "line 2: the split is empty"),
        ("0.png,class0,train", "0.png,class0,tarin", "line 2: the split is 'tarin'"),
        ("0.png,class0,train", "0.png,Doe, Jo,train", "line 2, has more cells"),
        ("0.png,class0,train", '0.png,class0,"train', 'line 2, has a stray "'),
        ("path,label,split", "path,label,set", "call it 'split'"),
        ("5.png,class0,test", "5.png,clas0,test", "'clas0'"),
        ("class0/0.png", "class0/gone.png", "class0/gone.png: No such file"),
    ],
)
def test_a_faulty_manifest_names_the_fault(tmp_path, old, new, message):
    manifest = write_manifest(tmp_path)
    manifest.write_text(manifest.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        load_images(manifest)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_manifest_in_any_unicode_encoding_is_read(tmp_path, encoding):
    manifest = write_manifest(tmp_path)
    manifest.write_text(manifest.read_text().replace(",class0,", ",Zoë,"), encoding=encoding)
    assert set(load_images(manifest).label) == {"Zoë", "class1", "class2", "class3"}


def test_accents_in_an_unknown_code_page_are_not_guessed(tmp_path):
    (tmp_path / "m.csv").write_text("path,label\na.png,Zoë\n", encoding="cp1252")
    with pytest.raises(InputError, match="UTF-8"):
        load_images(tmp_path / "m.csv")


def test_a_rows_box_wins_over_the_crop_for_all(tmp_path):
    rows, expected = ["path,label,left,top,right,bottom"], []
    for label, index, pixels in pictures(classes=2, each=4):
        left, top = (20, 3) if index % 2 else (5, 9)
        save(tmp_path / f"{label}{index}.png", np.pad(pixels, ((top, 4), (left, 7))))
        rows.append(f"{label}{index}.png,{label}," + ("20,3.0,50,39" if index % 2 else ",,,"))
        expected.append(pixels)
    (tmp_path / "m.csv").write_text("\n".join(rows))
    images = load_images(tmp_path / "m.csv", crop="5,9,35,45")
    np.testing.assert_array_equal(images.pixels[np.argsort(images.path), 0], expected)


def test_width_keeps_the_shape_unless_height_is_set(manifest):
    assert load_images(manifest, width=20).pixels.shape[2:] == (24, 20)
    assert load_images(manifest, width=21, height=11).pixels.shape[2:] == (11, 21)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": "0,0,31,36"}, "outside its 30 x 36 pixels"),
        ({"crop": "0,0,30,3"}, "too small for a fragment"),
        ({"width": 1000}, "the limit is 1024"),
        ({"exclude": "class[012]"}, "only 'class3'"),
        ({"min_per_class": 9}, "has none"),
    ],
)
def test_settings_that_do_not_suit_the_images_are_explained(manifest, options, message):
    with pytest.raises(InputError, match=message):
        load_images(manifest, **options)


def test_every_damaged_image_is_named_and_skipped_only_on_request(tmp_path):
    write_classes(tmp_path)
    for name in ("class0/1.png", "class3/2.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
    (tmp_path / "class1/0.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"(?s)class0/1\.png.*class1/0\.png.*class3/2\.png"):
        load_images(tmp_path)
    images = load_images(tmp_path, skip_bad=True)
    assert (len(images.path), len(images.skipped)) == (21, 3)
