"""What the report says and shows, in a real browser."""

import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

import distfrag
from tests.report.sample import LABELS
from tests.sample import QUICK, write_manifest

MEAN_COLOUR = """(image) => {
  const context = new OffscreenCanvas(8, 8).getContext("2d");
  context.drawImage(image, 0, 0, 8, 8);
  return [...context.getImageData(4, 4, 1, 1).data];
}"""


def test_the_first_screen_says_how_well_and_by_what(visit, run):
    page = visit(run)
    expect(page.locator("#accuracy")).to_contain_text("14 of 15 test images")
    expect(page.locator("#accuracy")).to_contain_text("70.2% to 98.8%")
    expect(page.locator("#accuracy")).to_contain_text("2 of the 6 classes were not tested")
    expect(page.locator("#borders")).to_contain_text("a thin strip round the edge of each image")
    for selector in (".figure", ".where img", "#classes .box"):
        expect(page.locator(selector).first).to_be_in_viewport()
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_it_names_its_data_and_date(visit, run):
    page = visit(run)
    expect(page.locator("main > header")).to_contain_text("images.csv · 36 training images")
    assert page.title().startswith("images.csv")
    written = datetime.fromisoformat(page.locator("main time").get_attribute("datetime"))
    saved = datetime.fromtimestamp((run / "report.html").stat().st_mtime, UTC)
    assert abs(saved - written).total_seconds() < 60
    expect(page.locator("main time")).to_contain_text(f"{written:%B %Y}")


def test_labels_and_file_names_stay_text(visit, run):
    page = visit(run)
    assert set(page.locator("#classes .tile b").all_text_contents()) > set(LABELS[:4])
    expect(page.locator("#run")).to_contain_text("<i>copy.png repeats class0/0.png")
    expect(page.locator("#run")).to_contain_text("class1/9.png: it is damaged")
    page.locator("#classes .tile", has_text=LABELS[0]).click()
    page.click("dialog .duplicate")
    expect(page.locator("dialog h2")).to_have_text("<i>copy.png")
    assert page.locator("i, b b, a b b").count() == 0


def test_long_names_are_shortened_so_that_they_still_differ(visit, run):
    names = visit(run).locator("#classes .tile b", has_text="a very long")
    assert [name.split()[-1] for name in names.all_inner_texts()] == ["female", "male"]
    assert names.evaluate_all(
        "(all) => all.every((b) => b.scrollHeight <= b.clientHeight && b.innerText.length < 50)"
    )


def test_search_ignores_accents_case_and_separators_and_says_when_it_finds_nothing(visit, run):
    page = visit(run)
    for query in ("zoe\u0308", "Zoe 李", "entree", "ENTRÉE zoe"):
        page.fill("#classes input", query)
        expect(page.locator("#classes .tile b")).to_have_text([LABELS[2]])
    page.fill("#images input", "entree 3.png")
    expect(page.locator("#images .tile")).to_have_count(1)
    for section, noun in (("#classes", "class"), ("#images", "image")):
        page.fill(f"{section} input", "<b>zebra")
        status = page.locator(f"{section} [role=status]")
        expect(status).to_have_text(f"No {noun} matches “<b>zebra”.")


def test_pictures_are_in_colour(visit, run):
    page = visit(run)
    for section in ("#classes", "#mistakes", "#images"):
        red, green, blue, _ = page.locator(f"{section} img").first.evaluate(MEAN_COLOUR)
        np.testing.assert_allclose([green / red, blue / red], [0.6, 0.5], atol=0.1)


def test_the_sheet_is_grouped_by_class(visit, run):
    groups = visit(run).locator("#images .group")
    expect(groups).to_have_count(len(LABELS))
    own = groups.filter(has_text=LABELS[1]).locator("img")
    names = own.evaluate_all("(all) => all.map((image) => image.alt)")
    assert names == [f"class1/{index}.png ({LABELS[1]})" for index in range(9)]


def test_each_channel_has_one_name(visit, run):
    page, channels = visit(run), set(distfrag.load_model(run).framing.channels)
    summary = page.locator("#channels summary").inner_text()
    assert set(re.findall(r"(?:compare|,) (.+?) \(\d+%\)", summary)) == channels
    assert set(page.locator("#channels th").all_text_contents()) == channels
    assert {t.split(",")[0] for t in page.locator("#shared small").all_inner_texts()} <= channels


@pytest.mark.parametrize(("area", "words"), [(0.99996, "above 0.9999. It"), (0.99989, "0.9998.")])
def test_an_area_is_not_rounded_up_to_one_above_mistakes(visit, run, tmp_path, area, words):
    text = (run / "report.html").read_text("utf-8")
    measured = json.loads((run / "metrics.json").read_text("utf-8"))["mean_roc_area"]
    text = text.replace(f'"area":{measured}}}', f'"area":{area}}}')
    (tmp_path / "report.html").write_text(text, "utf-8")
    expect(visit(tmp_path).locator("#roc")).to_contain_text(f"The mean area under it is {words}")


def test_it_fits_a_phone_and_follows_the_colour_scheme(visit, run):
    shades = []
    for scheme, section in (("light", "#classes"), ("dark", "#mistakes"), ("dark", "#pairs")):
        page = visit(run, width=340, color_scheme=scheme)
        page.click(f"{section} .tile")
        expect(page.locator("dialog")).to_be_visible()
        assert page.evaluate(
            "[document.documentElement, document.querySelector('dialog')]"
            ".every((e) => e.scrollWidth <= e.clientWidth)"
        )
        shades.append(
            page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] * 1")
        )
    assert shades[0] > 200 > 50 > shades[1]


def test_with_too_few_images_to_hold_out_it_says_so(visit, tmp_path):
    distfrag.run(
        write_manifest(tmp_path / "in", train=1, each=1), tmp_path / "run", **QUICK | {"pairs": 1}
    )
    page = visit(tmp_path / "run")
    expect(page.locator("#accuracy")).to_contain_text("There are no test images")
    expect(page.locator("#accuracy")).to_contain_text("too few images")
    page.click("#pairs .tile")
    expect(page.locator("#view")).to_contain_text("too few training images to tell")
