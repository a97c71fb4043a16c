import numpy as np
import pytest
from sklearn.datasets import load_digits

from distfrag import FragmentClassifier


@pytest.mark.slow
def test_strangers_scores_do_not_fall_when_only_a_sample_of_the_images_is_in_the_matrix():
    X, y = load_digits(return_X_y=True)
    options = {"image_shape": (8, 8), "width": 32, "candidates": 4000, "compact": 20}
    whole, sampled = (
        FragmentClassifier(**options, distinctive=5, settings={"most_images": most}).fit(X, y)
        for most in (None, 200)
    )
    medians = [np.median(each.model_.calibration.impostor_scores) for each in (whole, sampled)]
    assert 0.9 < medians[1] / medians[0] < 1.3
