"""The plan foresees the search that a run chooses."""

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag.images.sources.survey import survey
from distfrag.job import resolve
from distfrag.pipeline.plan import plan_for
from distfrag.pipeline.preview import expected_framing


@pytest.fixture
def shifted(tmp_path):
    """Three textures, of which each image shows another part."""
    random = np.random.default_rng(0)
    for label in "abc":
        texture = np.kron(random.integers(0, 256, (16, 16), np.uint8), np.ones((4, 4), np.uint8))
        (folder := tmp_path / "images" / "train" / label).mkdir(parents=True)
        for index in range(6):
            moved = np.roll(texture, 2 * random.integers(0, 32, 2), (0, 1))
            Image.fromarray(moved).save(folder / f"{index}.png")
    return tmp_path / "images"


def plans(source, **options):
    job = resolve(source, options)
    found = survey(job.source, job.settings)
    return plan_for(found, job), plan_for(found, job, expected_framing(found, job.settings))


def test_a_wider_search_is_planned_as_it_will_run(shifted):
    unseen, foreseen = plans(shifted)
    framing = distfrag.load_images(shifted).framing
    assert (unseen.shape.search, foreseen.shape.search) == ("near", "anywhere")
    assert (framing.search, len(framing.channels)) == ("anywhere", foreseen.shape.channels)
    assert foreseen.seconds > unseen.seconds


def test_a_damaged_image_in_the_sample_is_named_or_skipped(shifted):
    file = shifted / "train" / "c" / "5.png"
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(distfrag.InputError, match=r"5\.png"):
        plans(shifted)
    assert plans(shifted, skip_bad=True)[1].shape.search == "anywhere"
