"""The report, in a real browser."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import distfrag
from distfrag.report.pictures import data_urls
from tests.sample import QUICK, QUICK_DEFAULT, pictures, save, write_manifest

LABELS = ["</script><b>x</b>", "=1+1", "Zoë 李", "{{ 7 }} & <!--"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Open a run's report. It must raise no error and ask for no other file."""
    problems, pages = [], []

    def open_report(run, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: request.url.endswith("report.html") or problems.append(request.url),
        )
        page.goto((run / "report.html").as_uri())
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Odd labels, one mislabelled test image, one duplicate and one damaged file."""
    root = tmp_path_factory.mktemp("report")
    manifest = write_manifest(root, train=4, each=8)
    shutil.copy(root / "class0/0.png", root / "<i>copy.png")
    (root / "class1/7.png").write_text("not a picture")
    text = (
        manifest.read_text().replace("class3/7.png,class3", "class3/7.png,class2")
        + "<i>copy.png,class0,test"
    )
    for index, label in enumerate(LABELS):
        text = text.replace(f",class{index},", f",{label},")
    manifest.write_text(text, "utf-8")
    distfrag.run(manifest, root / "run", **QUICK_DEFAULT, skip_bad=True, pairs="all")
    return root / "run"


def test_the_first_screen_says_how_well_and_by_what(visit, run):
    page = visit(run)
    expect(page.locator("#accuracy")).to_contain_text("14 of 15 test images")
    expect(page.locator("#accuracy")).to_contain_text("70.2% to 98.8%")
    for selector in (".figure", ".where img", "#classes .box"):
        expect(page.locator(selector).first).to_be_in_viewport()
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_labels_and_file_names_stay_text(visit, run):
    page = visit(run)
    assert sorted(page.locator("#classes .tile b").all_text_contents()) == sorted(LABELS)
    expect(page.locator("#run")).to_contain_text("<i>copy.png repeats class0/0.png")
    expect(page.locator("#run")).to_contain_text("class1/7.png: it is damaged")
    assert page.locator("i, b b").count() == 0


def test_a_class_is_found_by_search_and_shows_its_fragments_where_they_were_cut(visit, run):
    page = visit(run)
    page.fill("#classes input", "zoe\u0308")
    page.click("#classes .tile")
    expect(page.locator("dialog h2")).to_have_text("Zoë 李")
    expect(page.locator("dialog img[alt='Difference map']")).to_be_visible()
    expect(page.locator("dialog svg")).to_be_visible()

    model, picture = distfrag.load_model(run), page.locator("dialog .picture").first
    first = np.argmax(model.classes[model.sources.label[model.fragments.source]] == "Zoë 李")
    assert model.sources.path[model.fragments.source[first]] in picture.get_attribute("title")
    outer, inner = picture.bounding_box(), picture.locator(".box").bounding_box()
    drawn = (
        np.array([inner["x"] - outer["x"], inner["y"] - outer["y"], inner["width"]])
        * model.framing.width
        / outer["width"]
    )
    f = model.fragments
    np.testing.assert_allclose(drawn, [f.left[first], f.top[first], f.width[first]], atol=0.6)


def test_a_mistake_shows_its_evidence_and_heads_the_confusions(visit, run):
    page = visit(run)
    assert set(page.locator(".pair").first.locator("b").all_text_contents()) == set(LABELS[2:])
    page.click("#mistakes .tile")
    expect(page.locator("dialog h2")).to_have_text(f"{LABELS[2]}, taken for {LABELS[3]}")
    expect(page.locator("dialog .evidence")).to_have_count(5)


def test_it_fits_a_phone_and_follows_the_colour_scheme(visit, run):
    shades = []
    for scheme in ("light", "dark"):
        page = visit(run, width=340, color_scheme=scheme)
        page.click("#classes .tile")
        assert page.evaluate(
            "[document.documentElement, document.querySelector('dialog')]"
            ".every((e) => e.scrollWidth <= e.clientWidth)"
        )
        shades.append(
            page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] * 1")
        )
    assert shades[0] > 200 > 50 > shades[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("each", "words"), [(5, "cross-validated estimate"), (1, "too few images")]
)
def test_without_test_images_it_says_so(visit, tmp_path, each, words):
    distfrag.run(write_manifest(tmp_path / "in", train=each, each=each), tmp_path / "run", **QUICK)
    expect(visit(tmp_path / "run").locator("#accuracy")).to_contain_text("There are no test images")
    assert words in (tmp_path / "run/report.html").read_text("utf-8")


def test_many_classes_are_drawn_on_demand(visit, tmp_path):
    for label, index, pixels in pictures(classes=150, each=3):
        save(tmp_path / f"in/{label}/{index}.png", pixels)
    distfrag.run(
        tmp_path / "in",
        tmp_path / "run",
        **QUICK_DEFAULT | {"distinctive": 2, "compact": 2},
        pairs=0,
    )
    page = visit(tmp_path / "run")
    expect(page.locator("#classes .tile")).to_have_count(30)
    page.click("#classes .more")
    expect(page.locator("#classes .tile")).to_have_count(120)
    page.fill("#classes input", "class149")
    expect(page.locator("#classes .tile")).to_have_count(1)


def test_pictures_shrink_to_their_budget():
    noise = np.random.default_rng(0).integers(0, 256, (150, 150), np.uint8)
    assert (
        8e6 < len(json.dumps(data_urls([noise] * 3000, lambda _, f, tasks: map(f, tasks)))) < 15.1e6
    )
