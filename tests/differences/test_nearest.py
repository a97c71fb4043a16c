import numpy as np
import pytest

from distfrag.differences.nearest import nearest_distances, padded


@pytest.mark.parametrize(("shape", "radius"), [((1, 8, 11), 2), ((4, 13, 40), 4), ((2, 4, 4), 0)])
def test_distances_equal_a_plain_search(shape, radius):
    layer, *others = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    wide = np.pad([layer, *others], [(0, 0), (0, 0), (8, 8), (8, 8)], "symmetric").astype(float)

    def patch(image, y, x):
        return wide[image, :, y + 6 : y + 12, x + 6 : x + 12]

    shifts = range(-radius, radius + 1)
    expected = [
        [
            min(
                np.linalg.norm(patch(0, y, x) - patch(other, y + down, x + across)) / 6
                for other in (1, 2)
                for down in shifts
                for across in shifts
            )
            for x in range(0, shape[2], 2)
        ]
        for y in range(0, shape[1], 2)
    ]
    found = nearest_distances(padded(layer), map(padded, others), radius)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
