"""The report's parts, pairs, mistakes and suspect labels, in a real browser."""

import json
import shutil

import numpy as np
import pytest
import zarr
from playwright.sync_api import expect

import distfrag
from distfrag.model.part_matches import kept_apart, locate_parts
from distfrag.report import classes
from distfrag.report.page import render
from distfrag.store.folder import existing
from tests.report.sample import LABELS, SETTINGS, address_of, drawn_box, path_of, serially
from tests.sample import QUICK_DEFAULT, pictures, save, write_manifest


def test_a_class_shows_its_parts_with_boxes_only_on_the_photos_that_have_them(visit, run):
    page, model = visit(run), distfrag.load_model(run)
    page.locator("#classes .tile", has_text=LABELS[2]).click()
    rows, width = model.parts.of(LABELS[2]), model.framing.width
    expect(page.locator(".part p")).to_have_text([*map(model.parts.sentence, rows)])
    assert len(rows)
    store = existing(run)[0]
    paths, pixels = store.read("images/path").tolist(), store.read("images/pixels")
    for row, shown in zip(rows, page.locator(".part .context").all(), strict=True):
        source, *others = shown.locator(".picture").all()
        assert path_of(source) == model.sources.path[model.parts.source[row]]
        np.testing.assert_allclose(drawn_box(source, width), model.parts.box[row], atol=0.6)
        for picture in others:
            match = locate_parts(model, rows, pixels[[paths.index(path_of(picture))]])
            cut_here = model.sources.path[model.parts.source[rows]] == path_of(picture)
            match.box[cut_here, 0], match.found[cut_here] = model.parts.box[rows[cut_here]], True
            match = kept_apart(model, rows, match)[rows == row]
            assert match.found.all()
            np.testing.assert_allclose(drawn_box(picture, width), match.box[0, 0], atol=0.6)


def test_with_many_classes_a_part_is_shown_where_it_was_cut(visit, run, tmp_path, monkeypatch):
    monkeypatch.setattr(classes, "_MOST_SOUGHT", 2)
    model, metrics = distfrag.load_model(run), json.loads((run / "metrics.json").read_bytes())
    (tmp_path / "report.html").write_bytes(render(existing(run)[0], metrics, serially))
    page, rows = visit(tmp_path), model.parts.of(LABELS[2])
    page.locator("#classes .tile", has_text=LABELS[2]).click()
    expect(page.locator(".context .picture")).to_have_count(len(rows))
    for row, picture in zip(rows, page.locator(".context .picture").all(), strict=True):
        assert path_of(picture) == model.sources.path[model.parts.source[row]]
        box = drawn_box(picture, model.framing.width)
        np.testing.assert_allclose(box, model.parts.box[row], atol=0.6)


def test_classes_that_do_not_differ_get_no_part(visit, tmp_path):
    for _, index, pixels in pictures(classes=1, each=24):
        save(tmp_path / f"in/{'ab'[index % 2]}/{index}.png", pixels)
    distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT, train_per_class=10)
    page = visit(tmp_path / "run")
    expect(page.locator("#classes .tile")).to_contain_text(["no part beats chance"] * 2)
    expect(page.locator("#classes .box")).to_have_count(0)


def test_a_pair_that_only_test_images_confuse_is_mapped_too(visit, tmp_path):
    manifest = write_manifest(tmp_path / "in", train=6, each=10)
    distfrag.run(manifest, tmp_path / "run", **QUICK_DEFAULT)
    (mapped,) = existing(tmp_path / "run")[0].read("differences/label").tolist()
    one, other = sorted({f"class{label}" for label in range(4)} - set(mapped))
    text = manifest.read_text()
    for index in (8, 9):
        text = text.replace(f"{one}/{index}.png,{one}", f"{one}/{index}.png,{other}")
    manifest.write_text(text)
    distfrag.run(manifest, tmp_path / "run", **QUICK_DEFAULT, overwrite=True)
    assert existing(tmp_path / "run")[0].read("differences/label").tolist() == [mapped]
    page = visit(tmp_path / "run")
    page.locator("#confusions .tile", has_text="2 mistakes in testing").click()
    expect(page.locator("dialog h2")).to_have_text(f"{one} and {other}")
    expect(page.locator("dialog")).to_contain_text("They differ by more than chance")


def test_a_pair_with_no_mistake_and_no_difference_is_not_listed(visit, run, tmp_path):
    arrays = zarr.open_group(shutil.copytree(run, tmp_path / "run") / "run.zarr")
    arrays["differences/contrast"].with_config({"write_empty_chunks": True})[:] = 0
    (tmp_path / "run/report.html").unlink()
    distfrag.run(run.parent / "images.csv", tmp_path / "run", **SETTINGS)
    page = visit(tmp_path / "run")
    assert all("mistake" in text for text in page.locator("#pairs .tile").all_inner_texts())
    page.click("#pairs .tile")
    expect(page.locator("dialog")).to_contain_text("No place differs by more than chance")
    expect(visit(run).locator("#close-pairs .tile").first).to_contain_text("never confused")


@pytest.mark.parametrize(("search", "maps"), [("near", 2), ("anywhere", 1), ("turned", 1)])
def test_a_pair_has_a_map_on_each_mean_image_or_else_on_one_photo(tmp_path, search, maps):
    manifest = write_manifest(tmp_path / "in", train=6, each=8, classes=2)
    distfrag.run(manifest, tmp_path / "run", **QUICK_DEFAULT, search=search, pairs="all")
    page = (tmp_path / "run/report.html").read_text()
    data = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    assert [len(pair["maps"]) for pair in data["pairs"]] == [maps]


def test_the_listed_pairs_are_the_mapped_ones_and_open_on_both_classes(visit, run):
    page, mapped = visit(run), existing(run)[0].read("differences/label").tolist()
    listed = page.evaluate(
        "JSON.parse(document.getElementById('data').text).pairs.map((pair) => pair.classes)"
    )
    assert sorted(distfrag.load_model(run).classes[listed].tolist()) == sorted(mapped)
    page.locator("#confusions .tile", has_text="1 mistake in testing").click()
    expect(page.locator("dialog")).to_contain_text("They differ by more than chance")
    assert set(page.locator("dialog h4").all_text_contents()) == set(LABELS[2:4])
    expect(page.locator("dialog .four img")).to_have_count(8)
    expect(page.locator("dialog img[alt='What differs']").first).to_be_visible()
    page.locator("dialog .tile", has_text="taken for").click()
    expect(page.locator("dialog h2")).to_have_text(f"{LABELS[2]}, taken for {LABELS[3]}")


def test_a_mistake_shows_both_classes_their_own_evidence_and_totals_that_add_up(visit, run):
    page, model = visit(run), distfrag.load_model(run)
    page.click("#mistakes .tile")
    expect(page.locator("dialog h4")).to_have_text(LABELS[2:4])
    expect(page.locator("dialog .four img")).to_have_count(8)
    expect(page.locator("dialog")).to_contain_text("cut from a third class counts too")

    cells = [
        text.split(" for ") for text in page.locator(".totals td:last-child").all_inner_texts()
    ]
    *terms, total = (float(size) * (1 if name == LABELS[3] else -1) for size, name in cells)
    said = model.recognise(run.parent / "class3/9.png")
    scores = dict(zip(model.classes, said.scores[0], strict=True))
    assert total == pytest.approx(scores[LABELS[3]] - scores[LABELS[2]], abs=1e-3)
    assert sum(terms) == pytest.approx(total, abs=3e-3)

    sources = page.locator(".evidence a:first-of-type .picture").all()
    assert len(sources) >= 3
    for picture in sources:
        path = path_of(picture)
        assert path.startswith(("class2/", "class3/"))
        own = model.fragments[model.sources.path[model.fragments.source] == path]
        assert np.abs(own.boxes() - drawn_box(picture, model.framing.width)).max(1).min() < 0.6


def test_without_test_images_a_mistake_and_a_suspect_label_have_their_pictures(visit, tmp_path):
    manifest = write_manifest(tmp_path / "in", train=8, each=8)
    manifest.write_text(manifest.read_text().replace("class3/7.png,class3", "class3/7.png,class2"))
    distfrag.run(manifest, tmp_path / "run", **QUICK_DEFAULT)
    page = visit(tmp_path / "run")
    expect(page.locator("#accuracy")).to_contain_text("There are no test images")
    expect(page.locator("#accuracy")).to_contain_text("cross-validated estimate")
    expect(page.locator("#confusions .tile")).to_contain_text("in cross-validation")
    page.click("#mistakes .tile")
    expect(page.locator("dialog .subject img")).to_have_attribute("alt", "class3/7.png (class2)")
    expect(page.locator("dialog h4")).to_have_text(["class2", "class3"])
    expect(page.locator("dialog .four img")).to_have_count(8)

    page.go_back()
    expect(page.locator("#suspects h2")).to_have_text("1 of 32 training labels may be wrong")
    assert (tmp_path / "run" / address_of(page, "#suspects p a")).is_file()
    page.click("#suspects .tile")
    expect(page.locator("dialog h2")).to_have_text("Labelled class2, but more like class3")
    expect(page.locator("dialog .subject")).to_contain_text("class3/7.png")
