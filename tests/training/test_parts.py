import numpy as np
import pytest

import distfrag
from jobs.benchmarks.parts import shares_on_marks
from jobs.planted import Planted
from tests.sample import QUICK_DEFAULT, pictures, save, texture, write_classes


def trained(folder, **options):
    settings = {"search": "near", "until": "fit", "train_per_class": "all"} | options
    distfrag.run(folder, folder.parent / "run", **QUICK_DEFAULT | settings)
    return distfrag.load_model(folder.parent / "run")


def marked(folder, classes, each, strength, seed=0):
    """Write textures in which a class's mark has some strength, and give further images."""
    random, new = np.random.default_rng(seed), []
    for label in range(classes):
        mark = texture(random, (10, 10)) - 128
        for index in range(each + 20):
            image = texture(random, (32, 32))
            image[10:20, 12:22] += strength * mark
            image = image.clip(0, 255).astype(np.uint8)
            if index < each:
                save(folder / f"{label:02}/{index}.png", image)
            else:
                new.append(image)
    return new, np.repeat([f"{label:02}" for label in range(classes)], 20)


@pytest.mark.slow
@pytest.mark.parametrize("width", [32, 64, 96])
def test_the_first_part_lies_on_a_planted_mark(tmp_path, width):
    planted = Planted(classes=8, train=6)
    model = trained(planted.write(tmp_path) / "train", width=width, candidates=8000)
    assert shares_on_marks(planted, model).min() >= 0.5
    assert model.parts.shown[model.parts.rank == 1].all()
    assert model.parts.area.max() <= 0.06


@pytest.mark.slow
def test_the_figures_foretell_new_images(tmp_path):
    images, labels = marked(tmp_path / "in", 16, 10, strength=1.5)
    model = trained(tmp_path / "in", candidates=16_000, windows=8)
    parts, inside = model.parts, labels[:, np.newaxis] == model.parts.label
    found = model.part_scores(images) >= parts.threshold
    assert 0.25 < found[inside].mean() < 0.85  # where a flattering figure would show
    assert parts.hit_rate.mean() == pytest.approx(found[inside].mean(), abs=0.08)
    assert parts.false_alarm_rate.mean() == pytest.approx(found[~inside].mean(), abs=0.025)
    assert set(parts.held_out) == {10}


def test_no_part_beats_chance_where_classes_do_not_differ(tmp_path):
    marked(tmp_path / "in", 12, 8, strength=0)
    parts = trained(tmp_path / "in", candidates=6000).parts
    assert parts.shown.sum() <= 1
    assert parts.sentence(np.flatnonzero(~parts.shown)[0]) == "Does not beat chance on new images."


def test_near_copies_do_not_vouch_for_each_other(tmp_path):
    random = np.random.default_rng(0)
    for label, visit in np.ndindex(6, 4):
        look = texture(random, (32, 32))
        for shot in range(3):
            noisy = (look + random.normal(0, 10, look.shape)).clip(0, 255).astype(np.uint8)
            save(tmp_path / f"in/{label}/visit{label}{visit}_{shot}.png", noisy)
    parts = trained(tmp_path / "in", group_by=r"visit\d+", windows=8).parts
    assert set(parts.held_out) == {12}
    assert parts.hit_rate.mean() < 0.25


@pytest.mark.parametrize("each", [1, 2])
def test_too_few_images_give_parts_that_say_they_are_unchecked(tmp_path, each):
    for label, index, pixels in pictures(each=3):
        if index < each:
            save(tmp_path / f"in/{label}/{index}.png", pixels)
    model = trained(tmp_path / "in", width=64)
    assert model.parts.rank.tolist() == [1, 2, 3] * 4
    assert {*map(model.parts.sentence, range(12))} == {"Not checked on new images."}
    new = [pixels for _, index, pixels in pictures(each=3) if index == 2]
    assert model.part_scores(new).reshape(4, 4, 3).sum(axis=2).argmax(0).tolist() == [0, 1, 2, 3]


def test_a_blank_class_has_no_part_and_harms_no_other(tmp_path):
    write_classes(tmp_path / "in", classes=3)
    for index in range(4):
        save(tmp_path / f"in/blank/{index}.png", np.full((36, 30), 60 + index, np.uint8))
    model = trained(tmp_path / "in", evidence="none")
    assert len(model.parts.of("class0"))
    assert np.isfinite(model.part_scores(tmp_path / "in/blank/0.png")).all()


def test_parts_are_the_same_without_the_stored_matrix(tmp_path):
    folder = write_classes(tmp_path / "in")
    kept = trained(folder, discard_scores=True, distinctive=9).parts
    again = trained(folder, discard_scores=True, overwrite=True).parts
    np.testing.assert_array_equal(again.box, kept.box)
    np.testing.assert_array_equal(again.fragments.weight, kept.fragments.weight)
