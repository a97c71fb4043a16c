"""A real browser, and a run whose report has something of everything."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import distfrag
from tests.report.sample import LABELS, SETTINGS
from tests.sample import pictures, save, write_manifest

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

    def open_report(run, address="", width=1280, height=800, **options):
        page = browser.new_page(
            viewport={"width": width, "height": height}, offline=True, **options
        )
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: request.url.endswith("report.html") or problems.append(request.url),
        )
        page.goto((run / "report.html").as_uri() + address)
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Reddish images with odd labels, a mislabelled test image, a duplicate and a damaged file.

    The last two classes have no test images.
    """
    root = tmp_path_factory.mktemp("report")
    manifest = write_manifest(root, train=6, each=10, classes=len(LABELS))
    for label, index, grey in pictures(each=10, classes=len(LABELS)):
        save(root / f"{label}/{index}.png", (grey[..., None] * (1, 0.6, 0.5)).astype(np.uint8))
    shutil.copy(root / "class0/0.png", root / "<i>copy.png")
    (root / "class1/9.png").write_text("not a picture")
    rows = manifest.read_text().splitlines()
    rows = [row for row in rows if not row.endswith(("class4,test", "class5,test"))]
    text = "\n".join([*rows, "<i>copy.png,class0,test"])
    text = text.replace("class3/9.png,class3", "class3/9.png,class2")
    for index, label in enumerate(LABELS):
        text = text.replace(f",class{index},", f",{label},")
    manifest.write_text(text, "utf-8")
    distfrag.run(manifest, root / "run", **SETTINGS)
    return root / "run"
