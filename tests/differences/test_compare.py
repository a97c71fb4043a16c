import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

from distfrag import InputError, find_differences
from tests.sample import command, save, texture

CLEAN = texture(np.random.default_rng(0), (155, 100), blur=4).clip(40, 220).astype(np.uint8)
DOT = (62, 40)  # x, y
MARKED = CLEAN * (np.hypot(*(np.indices(CLEAN.shape).T - DOT[::-1]).T) > 3)
FEW = {"patches": 400}


def distance(point, other=DOT):
    return np.hypot(*np.subtract(point, other).T)


def peak(difference_map):
    return np.unravel_index(difference_map.argmax(), difference_map.shape)[::-1]


def rephotographed(pixels, seed, shift=(5, -4)):
    return (
        np.random.default_rng(seed)
        .normal(1.1 * ndimage.shift(pixels.astype(float), shift, mode="nearest"), 3)
        .clip(0, 255)
        .astype(np.uint8)
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_map_and_the_heaviest_patches_find_a_dot(preset):
    found = find_differences(MARKED, CLEAN, preset=preset)
    marks = found.images[0]
    assert distance(peak(found.maps[0])) <= 3
    assert distance(marks.peak) <= 3
    locations = np.concatenate([group.locations for group in marks.groups])
    assert 10 < len(locations) <= 52
    assert (distance(locations) < marks.radius + 3).sum() >= 10
    assert (found.sigma == 400) == (preset == "paper")


def test_each_map_is_in_its_own_images_frame_and_size():
    other = Image.fromarray(rephotographed(MARKED, 0)).resize((200, 310)).convert("RGB")
    found = find_differences(CLEAN / 255, other, **FEW)
    assert [difference_map.shape for difference_map in found.maps] == [(155, 100), (310, 200)]
    assert distance(peak(found.maps[1]), (2 * (DOT[0] - 4), 2 * (DOT[1] + 5))) <= 6


@pytest.mark.parametrize(
    "same",
    [
        CLEAN,
        rephotographed(CLEAN, 0),
        np.dstack([CLEAN // 2 + 9] * 3),
        np.asarray(Image.fromarray(CLEAN).resize((300, 465))),
    ],
    ids=["identical", "shifted and noisy", "darker", "larger"],
)
def test_the_same_picture_gives_no_difference(same):
    found = find_differences(CLEAN, same)
    assert not found.different
    assert [(marks.groups, marks.peak, marks.map.any()) for marks in found.images] == [
        ([], None, False)
    ] * 2


def test_crops_and_clipped_exposures_of_one_photograph_do_not_differ():
    photo = load_sample_image("china.jpg")
    crop = photo[20:330, 100:300]
    others = [photo[20 + n : 330 + n, 100 + n : 300 + n] for n in (1, 3, 7)]
    others += [crop[2:-2, 2:-2], (crop * 1.2).clip(0, 255), (crop - 60.0).clip(0, 255)]
    assert [find_differences(crop, other, **FEW).different for other in others] == [False] * 6


def test_a_set_does_not_differ_from_itself():
    assert not find_differences([CLEAN, MARKED], [MARKED, CLEAN]).different
    assert find_differences(MARKED, [MARKED, CLEAN], **FEW).images[0].peak is None


@pytest.mark.parametrize("level", [0, 255])
def test_a_large_mark_does_not_upset_the_exposure(level):
    covered = CLEAN.copy()
    covered[50:110, 20:80] = level
    energy = find_differences(covered, CLEAN, **FEW).maps[0] ** 2
    assert energy[46:114, 16:84].sum() > 0.8 * energy.sum()


def test_a_thumbnail_in_the_population_does_not_hide_a_mark():
    assert (
        distance(find_differences(MARKED, [CLEAN, CLEAN, CLEAN[::10, ::10]], **FEW).images[0].peak)
        <= 3
    )


def test_coloured_ink_on_a_grey_picture_is_found():
    inked = np.where(
        (MARKED == 0)[..., None], np.dstack([CLEAN + 35, CLEAN - 18, CLEAN]), CLEAN[..., None]
    )
    assert distance(find_differences(inked, CLEAN, **FEW).images[0].peak) <= 3


def test_blank_images_do_not_differ_unless_one_is_marked():
    blank = np.full(CLEAN.shape, 200, np.uint8)
    assert not find_differences(blank, blank - 50).different
    assert distance(find_differences(blank * (MARKED > 0), blank, **FEW).images[0].peak) <= 3


def test_a_mark_in_colour_alone_is_found():
    plain = np.dstack([CLEAN + 20, CLEAN, CLEAN - 20])
    tinted = plain + (MARKED == 0)[..., None] * np.array([-39, 20, 0])
    assert distance(find_differences(tinted, plain, **FEW).images[0].peak) <= 3


@pytest.mark.slow
def test_against_a_population_only_what_none_of_it_has_stands_out():
    glasses = np.zeros_like(CLEAN)
    glasses[100:106, 20:50] = 255
    population = [
        rephotographed(np.maximum(CLEAN, glasses * (n % 2)), n, (n - 3, 2)) for n in range(6)
    ]
    found = find_differences(
        [np.maximum(MARKED, glasses), rephotographed(MARKED, 9, (0, 0))], population, **FEW
    )
    assert [marks.side for marks in found.images] == [0] * 2 + [1] * 6
    assert [distance(marks.peak) <= 4 for marks in found.images[:2]] == [True, True]


def test_independent_centres_spread_the_ranking_away_from_the_dot():
    def on_dot(**options):
        marks = find_differences(MARKED, CLEAN, preset="paper", **options).images[0]
        return (
            distance(np.concatenate([group.locations for group in marks.groups])) < marks.radius
        ).sum()

    assert on_dot(shared_centres=False) < on_dot()


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ([], {}, "no images in B"),
        ("gone.png", {}, "gone.png: No such file"),
        (CLEAN[:3, :3], {}, "at least 8"),
        (CLEAN, {"sigm": 1}, "'sigma'"),
        (CLEAN, {"rings": 60}, "fewer rings"),
    ],
)
def test_bad_input_is_explained(other, options, message):
    with pytest.raises(InputError, match=message):
        find_differences(MARKED, other, **options)


@pytest.mark.slow
def test_the_command_writes_a_figure_maps_and_json(tmp_path):
    save(tmp_path / "$a^ 李.png", MARKED)
    for n in range(2):
        save(tmp_path / f"others/{n}.png", rephotographed(CLEAN, n))
    result = command("diff", "$a^ 李.png", "others", "--out=out", "--set=patches=400", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    first, *others = json.loads((tmp_path / "out/differences.json").read_text())["images"]
    assert (first["path"], len(others)) == ("$a^ 李.png", 2)
    assert sum(group["count"] for group in first["groups"]) == 52
    with (
        Image.open(tmp_path / "out" / first["map"]) as saved,
        Image.open(tmp_path / "out/differences.png") as figure,
    ):
        assert distance(peak(np.asarray(saved))) <= 3
        assert figure.width > 1000
    assert "not empty" in command("diff", "others", "others", "--out=out", cwd=tmp_path).stderr
    assert (
        "No difference"
        in command("diff", "others/0.png", "others/0.png", "--out=same", cwd=tmp_path).stdout
    )


@pytest.mark.slow
def test_comparing_does_not_import_scikit_learn():
    program = "import sys, distfrag.differences.compare; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_deep_images_are_compared_on_one_scale():
    thermal = 30000 + 2 * CLEAN.astype(np.uint16)
    hot = thermal + np.uint16(600) * (MARKED == 0)
    found = find_differences(hot, thermal, align=False, **FEW)
    assert distance(found.images[0].peak) <= 3
    # On a scale of its own, each image would differ from the other everywhere.
    assert found.maps[0][distance(np.dstack(np.indices(CLEAN.shape)[::-1])).T > 35].max() < 1
    assert find_differences(thermal, thermal + 100, align=False, **FEW).different


def test_the_channel_setting_chooses_the_page_to_compare(tmp_path):
    files = tmp_path / "a.tif", tmp_path / "b.tif"
    for file, second in zip(files, (MARKED, CLEAN), strict=True):
        tifffile.imwrite(file, np.stack([CLEAN, second]), imagej=True, metadata={"axes": "CYX"})
    assert not find_differences(*files, channel=1).different
    assert distance(find_differences(*files, channel=2, **FEW).images[0].peak) <= 3


def test_hot_patches_beyond_the_common_range_are_compared_too():
    warm, hot = (30_000 + 2 * CLEAN.astype(np.uint16) for _ in range(2))
    warm[30:50, 52:72], hot[30:50, 52:72] = 40_000, 60_000
    assert distance(find_differences(hot, warm, **FEW).images[0].peak) <= 14
    assert not find_differences(hot, hot.copy(), **FEW).different
