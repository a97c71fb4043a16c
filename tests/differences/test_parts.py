import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from distfrag.differences.groups import group_patches
from distfrag.differences.ranking import judge, separate
from distfrag.differences.registration import align
from distfrag.differences.retina import Retina, scattered_centres
from tests import naive
from tests.sample import texture

IMAGE = texture(np.random.default_rng(0), (120, 90), blur=3).astype(np.float32)


@pytest.mark.parametrize("centre", [(60, 45), (0, 89)])
def test_fields_equal_a_naive_average(centre):
    np.testing.assert_allclose(
        Retina().sample(IMAGE[None], np.array([centre]))[0, 0], naive.patch(IMAGE, centre), atol=0.3
    )


def test_the_retina_has_the_papers_size_and_overlap():
    fields = Retina().fields.reshape(23, 35, 3)
    for neighbour in (fields[7, 1], fields[8, 0]):  # around the ring, and outwards
        assert (fields[7, 0, 2] + neighbour[2]) / np.hypot(
            *(neighbour - fields[7, 0])[:2]
        ) == pytest.approx(1.1, abs=0.002)
    assert Retina().reach == 29


def test_spreading_is_the_transpose_of_sampling():
    random, retina = np.random.default_rng(0), Retina()
    centres, values = random.integers(30, 60, (9, 2)), random.random((9, 805), np.float32)
    assert np.vdot(retina.spread(values, centres, IMAGE.shape), IMAGE) == pytest.approx(
        np.vdot(values, retina.sample(IMAGE[None], centres)), rel=1e-4
    )


def test_scattered_centres_leave_no_wide_gap():
    gaps = np.ones((310, 200))
    gaps[*scattered_centres(gaps.shape, 1000, np.random.default_rng(0)).T] = 0
    assert ndimage.distance_transform_edt(gaps)[8:-8, 8:-8].max() < 8


@pytest.mark.parametrize("sigma", [400, None])
def test_decision_values_and_weights_equal_a_plain_svc(sigma):
    random = np.random.default_rng(0)
    first, second, new = (
        random.normal(mean, 40, (80, 50)).astype(np.float32) for mean in (0, 6, 3)
    )
    hyperplane, verdicts = separate(first, second, sigma, 10)
    plain = SVC(C=10, gamma=1 / (2 * hyperplane.sigma**2)).fit(
        np.vstack([first, second]), [1] * 80 + [-1] * 80
    )
    np.testing.assert_allclose(hyperplane.decision(new), plain.decision_function(new), atol=3e-3)
    for side, (own, opposite) in enumerate([(first, second), (second, first)]):
        for verdict in (verdicts[side], judge(hyperplane, own, side, opposite)):
            weights = abs(plain.decision_function(own)) * (plain.predict(own) == (1, -1)[side])
            np.testing.assert_allclose(verdict.weights, weights, atol=3e-3)
            np.testing.assert_array_equal(
                verdict.nearest, opposite[cdist(own, opposite).argmin(axis=1)]
            )


@pytest.mark.parametrize("seed", range(6))
def test_alignment_undoes_a_shift_turn_and_exposure(seed):
    random = np.random.default_rng(seed)
    moved = ndimage.shift(
        ndimage.rotate(IMAGE, random.uniform(-4, 4), reshape=False, mode="nearest"),
        random.uniform(-9, 9, 2),
        mode="nearest",
    )
    assert np.median(abs(align(IMAGE[None], 0.7 * moved[None] + 20).planes - IMAGE)) < 1


def test_the_number_of_groups_follows_the_patches():
    random = np.random.default_rng(0)
    kinds = np.arange(24) % 3
    groups = group_patches(
        (100 * np.eye(3, 40)[kinds] + random.normal(size=(24, 40))).astype(np.float32), random
    )
    assert [sorted(group) for group in groups] == [list(range(kind, 24, 3)) for kind in range(3)]
    assert len(group_patches(np.ones((5, 40), np.float32), random)) == 1
