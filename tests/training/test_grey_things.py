"""A grey class whose shots are all alike, beside a coloured one whose outlines vary."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import distfrag
from tests.sample import QUICK_DEFAULT

GREY, RED = (102, 102, 102), (220, 30, 30)


def ellipse(random, colour, stretch):
    picture, centre = Image.new("RGB", (64, 64), (230, 230, 230)), 32 + random.uniform(-1, 1, 2)
    radii = np.array([20, 14]) * random.uniform(1 - stretch, 1 + stretch, 2)
    ImageDraw.Draw(picture).ellipse([*(centre - radii), *(centre + radii)], fill=colour)
    return picture


@pytest.mark.filterwarnings("ignore:The image borders")  # framed ellipses touch them
@pytest.mark.parametrize("seed", range(2))
def test_it_is_learnt_by_being_grey_and_named_as_untested(seed, caplog):
    random = np.random.default_rng(seed)
    train = [ellipse(random, *kind) for kind in [(GREY, 0), (RED, 0.4)] for _ in range(8)]
    test = [ellipse(random, colour, 0.4) for colour in (GREY, RED) for _ in range(8)]
    labels = ["grey"] * 8 + ["red"] * 8
    assert distfrag.FragmentClassifier(**QUICK_DEFAULT).fit(train, labels).score(test, labels) == 1
    assert "too alike to hold any out" in caplog.text
    assert ("'0'" in caplog.text, "'1'" in caplog.text) == (True, False)
