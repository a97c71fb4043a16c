"""Boxes as labelling tools and detectors write them."""

import csv
import json
import re

import numpy as np
import pytest
from PIL import Image

from distfrag import InputError, load_model, run
from distfrag.commands.predict import entries_in, predict
from distfrag.images.sources.listing import read_source
from distfrag.images.sources.rows import SIDES
from tests.sample import QUICK, QUICK_DEFAULT, load_images, pictures, save, write_classes
from tests.scenes import write_scenes

BOXES = [(0, 0, 30, 36), (30, 0, 60, 36), (60, 0, 90, 36)]


def write_photos(folder):
    """Write six photos of three subjects each. Give each subject's file name, label and box."""
    subjects = {(label, index): pixels for label, index, pixels in pictures(classes=3, each=8)}
    rows = []
    for index in range(6):
        labels = [f"class{(index + place) % 3}" for place in range(3)]
        save(folder / f"{index}.png", np.hstack([subjects[label, index] for label in labels]))
        rows += [(f"{index}.png", label, box) for label, box in zip(labels, BOXES, strict=True)]
    return rows


def write_csv(file, rows, header="path,label,left,top,right,bottom"):
    lines = [",".join(map(str, (name, label, *box))) for name, label, box in rows]
    file.write_text("\n".join([header, *lines]))
    return file


def coco(rows):
    names, labels = (sorted({row[column] for row in rows}) for column in (0, 1))
    return {
        "images": [{"id": 10 + i, "file_name": name} for i, name in enumerate(names)],
        "categories": [{"id": i, "name": label} for i, label in enumerate(labels)],
        "annotations": [
            {
                "image_id": 10 + names.index(name),
                "category_id": labels.index(label),
                "bbox": [left + 0.2, top, right - left, bottom - top],
            }
            for name, label, (left, top, right, bottom) in rows
        ],
    }


def write_json(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))
    return file


def listed(source):
    return [(entry.file.name, entry.label, entry.box) for entry in read_source(source)]


@pytest.mark.parametrize("seed", range(3))
def test_each_box_is_an_image_and_a_photos_boxes_stay_together(tmp_path, seed):
    rows = write_photos(tmp_path)
    images = load_images(write_csv(tmp_path / "m.csv", rows), split_seed=seed)
    found = zip(images.path, images.label, map(tuple, images.box.tolist()), strict=True)
    assert sorted(found) == sorted(rows)
    assert images.split.tolist() == ["train"] * 9 + ["test"] * 9
    assert len(set(zip(images.path, images.split, images.split_group, strict=True))) == 6
    assert len(set(images.split_group)) == 6


@pytest.mark.parametrize("options", [{"train_per_class": 1}, {"max_per_class": 2}])
def test_a_few_boxes_are_not_lost_to_the_test_side(tmp_path, options):
    rows = [(f"{c}/{i}.png", c, (1, 1, 29, 35) if i == 4 else ()) for c, i, _ in pictures()]
    images = load_images(write_csv(write_classes(tmp_path) / "m.csv", rows), **options)
    assert set(images.path[images.split == "train"]) == {name for name, _, box in rows if box}


def test_a_given_split_that_cuts_a_photo_is_pointed_out(tmp_path, caplog):
    rows = [(name, label, (*box, "train")) for name, label, box in write_photos(tmp_path)]
    rows[0] = (*rows[0][:2], (*BOXES[0], "test"))
    load_images(write_csv(tmp_path / "m.csv", rows, "path,label,left,top,right,bottom,split"))
    assert "photos on both sides, which can flatter the accuracy:\n  0.png" in caplog.text


@pytest.mark.parametrize(
    "header",
    [
        "path,label,left,top,right,bottom,score",
        "filename,class,xmin,ymin,xmax,ymax,width",
        "Image,Class Name,x_min,y_min,x_max,y_max",
        "file,category,x1,y1,x2,y2",
    ],
)
def test_the_usual_columns_are_read_in_silence(tmp_path, caplog, header):
    rows = write_photos(tmp_path)
    assert listed(write_csv(tmp_path / "m.csv", rows, header)) == rows
    assert not caplog.messages


def test_a_box_is_clipped_to_its_photo_and_a_row_may_have_none(tmp_path):
    rows = write_photos(tmp_path)
    rows[:3] = [("0.png", "class0", (-3, -2, 30, 36)), ("0.png", "class2", (60, 0, 95, 40))]
    rows[2:5] = [("1.png", "class1", ())]
    images = load_images(write_csv(tmp_path / "m.csv", rows))
    boxes = images.box[np.isin(images.path, ["0.png", "1.png"])].tolist()
    assert sorted(map(tuple, boxes)) == [BOXES[0], (0, 0, 90, 36), BOXES[2]]


@pytest.mark.parametrize(
    ("box", "header", "message"),
    [
        ((90, 0, 120, 36), "left,top,right,bottom", "90,0,120,36 lies outside its 90 x 36"),
        ((0.1, 0.2, 0.7, 1.02), "xmin,ymin,xmax,ymax", "line 2: .* is in fractions"),
        ((40, 0, 30, 36), "left,top,right,bottom", "positions, not sizes"),
        (BOXES[0], "x,y,width,height", "form that is not read: x, y, width, height"),
    ],
)
def test_a_box_that_cannot_be_used_is_explained(tmp_path, box, header, message):
    rows = write_photos(tmp_path)
    rows[0] = (*rows[0][:2], box)
    with pytest.raises(InputError, match=message):
        load_images(write_csv(tmp_path / "m.csv", rows, f"path,label,{header}"))


@pytest.mark.parametrize(
    ("photos", "file"),
    [
        (".", "_annotations.coco.json"),
        ("data", "labels.json"),
        ("images/default", "annotations/instances_default.json"),
        ("train2017", "annotations/instances_train2017.json"),
    ],
)
def test_coco_files_find_their_photos(tmp_path, photos, file):
    rows = write_photos(tmp_path / photos)
    if "train" in photos:
        write_photos(tmp_path / "val2017")
    source = write_json(tmp_path / file, coco(rows))
    assert listed(source) == rows
    assert {e.file.resolve().parent for e in read_source(source)} == {(tmp_path / photos).resolve()}
    assert not any(".." in entry.path for entry in read_source(source))


def test_predict_takes_a_coco_file_and_clips_its_boxes(tmp_path, reference):
    rows = [(n, label, (box[0], -2, *box[2:])) for n, label, box in write_photos(tmp_path)]
    entries = entries_in([str(write_json(tmp_path / "c.json", coco(rows)))])
    (batch,) = predict(load_model(reference), entries, None, 1)
    assert batch.recognition.label.tolist() == [label for _, label, _ in rows]


def test_boxes_for_another_size_of_photo_are_noticed(tmp_path, caplog):
    content = coco(write_photos(tmp_path))
    content["images"][0] |= {"width": 90, "height": 36}
    content["annotations"][0]["bbox"] = [0, 0, 60, 80]
    load_images(write_json(tmp_path / "c.json", content))
    assert "Was it drawn on another size of them?\n  0.png" in caplog.text
    content["images"][0] |= {"width": 36, "height": 90}
    with pytest.raises(InputError, match="drawn on 36 x 90 pixels, but upright it has 90 x 36"):
        load_images(write_json(tmp_path / "c.json", content))


def test_numbers_are_read_as_spreadsheets_write_them_unless_they_are_ambiguous(tmp_path):
    text = "path;label;left;top;right;bottom\na;x;\N{MINUS SIGN}2;1,75;30,2;40\nb;y;NA;NA;NA;NA"
    (tmp_path / "m.csv").write_text(text, "utf-8")
    assert listed(tmp_path / "m.csv") == [("a", "x", (-2, 2, 30, 40)), ("b", "y", ())]
    (tmp_path / "m.csv").write_text(text.replace("40", "1,200"), "utf-8")
    with pytest.raises(InputError, match=r"line 2: .*'1,200'"):
        listed(tmp_path / "m.csv")


def test_crowds_and_bare_photos_are_named_and_an_annotation_needs_no_box(tmp_path, caplog):
    rows = write_photos(tmp_path)
    content = coco(rows)
    content["annotations"][0]["iscrowd"] = 1
    del content["annotations"][1]["bbox"], content["annotations"][-3:]
    assert listed(write_json(tmp_path / "c.json", content)) == [(*rows[1][:2], ()), *rows[2:-3]]
    assert [m.splitlines()[1:] for m in caplog.messages] == [
        ["  annotations[0], in 0.png"],
        ["  5.png"],
    ]


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("annotations", {"image_id": 99}, r"annotations\[1\] has the image_id 99"),
        ("annotations", {"category_id": 99}, r"annotations\[1\] has the category_id 99"),
        ("annotations", {"bbox": [1, 2, 3]}, r"not in COCO's format \(annotations\[1\]\.bbox"),
        ("annotations", {"bbox": [0.1, 0.1, 0.5, 0.5]}, "in fractions"),
        ("images", {"id": 10}, "0.png and 1.png both have the id 10"),
    ],
)
def test_a_faulty_coco_file_names_the_fault(tmp_path, kind, change, message):
    content = coco(write_photos(tmp_path))
    content[kind][1] |= change
    with pytest.raises(InputError, match=message):
        read_source(write_json(tmp_path / "c.json", content))


@pytest.mark.slow
def test_boxes_of_one_class_are_refused_with_a_way_to_a_finder(tmp_path):
    manifest, boxes = write_scenes(tmp_path, each=3)
    manifest.write_text(re.sub(r",class\d,", ",thing,", manifest.read_text()))
    with pytest.raises(InputError, match="labelled 'none', and give --background none"):
        load_images(manifest)
    assert boxes["class0/1.png"][0] > 60
    manifest.write_text(manifest.read_text() + "class0/1.png,none,train,0,0,60,110\n")
    run(manifest, tmp_path / "run", **QUICK_DEFAULT, background="none", search="near", until="fit")
    (found,) = load_model(tmp_path / "run").locate(tmp_path / "class2/2.png")
    assert found.label == "thing"
    assert found.box == pytest.approx(boxes["class2/2.png"], abs=6)


@pytest.mark.parametrize("train_on_crops", [False, True])
def test_the_rows_of_one_photo_are_told_apart_by_their_boxes(tmp_path, train_on_crops):
    rows = write_photos(tmp_path)
    lines = ["path,label,split,left,top,right,bottom"]
    for name, label, box in rows:
        if name != "0.png" and train_on_crops:
            Image.open(tmp_path / name).crop(box).save(tmp_path / f"{label}-{name}")
            lines.append(f"{label}-{name},{label},train,,,,")
        else:
            side = "test" if name == "0.png" else "train"
            lines.append(f"{name},{label},{side},{','.join(map(str, box))}")
    (tmp_path / "m.csv").write_text("\n".join(lines))
    run(tmp_path / "m.csv", tmp_path / "run", **QUICK)
    said = csv.DictReader((tmp_path / "run/predictions.csv").read_text().splitlines())
    boxes = [(row["path"], row["label"], tuple(int(row[side]) for side in SIDES)) for row in said]
    assert boxes == [row for row in rows if row[0] == "0.png"]
    assert (tmp_path / "run/suspects.csv").read_text().splitlines()[0].endswith(",".join(SIDES))
