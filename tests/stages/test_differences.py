import numpy as np
import pytest

import distfrag
from distfrag import InputError
from jobs.outputs import stamps
from tests.sample import QUICK, QUICK_DEFAULT, save, texture, write_manifest


def peak(difference_map):
    return np.unravel_index(difference_map.argmax(), difference_map.shape)[::-1]


def test_a_runs_maps_lie_on_the_planted_part_as_its_fragments_do(manifest, tmp_path):
    options = QUICK_DEFAULT | {"windows": 8, "pairs": "all"}
    measured = distfrag.run(manifest, tmp_path, **options)["differences"]
    maps = distfrag.open_run(tmp_path)["differences/map"].values
    assert maps.shape[:2] == (6, 2)
    assert all(7 <= x < 25 and 9 <= y < 27 for x, y in map(peak, maps.reshape(12, *maps.shape[2:])))
    stored = distfrag.open_run(tmp_path)["differences"]
    assert (stored["p_value"] <= 0.02).all()
    assert all(7 <= x < 25 and 9 <= y < 27 for x, y in map(peak, stored["contrast"].values))
    assert measured["agreement"] > 1.5 * measured["chance"]


def test_listed_pairs_are_mapped_and_only_a_lost_one_is_redone(manifest, tmp_path):
    options = QUICK | {"pairs": "class3:class0, class1:class2, class1:class2"}
    distfrag.run(manifest, tmp_path, **options)
    stored = distfrag.open_run(tmp_path)["differences"].load()
    assert stored["label"].values.tolist() == [["class3", "class0"], ["class1", "class2"]]
    (tmp_path / "run.zarr/differences/map/c/1/0/0/0").unlink()
    kept = stamps(tmp_path / "run.zarr/differences/map")
    distfrag.run(manifest, tmp_path, **options)
    assert kept.items() < stamps(tmp_path / "run.zarr/differences/map").items()
    assert distfrag.open_run(tmp_path)["differences"].equals(stored)
    with pytest.raises(InputError, match="'clas0', which is not a class"):
        distfrag.run(manifest, tmp_path, **QUICK | {"pairs": "clas0:class1"})


def test_by_default_the_most_alike_classes_are_compared(tmp_path):
    random = np.random.default_rng(0)
    looks = [texture(random, (36, 30)) for _ in range(3)]
    for label, look in zip(
        "abcd", [*looks, 0.8 * looks[1] + 0.2 * texture(random, (36, 30))], strict=True
    ):
        for index in range(6):
            save(
                tmp_path / f"in/{label}/{index}.png",
                random.normal(look, 8).clip(0, 255).astype(np.uint8),
            )
    maps = distfrag.run(tmp_path / "in", tmp_path / "run", **QUICK_DEFAULT)["differences"]["maps"]
    assert {one["label"] for one in maps} == {"b", "d"}


def test_classes_of_three_images_get_maps_but_no_p_value(tmp_path):
    distfrag.run(write_manifest(tmp_path / "in"), tmp_path / "run", **QUICK_DEFAULT, pairs=2)
    stored = distfrag.open_run(tmp_path / "run")["differences"]
    assert stored["p_value"].isnull().all()
    assert not stored["contrast"].any()
    assert all(7 <= x < 25 and 9 <= y < 27 for x, y in map(peak, stored["map"].values[0]))
