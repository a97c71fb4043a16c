"""The boxes that a finder found, in a real browser."""

import csv

import numpy as np
from playwright.sync_api import expect

import distfrag
from tests.report.sample import address_of, drawn_box, path_of
from tests.sample import QUICK_DEFAULT, save
from tests.scenes import SIZE, clutter, write_scenes


def test_found_boxes_lie_on_their_photos_with_the_least_sure_first(visit, tmp_path):
    manifest, _ = write_scenes(tmp_path)
    save(tmp_path / "<i>empty.png", np.asarray(clutter(np.random.default_rng(5))))
    manifest.write_text(manifest.read_text() + "<i>empty.png,class0,test,,,,\n")
    metrics = distfrag.run(manifest, tmp_path / "run", **QUICK_DEFAULT)
    page = visit(tmp_path / "run")
    expect(page.locator(".figure")).to_have_text(f"{metrics['accuracy']:.1%}")
    expect(page.locator("#accuracy")).to_contain_text("In 1 of the others, no subject was found")
    expect(page.locator("#boxes h2")).to_contain_text("found in 9 of 10 photos")
    expect(page.locator("#boxes li")).to_have_text(["<i>empty.png"])

    table = (tmp_path / "run" / address_of(page, "#boxes p a")).read_text().splitlines()
    rows = [row for row in csv.DictReader(table) if row["score"]]
    lost, *others = page.locator("#boxes .picture").all()
    expect(lost.locator(".box")).to_have_css("border-top-style", "dashed")
    for picture, row in zip(others, rows[1:], strict=True):
        assert row["path"].endswith(path_of(picture))
        box = [int(row[side]) for side in ("left", "top", "right", "bottom")]
        np.testing.assert_allclose(drawn_box(picture, SIZE[0]), box, atol=1)
    lost.click()
    expect(page.locator("dialog h2")).to_have_text("<i>empty.png")
    expect(page.locator("#view")).to_contain_text("No subject was found")
