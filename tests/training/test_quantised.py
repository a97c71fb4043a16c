"""Products of rounded matrices against float64."""

import numpy as np
import pytest

from distfrag.training.quantised import ProductSum, Quantised


def rounded(random, rows, columns):
    values = random.normal(size=(rows, columns)) * random.lognormal(size=(rows, 1))
    return Quantised.of(values.astype(np.float32))


@pytest.mark.parametrize("seed", range(6))
def test_a_sum_of_products_equals_numpys(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(1, 150, 2).tolist()
    products, expected = ProductSum(rows, columns), 0
    for inner in (1, 6, 257):
        left, right = rounded(random, rows, inner), rounded(random, columns, inner)
        products.add(left, right)
        products.add(left.columns(slice(0)), right.columns(slice(0)))
        expected += left.values().astype(float) @ right.values().T
    np.testing.assert_allclose(products.total, expected, atol=1e-6 * np.abs(expected).max())


def test_the_lower_triangle_is_whole():
    matrix = rounded(np.random.default_rng(0), 150, 9)
    whole, lower = ProductSum(150, 150), ProductSum(150, 150, lower=True)
    whole.add(matrix, matrix)
    lower.add(matrix, matrix)
    np.testing.assert_array_equal(np.tril(lower.total), np.tril(whole.total))


def test_the_widest_rows_of_extreme_levels_do_not_overflow():
    matrix = Quantised.of(np.repeat(np.float32([[127], [-127], [0]]), 2**16, axis=1))
    products = ProductSum(3, 3)
    products.add(matrix, matrix)
    np.testing.assert_array_equal(products.total, np.outer(*2 * [[127, -127, 0]]) * 2**16)


@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (2, 9)])
def test_matrices_of_other_shapes_are_refused(rows, columns):
    random = np.random.default_rng(0)
    with pytest.raises(ValueError, match="shape"):
        ProductSum(2, 2).add(rounded(random, 2, 4), rounded(random, rows, columns))
