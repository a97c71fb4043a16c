import os
import shutil
import signal
from pathlib import Path

import pytest

import distfrag
from distfrag.host import memory
from tests.sample import CROP, QUICK, QUICK_DEFAULT, write_manifest

# A shell's background jobs ignore Ctrl-C, and so would the commands that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
memory.tune()  # as the command does for itself


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    """Leave out slow tests, and so all with real images or a browser, unless asked for them."""
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        slow = item.get_closest_marker("slow") or "data" in fixtures or "browser" in fixtures
        if slow and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="slow; add --slow"))


@pytest.fixture(scope="session")
def data():
    """The folder of real images."""
    if not os.environ.get("DISTFRAG_DATA"):
        pytest.skip("DISTFRAG_DATA does not name the real images")
    return Path(os.environ["DISTFRAG_DATA"])


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Four classes of five training and three test images. Do not change them."""
    return write_manifest(tmp_path_factory.mktemp("images"), train=5, each=8)


@pytest.fixture(scope="session")
def reference(manifest, tmp_path_factory):
    """An undisturbed run on `manifest`, in many tiles. Do not change it."""
    out = tmp_path_factory.mktemp("reference")
    distfrag.run(manifest, out, **QUICK, tile=(400, 16))
    return out


@pytest.fixture(scope="session")
def graded(manifest, tmp_path_factory):
    """A run of the default recogniser on `manifest`, cropped. Do not change it."""
    out = tmp_path_factory.mktemp("graded")
    distfrag.run(manifest, out, **QUICK_DEFAULT, crop=CROP, pairs=3)
    return out


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of `reference` to change."""
    return shutil.copytree(reference, tmp_path / "finished")
