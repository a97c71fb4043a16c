from pathlib import Path

import pytest

from distfrag import InputError
from distfrag.job import resolve
from distfrag.pipeline.order import STAGES
from distfrag.settings import DiffSettings, Execution, Settings


def test_the_paper_preset_has_the_papers_values():
    settings = resolve("images", {"preset": "paper"}).settings
    assert (settings.width, settings.sizes, settings.windows) == (30, (6, 10, 14, 20), (2, 4, 6))
    assert (settings.candidates, settings.distinctive) == (50_000, 50)


def test_options_win_over_a_job_file_whose_paths_are_relative_to_it(tmp_path):
    job = tmp_path / "job.toml"
    job.write_text(
        "\ufeffsource = 'data\\faces'\nout = 'run'\nwidth = 40\nsplit-seed = 3\n"
        "crop = [1, 2, 3, 4]\nworkers = 5",
        "utf-8",
    )
    resolved = resolve(job, {"width": "44", "crop": "none", "sizes": "10, 6", "candidates": "ALL"})
    assert (resolved.source, resolved.out) == (tmp_path / "data/faces", tmp_path / "run")
    assert (
        resolved.settings
        == resolve(
            "x", {"width": 44, "split_seed": 3, "sizes": (6, 10), "candidates": "all"}
        ).settings
    )
    assert resolved.execution.workers == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidats": 5}, "Did you mean 'candidates'"),
        ({"candidates": "many"}, "candidates cannot be 'many'.*integer.*'all'"),
        ({"candidates": 0}, "greater than or equal to 1"),
        ({"crop": "1,2,3"}, "LEFT,TOP,RIGHT,BOTTOM"),
        ({"crop": "9,2,3,4"}, "RIGHT > LEFT"),
        ({"sizes": "7"}, "multiple of 2"),
        ({"sizes": "34"}, "32"),
        ({"windows": ""}, "at least one"),
        ({"until": "scores"}, "'score'"),
        ({"preset": "papre"}, "'paper'"),
    ],
)
def test_a_bad_setting_is_named_with_the_reason(options, message):
    with pytest.raises(InputError, match=message):
        resolve("images", options)


@pytest.mark.parametrize(
    ("text", "message"), [("width = 30", "where the images are"), ("source = a", "line 1")]
)
def test_a_bad_job_file_is_explained(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve(tmp_path / "job.toml", {})


def test_every_setting_is_in_some_stages_fingerprint():
    assert {name for stage in STAGES for name in stage.settings} == Settings.model_fields.keys()


@pytest.mark.parametrize(
    ("model", "page"),
    [(Settings, "settings"), (Execution, "settings"), (DiffSettings, "differences")],
)
def test_every_setting_is_documented(model, page):
    manual = (Path(__file__).parents[1] / f"docs/{page}.md").read_text("utf-8")
    assert [name for name in model.model_fields if f"`{name}`" not in manual] == []


def test_words_ignore_case_and_none_restores_a_default():
    typed = {"preset": "Paper", "crop": "Auto", "pairs": "All", "width": "None", "exclude": "none"}
    clean = {"preset": "paper", "crop": "auto", "pairs": "all"}
    assert resolve("photos", typed).settings == resolve("photos", clean).settings
    assert resolve("photos", {"most_fragments": "none"}).settings.most_fragments is None


def test_a_windows_path_in_double_quotes_is_explained(tmp_path):
    (tmp_path / "job.toml").write_text(r'source = "..\tests\new"')
    with pytest.raises(InputError, match="single quotes around source"):
        resolve(tmp_path / "job.toml", {})
