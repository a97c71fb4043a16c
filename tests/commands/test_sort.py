import shutil
import unicodedata

import numpy as np
import pytest

from distfrag import InputError
from distfrag.commands.file_names import folder_names
from distfrag.commands.predict import entries_in
from distfrag.commands.sort import Sorter
from distfrag.model.recognition import Recognition
from tests.sample import files, write_classes

LABELS = ["ann", "bob"]


def said(labels, probability=0.99, familiar=None):
    guess, each = np.array(labels), np.ones(len(labels))
    known = np.ma.masked_all(len(labels), bool) if familiar is None else np.array(familiar)
    boxes = np.tile([0, 0, 9, 9], (len(labels), 1))
    return Recognition(guess, each * probability, guess, each, known, guess, each, boxes)


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return [root / name for name in contents]


def test_unsure_and_unfamiliar_images_are_set_apart(tmp_path):
    given = write(tmp_path, {"1.jpg": b"1", "2.jpg": b"2", "3.jpg": b"3"})
    sorter = Sorter(tmp_path / "out", LABELS)
    sorter.sort(given, said(["ann", "ann", "bob"], [0.95, 0.6, 0.99], [True, True, False]))
    expected = {"ann/1.jpg": b"1", "_doubtful/ann/2.jpg": b"2", "_doubtful/bob/3.jpg": b"3"}
    assert files(tmp_path / "out") == expected
    assert (sorter.copied, sorter.doubtful, sorter.present) == (3, 2, 0)
    assert (tmp_path / "out/ann/1.jpg").stat().st_mtime_ns == given[0].stat().st_mtime_ns


def test_a_photo_without_a_subject_is_doubtful_and_has_no_label(tmp_path):
    given, nothing = write(tmp_path, {"1.jpg": b"1"}), said([""], np.nan)
    nothing.box[:] = 0
    for copied in (1, 0):
        (sorter := Sorter(tmp_path / "out", LABELS)).sort(given, nothing)
        assert (files(tmp_path / "out"), sorter.doubtful) == ({"_doubtful/1.jpg": b"1"}, copied)


def test_nothing_is_replaced_and_a_second_call_respects_corrections(tmp_path):
    out = tmp_path / "out"
    write(out, {"ann/1.jpg": b"mine"})
    given = write(tmp_path, {"a/1.jpg": b"a", "b/1.jpg": b"b", "c/1.jpg": b"b", "2.jpg": b"2"})
    Sorter(out, LABELS).sort(given, said(["ann"] * 4))
    assert sorted(files(out).values()) == [b"2", b"a", b"b", b"mine"]
    assert files(out)["ann/1.jpg"] == b"mine"

    (out / "bob").mkdir()
    (out / "ann/2.jpg").rename(out / "bob/2.jpg")
    before, again = files(tmp_path), Sorter(out, LABELS)
    again.sort(given[::-1], said(["ann"] * 4))
    assert (files(tmp_path), again.present) == (before, 4)


def test_a_link_in_the_way_is_not_written_through(tmp_path):
    (tmp_path / "out/ann").mkdir(parents=True)
    (tmp_path / "out/ann/1.jpg").symlink_to(tmp_path / "elsewhere")
    Sorter(tmp_path / "out", LABELS).sort(write(tmp_path, {"1.jpg": b"1"}), said(["ann"]))
    assert not (tmp_path / "elsewhere").exists()
    assert list(files(tmp_path / "out").values()) == [b"1"]


def test_a_failed_copy_leaves_nothing(tmp_path, monkeypatch):
    def full(source, target):
        target.write(b"part")
        raise OSError("No space left")

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(OSError, match="No space"):
        Sorter(tmp_path / "out", LABELS).sort(write(tmp_path, {"1.jpg": b"1"}), said(["ann"]))
    assert not files(tmp_path / "out")


def test_every_label_gets_its_own_folder_inside(tmp_path):
    labels = ["..", ".", "../up", f"{tmp_path}/x", "a\\b", "a/b", "a_b", "C:", "nul.txt", "ann."]
    labels += ["ann", "Ann", "Zoë", unicodedata.normalize("NFD", "Zoë"), "_Doubtful", "", "李" * 99]
    labels += [folder_names(["a/b"])["a/b"], "unknown", "Jo Doe"]
    given = write(tmp_path / "in", {f"{n}.jpg": bytes([n]) for n in range(len(labels))})
    Sorter(tmp_path / "out", labels).sort(given, said(labels))
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}
    names = [file.parent.name for file in tmp_path.glob("out/*/*.jpg")]
    folded = {unicodedata.normalize("NFC", name).casefold().strip(". ") for name in names}
    assert len(folded - {"_doubtful", "nul.txt"}) == len(labels)
    assert {"unknown", "Jo Doe"} <= set(names)


def test_copies_are_not_sorted_again_unless_they_are_named(tmp_path):
    write_classes(tmp_path, classes=1, each=2)
    sorter = Sorter(write_classes(tmp_path / "out", classes=1, each=3), LABELS)
    for given, count in (([str(tmp_path)], 2), ([str(tmp_path / "out/class0")], 3)):
        assert len(list(sorter.without_copies(entries_in(given), given))) == count
    with pytest.raises(InputError, match="is a file"):
        Sorter(tmp_path / "class0/0.png", LABELS)
