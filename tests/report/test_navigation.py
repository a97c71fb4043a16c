"""Finding one's way in the report: addresses, Back, focus, touch and paper."""

import numpy as np
import pytest
from playwright.sync_api import expect

import distfrag
from tests.report.sample import LABELS, address_of, drawn_box
from tests.sample import QUICK_DEFAULT, pictures, save


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """More classes than the page lists at first."""
    root = tmp_path_factory.mktemp("many")
    for label, index, pixels in pictures(classes=150, each=3):
        save(root / f"in/{label}/{index}.png", pixels)
    settings = QUICK_DEFAULT | {"distinctive": 2, "compact": 2}
    distfrag.run(root / "in", root / "run", **settings, pairs=0)
    return root / "run"


def printed(page, paper="A4"):
    """Give the text of each page, and how many pictures there are in all."""
    pdfium = pytest.importorskip("pypdfium2")
    with pdfium.PdfDocument(page.pdf(format=paper)) as document:
        texts = [sheet.get_textpage().get_text_bounded() for sheet in document]
        kind = [pdfium.raw.FPDF_PAGEOBJ_IMAGE]
        return texts, sum(len([*sheet.get_objects(kind)]) for sheet in document)


@pytest.mark.parametrize("section", ["#classes", "#pairs", "#mistakes", "#images"])
def test_a_view_has_its_own_address_and_back_closes_it(visit, run, section):
    page = visit(run)
    tile, heading = page.locator(f"{section} .tile").first, page.locator("dialog h2")
    tile.click()
    expect(heading).to_be_focused()
    title = heading.inner_text()
    assert page.url.endswith(tile.get_attribute("href"))
    assert page.title().startswith(title)
    page.go_back()
    expect(heading).to_be_hidden()
    expect(tile).to_be_focused()
    expect(tile).to_be_in_viewport()
    page.go_forward()
    page.reload()
    expect(heading).to_have_text(title)


def test_back_retraces_views_and_closing_leaves_them_all(visit, run):
    page = visit(run)
    tile, heading = page.locator("#mistakes .tile"), page.locator("dialog h2")
    for close in (lambda: page.click(".close"), lambda: page.keyboard.press("Escape")):
        tile.click()
        page.click("dialog h4 a")
        expect(heading).to_have_text(LABELS[2])
        page.go_back()
        expect(page.locator("dialog h4 a").first).to_be_focused()
        page.keyboard.press("Enter")
        expect(heading).to_have_text(LABELS[2])
        close()
        expect(page).to_have_url((run / "report.html").as_uri())
        expect(tile).to_be_focused()


def test_a_visit_that_begins_at_a_view_closes_onto_the_page(visit, run):
    page = visit(run, "#class=%3D1%2B1+%23%26%25")
    expect(page.locator("dialog h2")).to_have_text(LABELS[1])
    page.click("dialog .sheet a")
    expect(page.locator("dialog h2")).to_have_text("class1/0.png")
    page.click(".close")
    expect(page.locator("#classes .tile", has_text=LABELS[1])).to_be_focused()
    expect(visit(run, "#class=nobody").locator("dialog")).to_be_hidden()


def test_the_close_button_stays_in_reach(visit, run):
    page = visit(run, width=360, height=500)
    page.click("#classes .tile")
    page.locator("dialog svg").scroll_into_view_if_needed()
    assert page.locator("dialog").evaluate("(dialog) => dialog.scrollTop") > 500
    expect(page.locator(".close")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("by", ["mouse", "touch", "keyboard"])
def test_an_image_opens_larger_with_its_name_and_label_as_text(visit, run, by):
    page = visit(run, has_touch=by == "touch")
    small = page.locator("#images .group", has_text=LABELS[1]).locator(".tile").first
    if by == "keyboard":
        page.fill("#images input", "class1/0")
        for _ in ("its class", "the image"):
            page.keyboard.press("Tab")
        expect(small).to_be_focused()
        expect(small).to_have_css("outline-style", "solid")
        page.keyboard.press("Enter")
    else:
        small.tap() if by == "touch" else small.click()
    expect(page.locator("dialog h2")).to_have_text("class1/0.png")
    expect(page.locator("#view p")).to_have_text(f"Class: {LABELS[1]}. Training image.")
    assert page.locator(".large img").bounding_box()["width"] > 5 * small.bounding_box()["width"]


def test_an_enlarged_picture_keeps_its_box(visit, run):
    page = visit(run)
    small = drawn_box(page.locator("#shared .picture").first, 32)
    page.click("#shared .tile")
    np.testing.assert_allclose(drawn_box(page.locator(".large .picture"), 32), small, atol=0.5)


def test_an_open_class_prints_once_and_whole(visit, run):
    page = visit(run, address_of(visit(run), "#classes .tile"))
    texts, images = printed(page, "A6")
    assert len(set(texts)) == len(texts) > 1
    whole = " ".join(texts)
    for words in ("images.csv", "What tells it apart", "Its images", "The area under it"):
        assert whole.count(words) == 1
    assert "How well" not in whole
    assert images >= page.locator("dialog img").count()


def test_many_classes_are_drawn_on_demand_without_losing_focus(visit, many):
    page = visit(many)
    tiles = page.locator("#classes .tile")
    expect(tiles).to_have_count(30)
    for shown in (30, 120):
        page.click("#classes .more")
        expect(tiles.nth(shown)).to_be_focused()
    expect(tiles).to_have_count(150)
    page.fill("#classes input", "class149")
    expect(tiles).to_have_count(1)


def test_every_class_is_printed_with_its_picture(visit, many):
    page = visit(many)
    texts, images = printed(page)
    assert set(" ".join(texts).split()) >= {f"class{label}" for label in range(150)}
    assert "Show more" not in " ".join(texts)
    assert images > 150
    expect(page.locator("#classes .tile")).to_have_count(30)
