import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from distfrag.job import resolve
from tests.sample import pictures, save
from tests.scenes import write_scenes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def examples(language):
    """Blocks marked `shell` install things or need a cluster; other tests cover those."""
    return [
        pytest.param(block, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    ]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    for label, index, pixels in pictures(classes=3):
        name = ["ann", "bob", "cy"][int(label[-1])]
        file = save(Path(f"photos/{name}/visit{index // 2}_{index}.jpg"), pixels)
        shutil.copy(file, f"{name}.jpg")
    shutil.copytree("photos/cy", "more")
    shutil.copy("cy.jpg", "new.jpg")
    Path("boxes.csv").write_text("path,left,top,right,bottom\nnew.jpg,1,1,29,35\n")
    manifest, _ = write_scenes(Path("rooms"))
    Path("rooms.csv").write_text(re.sub("(?m)^class", "rooms/class", manifest.read_text()))
    shutil.copy("rooms/class1/4.png", "room.jpg")
    Path(".venv").symlink_to(sys.prefix)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("example", examples("python"))
def test_python_examples_run(example, home, capsys):
    exec(example, {})
    assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("example", examples("sh"))
def test_command_examples_run(example, home, reference):
    if "distfrag run" not in example:
        shutil.copytree(reference, "runs/photos")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = ["bash", "-e", "-o", "pipefail", "-c", example]
    result = subprocess.run(shell, env=os.environ | path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout


@pytest.mark.parametrize("example", examples("toml"))
def test_job_file_examples_are_read(example, home):
    Path("job.toml").write_text(example)
    assert resolve("job.toml", {}).out.is_relative_to(home)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
