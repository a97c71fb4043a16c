import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from distfrag.differences.groups import group_patches
from distfrag.differences.ranking import nearest, patch_weights, separate
from distfrag.differences.registration import align
from distfrag.differences.retina import Retina, scattered_centres
from distfrag.differences.warping import warp, warp_cubic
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


@pytest.mark.parametrize("retina", [Retina(), Retina(innermost=0.1), Retina(2, 8, innermost=9)])
def test_compressed_patches_keep_their_distances(retina):
    centres = scattered_centres(IMAGE.shape, 70, np.random.default_rng(0))
    patches = retina.sample(np.stack([IMAGE, IMAGE[::-1]]) - 128, centres)
    rows, flat = retina.compress(patches), patches.reshape(70, -1)
    np.testing.assert_allclose(cdist(rows, rows), cdist(flat, flat), rtol=1e-4)
    assert rows.shape[1] <= flat.shape[1] * (0.6 if retina.rings > 2 else 1)


@pytest.mark.parametrize(("size", "penalty"), [(80, 1e-3), (80, 1), (80, 10), (25, 1), (25, 10)])
@pytest.mark.parametrize("sigma", [400, None])
def test_decision_values_and_weights_equal_a_plain_svc(sigma, size, penalty):
    random = np.random.default_rng(0)
    first, second, new = (
        random.normal(mean, 40, (80, 50)).astype(np.float32) for mean in (0, 6, 3)
    )
    second = np.vstack([second[: size - 5], first[:5]])  # some patches are on both sides
    hyperplane, decisions = separate(first, second, sigma, penalty)
    plain = SVC(C=penalty, gamma=1 / (2 * hyperplane.sigma**2), class_weight="balanced").fit(
        np.vstack([first, second]), [1] * 80 + [-1] * size
    )
    np.testing.assert_allclose(hyperplane.decision(new), plain.decision_function(new), atol=3e-3)
    for side, (own, opposite) in enumerate([(first, second), (second, first)]):
        weights = abs(plain.decision_function(own)) * (plain.predict(own) == (1, -1)[side])
        found = patch_weights(np.split(decisions, [80])[side], side)
        np.testing.assert_allclose(found, weights, atol=3e-3)
        np.testing.assert_array_equal(nearest(own, opposite), cdist(own, opposite).argmin(axis=1))


def test_warps_reproduce_the_polynomials_of_their_order():
    affine = np.array([[1.02, 0.05, 3.3], [-0.04, 0.97, -2.6], [0, 0, 1]])
    y, x = np.indices((30, 40)) + 0.5
    to_x, to_y, _ = np.tensordot(affine, [x, y, np.ones_like(x)], 1)
    outside = (to_x < 0) | (to_x >= 40) | (to_y < 0) | (to_y >= 30)
    interior = (to_x > 2) & (to_x < 38) & (to_y > 2) & (to_y < 28)
    for warped, expected in [
        (warp(x * y, affine), to_x * to_y),
        (warp_cubic((x * x - y * y)[None], affine)[0], to_x * to_x - to_y * to_y),
    ]:
        np.testing.assert_array_equal(np.isnan(warped), outside)
        np.testing.assert_allclose(warped[interior], expected[interior], atol=1e-3)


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
