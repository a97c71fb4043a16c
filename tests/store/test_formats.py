import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from zarr.storage import MemoryStore

import distfrag
from distfrag.store.run_store import RunStore
from distfrag.store.schema import GROUPS


@pytest.mark.parametrize("seed", range(8))
def test_tiles_and_zarr_read_what_the_other_writes(seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 65535, random.integers(1, 30, 3), np.uint16)
    store = RunStore(f"test {seed}", MemoryStore(), MemoryStore())
    store.write_fencing_token()
    array = store.allocate("scores/ncc", values.shape, tuple(random.integers(1, 20, 3).tolist()))
    tiles = store.tiles("scores/ncc")
    for tile in tiles.missing():
        with tiles.filling(tile) as region:
            region[...] = values[tiles.region(tile)]
    np.testing.assert_array_equal(zarr.open_array(store.arrays, path="scores/ncc")[...], values)

    array[...] = ~values
    for rows in (slice(None), slice(len(values) // 2, None), random.integers(len(values), size=9)):
        np.testing.assert_array_equal(tiles.take(rows), ~values[rows])
        columns = np.flatnonzero(random.random(values.shape[2]) < 0.3)
        np.testing.assert_array_equal(tiles.take(rows, columns), ~values[rows][..., columns])


def test_every_array_is_documented():
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    assert [
        name for arrays in GROUPS.values() for name in arrays if f"`{name}`" not in manual
    ] == []


def test_a_run_of_a_newer_format_is_refused(finished):
    root = finished / "run.zarr/zarr.json"
    metadata = json.loads(root.read_text())
    metadata["attributes"]["distfrag_format"] += 1
    root.write_text(json.dumps(metadata))
    with pytest.raises(distfrag.InputError, match="Upgrade"):
        distfrag.open_run(finished)


def test_a_model_of_a_newer_format_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", header=json.dumps({"distfrag_model_format": 99}))
    with pytest.raises(distfrag.InputError, match=r"format 99.*Upgrade"):
        distfrag.load_model(tmp_path / "model.npz")


def test_a_model_file_holds_no_pickle(reference):
    with np.load(reference / "model.distfrag", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)


def test_a_damaged_model_is_refused_or_unharmed(reference, tmp_path):
    content, intact = (reference / "model.distfrag").read_bytes(), distfrag.load_model(reference)
    for at in range(0, len(content), 61):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            (tmp_path / "model").write_bytes(damaged)
            try:
                model = distfrag.load_model(tmp_path / "model")
            except distfrag.InputError:
                continue
            np.testing.assert_equal(
                [model.votes.weights, model.sources.pixels, model.fragments.columns()],
                [intact.votes.weights, intact.sources.pixels, intact.fragments.columns()],
            )


def with_first(value):
    return lambda values: np.where(
        np.arange(values.size).reshape(values.shape), values, value
    ).astype(values.dtype)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("votes/weights", with_first(np.nan), "votes/weights holds NaN"),
        ("votes/usual", with_first(np.inf), "votes/usual holds NaN"),
        ("votes/spread", with_first(0), "votes/spread holds NaN or an impossible"),
        ("calibration/sharpness", lambda _: np.nan, "sharpness holds NaN"),
        ("votes/weights", lambda values: values[:, 1:], "shape of votes/weights"),
        ("classes", lambda values: values[1:], "shape of votes/weights"),
        ("classes", lambda values: values[::-1], "names in order"),
        ("fragments/top", lambda values: values.astype(float), "fragments/top holds float64"),
        ("fragments/top", with_first(1000), "outside its source"),
        ("fragments/source", with_first(1000), "outside its source"),
        ("fragments/window", with_first(100), "impossible kind"),
        ("sources/label", with_first(4), "of no class"),
        ("sources/pixels", lambda values: values[1:], "do not fill"),
    ],
)
def test_an_unsound_model_is_refused_with_the_cause(graded, tmp_path, member, change, message):
    with np.load(graded / "model.distfrag") as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, member: change(arrays[member])})
    with pytest.raises(distfrag.InputError, match=f"model.npz is damaged: .*{message}"):
        distfrag.load_model(tmp_path / "model.npz")
