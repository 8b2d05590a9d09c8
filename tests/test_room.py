"""Values that fill the ring, or whose proved intervals do, are still computed rightly."""

import numpy as np
import pytest

import tercet as tc
from support import run_proved

X = np.array([1.0, -2.0, 0.5])


def run(function, *inputs, **settings):
    return run_proved(function, *inputs, tuned=False, **settings)


def test_a_product_of_more_than_two_digits():
    x = np.array([2.0**-60, -(2.0**-59), 0])
    result = run(lambda x: x * 2.0**120, x, dtype=tc.fixed(1, 60))
    np.testing.assert_array_equal(result, x * 2.0**120)
    with pytest.raises(tc.RangeError):
        run(lambda x: x * 2.0**120, X, dtype=tc.fixed(1, 60))


def test_a_product_is_rounded_across_several_digits_before_it_is_guarded():
    m = np.array([[15.875]])  # Its sixth power is just within 2^24.
    np.testing.assert_allclose(run(lambda m: np.linalg.matrix_power(m, 6), m), m**6, rtol=2**-40)


def test_a_chain_keeps_the_bits_that_its_last_factor_brings_up():
    a, b = np.array([[85 * 2.0**-16]]), np.array([[2.0**28]])
    result = run(lambda a, b: np.einsum("ab,bc,cd,de", a, a, a, b), a, b, dtype=tc.fixed(45, 16))
    np.testing.assert_allclose(result, a**3 * b, atol=2**-15)


def test_an_inverse_in_a_type_with_few_bits():
    m = np.array([[1, 0.5], [0.5, 2]])
    result = run(lambda m: np.linalg.inv(m), m, dtype=tc.fixed(4, 6))
    np.testing.assert_allclose(result, np.linalg.inv(m), atol=2**-4)


def test_a_bound_that_no_float_equals_is_not_rounded_outwards():
    x = np.array([2.0**63 - 1024, 1024 - 2.0**63])
    np.testing.assert_array_equal(run(lambda x: x < 0, x, bounds=2**63 - 1), [False, True])
    for beyond in 2.0**63, -(2.0**63):
        with pytest.raises(tc.RangeError, match="must lie within"):
            run(lambda x: x < 0, beyond, bounds=2**63 - 1)


def test_secrets_made_of_public_values_are_guarded_like_any_other():
    def function(x):
        def step(i, carry):
            count, total = carry
            wide = tc.share(count)  # All that is known of it is its dtype.
            return count + 1, total + wide * 1.5 * wide * wide + wide

        return tc.fori_loop(0, 3, step, (0, x))[1]

    np.testing.assert_array_equal(run(function, X), function(X))


def test_small_factors_keep_their_precision_beside_huge_ones():
    factors, x = np.array([2.0**100, 1e-9, 1 / 3]), np.array([2.0**-30, 1e7, 3.0])
    result = run(lambda x: x * factors, x)
    np.testing.assert_allclose(result, x * factors, rtol=2**-30, atol=2**-29)


def test_a_factor_that_no_ring_holds():
    with pytest.raises(tc.TraceError, match=r"the constant 1e\+40 cannot be held"):
        run(lambda x: x * 1e40, X)


def test_maximum_of_operands_that_fill_the_ring():
    x = X * 2.0**92
    result = run(lambda x, y: np.maximum(x, y), x, -x, bounds=1.99 * 2.0**93)
    np.testing.assert_array_equal(result, np.abs(x))
    result = run(lambda x, y: np.minimum(x + x, y + y), x, -x, bounds=1.99 * 2.0**93)
    np.testing.assert_array_equal(result, -2 * np.abs(x))


def test_where_guards_no_element_that_it_discards():
    def function(n, x):
        return np.where(n < 100, n.astype(float) * 2.0**50, x)

    result = run(function, np.array([3, 2**62, 4]), X)
    np.testing.assert_array_equal(result, [3 * 2.0**50, -2, 2.0**52])


@pytest.mark.parametrize("bound", [0.25, 2.0**120])
def test_a_carry_with_any_bound(bound):
    def function(x):
        return tc.fori_loop(0, 2, lambda i, z: tc.narrow((z > 9).astype(float), bound), x / 8)

    np.testing.assert_array_equal(run(function, X, bounds=2), np.zeros(3))


def test_exp_of_the_finest_type():
    result = run(lambda x: np.exp(x - 1), X / 2, dtype=tc.fixed(1, 60))
    np.testing.assert_allclose(result, np.exp(X / 2 - 1), rtol=1e-15)
