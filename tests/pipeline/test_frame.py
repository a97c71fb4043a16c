import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag import InputError
from distfrag.images.boxes import overlap
from distfrag.stages import frame
from jobs.outputs import assert_same_result, stamps
from tests.sample import QUICK_DEFAULT, command, files, pictures, save
from tests.scenes import clutter, paste, write_scenes

pytestmark = pytest.mark.slow  # learning a finder takes seconds

OPTIONS = QUICK_DEFAULT | {"pairs": 0, "search": "near"}
SIDES = ("left", "top", "right", "bottom")
#: New pictures of each class.
NEW = {label: pixels for label, _, pixels in pictures(classes=3, each=5)}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def fits(box, truth):
    return overlap(np.array(box, float), np.array(truth, float)) > 0.75


def box_of(row):
    return [int(row[side]) for side in SIDES]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    manifest, boxes = write_scenes(tmp_path_factory.mktemp("photos"))
    save(manifest.parent / "empty.png", np.asarray(clutter(np.random.default_rng(5))))
    manifest.write_text(manifest.read_text() + "empty.png,class0,test,,,,\n")
    return manifest, boxes


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    distfrag.run(source[0], out := tmp_path_factory.mktemp("framed"), **OPTIONS)
    return out


@pytest.fixture(scope="module")
def model(run):
    return distfrag.load_model(run)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """A photo with three subjects: of a usual size, larger, and much smaller."""
    photo = clutter(np.random.default_rng(7), (330, 180))
    places = ((5, 20), 1.7), ((100, 30), 3.6), ((260, 100), 1.2)
    boxes = {label: paste(photo, NEW[label], *at) for label, at in zip(NEW, places, strict=True)}
    return save(tmp_path_factory.mktemp("crowd") / "crowd.png", np.asarray(photo)), boxes


def test_rows_without_a_box_are_framed_and_given_boxes_are_kept(source, run):
    images = distfrag.open_run(run)["images"]
    for path, box in zip(images["path"].values, images["box"].values, strict=True):
        truth = source[1][path]
        assert tuple(box) == truth if path[-5] in "01" else fits(box, truth)


def test_a_photo_without_the_subject_is_listed_and_counts_as_a_mistake(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["finder"]["not_found"] == ["empty.png"]
    assert metrics["accuracy"] == 6 / 7
    assert (run / "predictions.csv").read_text().endswith("empty.png,class0,unknown,,,,,\n")


def test_locate_gives_every_subject_also_at_sizes_that_training_lacked(model, crowd):
    found = model.locate(crowd[0])
    assert sorted(each.label for each in found) == sorted(crowd[1])
    assert all(fits(each.box, crowd[1][each.label]) for each in found)
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    assert model.locate(Image.open(crowd[0]), top=5)[:3] == found


def test_a_large_photo_gives_boxes_in_its_own_pixels(model, crowd, tmp_path):
    Image.open(crowd[0]).resize((3300, 1800)).save(tmp_path / "large.jpg")
    found = {each.label: each.box for each in model.locate(tmp_path / "large.jpg")}
    assert all(fits(np.divide(found[label], 10), box) for label, box in crowd[1].items())


def test_a_model_frames_photos_takes_crops_whole_and_says_when_it_finds_nothing(source, model):
    root, boxes = source[0].parent, source[1]
    crop = Image.open(root / "class2/4.png").crop(boxes["class2/4.png"])
    enlarged = crop.resize((400, 480))
    said = model.recognise([root / "class1/4.png", crop, enlarged, root / "empty.png"])
    assert said.label.tolist() == ["class1", "class2", "class2", "unknown"]
    assert fits(said.box[0], boxes["class1/4.png"])
    assert said.box[1:].tolist() == [[0, 0, *crop.size], [0, 0, 400, 480], [0, 0, 0, 0]]
    assert np.isnan(said.probability[3])
    assert model.locate(root / "empty.png") == []


def test_a_crop_is_taken_whole_even_if_the_finder_does_not_know_its_subject(run, model):
    random = np.random.default_rng(3)
    sizes = [(55, 66), (70, 66), (75, 90), (150, 110), (110, 150), (600, 440)]
    images = [clutter(random, size) for size in sizes]
    assert model.recognise(images).found.tolist() == [True] * 3 + [False] * 3
    assert distfrag.load_model(run, crop="none").recognise(images).found.all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (2000, 3), (9, 9)])
def test_images_of_odd_shapes_have_no_subject(model, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert model.locate(image) == []
    assert len(model.predict(image)) == 1


def test_a_model_without_a_finder_says_how_to_train_one(graded):
    with pytest.raises(InputError, match="--background"):
        distfrag.load_model(graded).locate(NEW["class0"])


def test_the_commands_report_boxes(source, run, crowd, tmp_path):
    photo, empty = source[0].parent / "class1/4.png", source[0].parent / "empty.png"
    found = rows_of(command("find", run, crowd[0], empty, "--out", tmp_path / "drawn").stdout)
    assert list(found[0]) == ["path", *SIDES, "score", "label", "probability"]
    assert len(found) == 3
    assert all(fits(box_of(row), crowd[1][row["label"]]) for row in found)
    assert sorted(files(tmp_path / "drawn")) == ["crowd.png", "empty.png"]
    assert len(rows_of(command("find", run, empty, "--top", 2).stdout)) == 2

    done = command("predict", run, photo, empty)
    first, second = rows_of(done.stdout)
    assert fits(box_of(first), source[1]["class1/4.png"])
    assert (second["label"], second["probability"], second["left"]) == ("unknown", "", "")
    assert "empty.png: no subject is found" in done.stderr
    assert "left" not in command("predict", run, empty, "--crop", "none").stdout

    command("explain", run, photo, "--out", tmp_path / "why.png")
    assert json.loads((tmp_path / "why.json").read_text())["box"] == box_of(first)
    assert "no subject" in command("explain", run, empty, "--out", tmp_path / "no.png").stderr


def test_the_boxes_are_a_manifest_with_the_least_sure_first(run, tmp_path):
    rows = rows_of((run / "boxes.csv").read_text())
    assert rows[0]["path"].endswith("/empty.png")
    assert rows[0]["left"] == ""
    scores = [float(row["score"]) for row in rows if row["score"]]
    assert len(scores) == 10
    assert scores == sorted(scores)
    again = distfrag.load_images(run / "boxes.csv", exclude="empty.png", frame=False, **OPTIONS)
    assert again.box.tolist() == distfrag.open_run(run)["images/box"].values.tolist()
    with pytest.raises(InputError, match="its own source"):
        distfrag.run(run / "boxes.csv", run, overwrite=True)


def test_lost_boxes_alone_are_found_again(source, run, tmp_path, monkeypatch):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "run.zarr/frames/box/c/3/0").unlink()
    kept = stamps(tmp_path / "run.zarr/frames/box") | stamps(tmp_path / "run.zarr/scores")
    monkeypatch.setattr(frame, "learn_finder", None)
    distfrag.run(source[0], tmp_path, **OPTIONS)
    now = stamps(tmp_path / "run.zarr/frames/box") | stamps(tmp_path / "run.zarr/scores")
    assert kept.items() < now.items()
    assert_same_result(run, tmp_path)


def test_test_photos_never_influence_the_model_and_redo_no_training(source, run, tmp_path):
    fewer = source[0].with_name("fewer.csv")
    lines = source[0].read_text().splitlines()
    fewer.write_text("\n".join(line for line in lines if "/3.png" not in line))
    distfrag.run(fewer, tmp_path, **OPTIONS)
    assert (tmp_path / "model.distfrag").read_bytes() == (run / "model.distfrag").read_bytes()
    kept = stamps(tmp_path / "run.zarr/scores")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frame, "learn_finder", None)
        distfrag.run(source[0], tmp_path, **OPTIONS, overwrite=True)
    assert stamps(tmp_path / "run.zarr/scores") == kept
    assert_same_result(run, tmp_path)


def test_processes_and_a_reused_run_give_the_same_result(source, run, tmp_path):
    distfrag.run(source[0], tmp_path / "a", **OPTIONS, scheduler="processes", workers=2)
    assert_same_result(run, tmp_path / "a")
    distfrag.run(source[0], tmp_path / "b", **OPTIONS, reuse=run)
    assert_same_result(run, tmp_path / "b", but=("scores",))


def test_a_box_a_class_in_a_manifest_without_a_split_is_enough(tmp_path):
    manifest, _ = write_scenes(tmp_path / "in", boxed=1, split=False)
    metrics = distfrag.run(manifest, tmp_path / "run", **OPTIONS)
    assert (metrics["accuracy"], metrics["finder"]["photos"]) == (1, 12)


def test_upright_subjects_get_an_upright_finder_by_default(tmp_path):
    manifest, _ = write_scenes(tmp_path / "in")
    assert not distfrag.run(manifest, tmp_path / "run", until="frame")["finder"]["turned"]


def test_one_box_finds_the_other_peoples_heads(data, tmp_path):
    rows = [r for r in rows_of((data / "rooms.csv").read_text()) if r["split"] == "train"][:18]
    lines = [f"{data / row['path']},{row['label']},train,,,," for row in rows]
    lines[0] = lines[0][:-3] + ",".join(rows[0][side] for side in SIDES)
    (tmp_path / "in.csv").write_text("\n".join(["path,label,split," + ",".join(SIDES), *lines]))
    images = distfrag.load_images(tmp_path / "in.csv", search="near")
    truth = {row["path"].split("/")[-1]: box_of(row) for row in rows}
    found = {path.split("/")[-1]: box for path, box in zip(images.path, images.box, strict=True)}
    assert sum(overlap(box, np.array(truth[name])) > 0.6 for name, box in found.items()) >= 16


def test_an_unboxed_copy_of_a_training_photo_is_not_tested(tmp_path):
    manifest, _ = write_scenes(tmp_path)
    shutil.copy(tmp_path / "class0/0.png", tmp_path / "copy.png")
    manifest.write_text(manifest.read_text() + "copy.png,class0,test,,,,\n")
    images = distfrag.load_images(manifest, **OPTIONS)
    assert images.path[images.split == "duplicate"].tolist() == ["copy.png"]


def test_a_run_on_crops_tests_whole_photos_as_its_model_predicts_them(source, tmp_path):
    random, rows = np.random.default_rng(0), ["path,label,split"]
    for label, index, pixels in pictures(classes=3, each=3):
        rows.append(f"{save(tmp_path / f'{label}-{index}.png', pixels)},{label},train")
        none = save(tmp_path / f"no-{label}-{index}.png", np.asarray(clutter(random, (90, 70))))
        rows.append(f"{none},none,{'train' if index else 'test'}")
    rows += [f"{source[0].parent}/class{n}/4.png,class{n},test" for n in range(3)]
    (tmp_path / "in.csv").write_text("\n".join(rows))
    distfrag.run(tmp_path / "in.csv", tmp_path / "run", background="none", **OPTIONS)
    tested = [row["predicted"] for row in rows_of((tmp_path / "run/predictions.csv").read_text())]
    files = [source[0].parent / f"class{n}/4.png" for n in range(3)]
    said = distfrag.load_model(tmp_path / "run").recognise(files)
    assert tested == [*said.label, "none", "none", "none"]
    framed = distfrag.open_run(tmp_path / "run")["frames/box"].values[:3]
    assert framed.tolist() == said.box.tolist()
    assert all(fits(box, source[1][f"class{n}/4.png"]) for n, box in enumerate(framed))


def test_crops_of_one_class_and_a_background_class_train_a_finder(crowd, tmp_path):
    random = np.random.default_rng(0)
    for label, index, pixels in pictures(classes=3, each=4):
        save(tmp_path / f"in/thing/{label}-{index}.png", pixels)
        save(tmp_path / f"in/none/{label}-{index}.png", np.asarray(clutter(random, (90, 70))))
    with pytest.raises(InputError, match="--background names 'nothing'"):
        distfrag.run(tmp_path / "in", tmp_path / "run", background="nothing")
    distfrag.run(
        tmp_path / "in", tmp_path / "run", background="none", train_per_class="all", **OPTIONS
    )
    model = distfrag.load_model(tmp_path / "run")
    found = sorted(model.locate(crowd[0]))
    assert [each.label for each in found] == ["thing"] * 3
    assert all(map(fits, (each.box for each in found), crowd[1].values(), strict=True))
    images = [crowd[0], NEW["class0"], clutter(random), clutter(random, (30, 36))]
    assert model.predict(images).tolist() == ["thing", "thing", "none", "none"]


def test_a_subject_at_any_angle_is_learnt_from_upright_boxes(tmp_path):
    random, rows, boxes = np.random.default_rng(2), [], {}
    for label, index, pixels in pictures(classes=2, each=6):
        subject = Image.fromarray(pixels).resize((45, 54)).convert("LA")
        subject = subject.rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
        photo, (x, y) = clutter(random, (120, 100)), random.integers(0, (48, 28)).tolist()
        photo.paste(subject, (x, y), subject)
        save(tmp_path / (path := f"{label}-{index}.png"), np.asarray(photo))
        boxes[path] = x, y, x + subject.width, y + subject.height
        given = f"train,{','.join(map(str, boxes[path]))}" if index < 3 else "test,,,,"
        rows.append(f"{path},{label},{given}\n")
    (tmp_path / "in.csv").write_text("path,label,split,left,top,right,bottom\n" + "".join(rows))
    metrics = distfrag.run(tmp_path / "in.csv", tmp_path / "run", **QUICK_DEFAULT, until="frame")
    assert metrics["finder"]["turned"]
    frames = distfrag.open_run(tmp_path / "run")["frames"]
    assert all(map(fits, frames["box"].values, map(boxes.get, frames["path"].values), strict=True))


def test_a_damaged_finder_is_refused(run, tmp_path):
    arrays = dict(np.load(run / "model.distfrag"))
    arrays["finder/fragments/left"] += 40
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match="its finder is impossible"):
        distfrag.load_model(tmp_path / "model.npz")


def test_a_split_is_known_as_drawn_and_other_settings_name_what_they_would_replace(tmp_path):
    manifest, _ = write_scenes(tmp_path / "in", split=False)
    assert distfrag.run(manifest, tmp_path / "run", **OPTIONS, until="score")["split_drawn"]
    with pytest.raises(InputError, match=r"holds boxes\.csv made with .*another --out\.$"):
        distfrag.run(manifest, tmp_path / "run", **OPTIONS, split_seed=1)
    with pytest.raises(InputError, match=r"\(frame was True, now False\)"):
        distfrag.run(manifest, tmp_path / "other", **OPTIONS, frame=False, reuse=tmp_path / "run")


def test_an_estimator_takes_one_of_its_classes_as_the_background():
    random = np.random.default_rng(0)
    labels, _, crops = zip(*pictures(classes=2, each=4), strict=True)
    empty = [clutter(random, (90, 70)) for _ in range(4)]
    settings = {"background": "none", "search": "near"}
    model = distfrag.FragmentClassifier(**QUICK_DEFAULT, settings=settings)
    with pytest.raises(InputError, match="'none', which is no class"):
        model.fit(crops, labels)
    model.fit([*crops, *empty], [*labels, *["none"] * 4])
    images = [crops[-1], np.zeros((110, 150), np.uint8)]
    assert model.predict(images).tolist() == ["class1", "none"]
    assert model.predict_proba(images).argmax(axis=1).tolist() == [1, 2]
