import csv
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

import distfrag
from distfrag import InputError
from distfrag.cli.compare import app
from distfrag.commands.compare import compare
from tests.sample import QUICK, QUICK_DEFAULT, files, save
from tests.scenes import write_scenes
from tests.store.test_bucket import server, url  # noqa: F401
from tests.store.test_released import ARCHIVES

#: A corner in which the classes do not differ.
BLIND = {"crop": "0,26,30,36", "sizes": 6}


def right(run):
    rows = csv.DictReader((run / "predictions.csv").read_text().splitlines())
    return {row["path"]: row["label"] == row["predicted"] for row in rows}


@pytest.fixture(scope="module")
def blind(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("blind")
    distfrag.run(manifest, out, **QUICK, **BLIND)
    return out


def test_runs_are_paired_on_their_test_images_whatever_their_crops(reference, blind):
    before = files(blind)
    found = compare([blind, reference])
    assert found.settings.keys() == BLIND.keys()
    wrong = list(right(blind).values()).count(False)
    (pair,) = found.pairs
    assert (pair.shared, pair.right, pair.alone) == (12, (12 - wrong, 12), (0, wrong))
    assert pair.p_value == pytest.approx(binomtest(0, wrong).pvalue)
    assert files(blind) == before

    printed = CliRunner().invoke(app, [str(blind), str(reference)]).stdout
    assert ["crop", "0,26,30,36", "none"] in map(str.split, printed.splitlines())
    assert f"p = {pair.p_value:.3g}; {reference} is better." in printed


def test_another_split_from_another_folder_shares_some_images(manifest, reference, tmp_path):
    photos = shutil.copytree(manifest.parent, tmp_path / "photos")
    lines = manifest.read_text().splitlines()
    (tmp_path / "m.csv").write_text("\nphotos/".join(lines))
    distfrag.run(photos, tmp_path / "a", **QUICK)
    distfrag.run(tmp_path / "m.csv", tmp_path / "b", **QUICK)
    shared = len(right(tmp_path / "a").keys() & right(reference).keys())
    assert 0 < shared < 12
    pairs = compare([tmp_path / "a", tmp_path / "b", reference]).pairs
    assert [pair.shared for pair in pairs[:2]] == [shared, shared]


def test_a_groups_images_count_as_one(manifest, blind, tmp_path):
    distfrag.run(manifest, tmp_path, **QUICK, group_by=r"\.png")
    (pair,) = compare([tmp_path, blind]).pairs
    assert pair.alone[0] > 5
    assert (pair.p_value, pair.significant) == (1, False)


def test_an_unfinished_run_shows_its_settings_and_one_run_is_too_few(manifest, reference, tmp_path):
    distfrag.run(manifest, tmp_path, **QUICK, seed=3, until="ingest")
    printed = CliRunner().invoke(app, [str(tmp_path), str(reference)]).stdout
    assert all(text in printed for text in ("seed", "unfinished", "share no test images"))
    with pytest.raises(InputError, match="two runs"):
        compare([reference])


@pytest.mark.slow
def test_a_photo_in_which_the_finder_sees_nothing_is_a_mistake(tmp_path):
    manifest, _ = write_scenes(tmp_path)
    save(tmp_path / "empty.png", np.zeros((110, 150), np.uint8))
    manifest.write_text(manifest.read_text() + "empty.png,class0,test,,,,\n")
    runs = [tmp_path / "framed", tmp_path / "whole"]
    for run, frame in zip(runs, (True, False), strict=True):
        distfrag.run(manifest, run, **QUICK_DEFAULT, pairs=0, search="near", frame=frame)
    (pair,) = compare(runs).pairs
    assert not right(runs[0])["empty.png"]
    assert (pair.shared, pair.right) == (7, tuple(sum(right(run).values()) for run in runs))


@pytest.mark.slow
def test_a_run_in_s3_is_compared(manifest, blind, reference, url):  # noqa: F811
    distfrag.run(manifest, url, **QUICK)
    assert compare([url, blind]).pairs == compare([reference, blind]).pairs


def test_released_runs_are_compared(tmp_path):
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, tmp_path / archive.name)
    runs = sorted(tmp_path.glob("*/paper"))
    for pair in compare(runs).pairs:
        one, other = (right(runs[position]) for position in pair.runs)
        both = one.keys() & other.keys()
        assert pair.shared == len(both) > 0
        assert pair.right == tuple(sum(run[path] for path in both) for run in (one, other))
