"""solve, inv and cholesky on secrets, against exact arithmetic on the encoded operands."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

import tercet as tc
from support import HOSTS, alice, bob, computation_of, run_proved

DEFAULT = tc.fixed(24, 30)
NARROW = tc.fixed(12, 16, ring=64)
FINE = tc.fixed(16, 45)
BOTH_RINGS = pytest.mark.parametrize("dtype", [DEFAULT, NARROW], ids=str)
ALL_TYPES = pytest.mark.parametrize("dtype", [DEFAULT, NARROW, FINE], ids=str)


def encoded(x, dtype=DEFAULT):
    return np.ldexp(np.rint(np.ldexp(x, dtype.fractional)), -dtype.fractional)


def exactly(x):
    return np.vectorize(Fraction, [object])(np.asarray(x).astype(object))


def exact_solution(a, b):
    order, rows = len(a), np.concatenate([exactly(a), exactly(b)], axis=1)
    for k in range(order):
        pivot = next(i for i in range(k, order) if rows[i, k])
        rows[[k, pivot]] = rows[[pivot, k]]
        row = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], row)
        rows[k] = row
    return rows[:, order:].astype(float)


def exact_factor(a):
    with localcontext(prec=80):
        rest = np.vectorize(Decimal, [object])(a.astype(object))
        columns = []
        for k in range(len(a)):
            columns.append(rest[:, k] / rest[k, k].sqrt())
            rest = rest - np.outer(columns[-1], columns[-1])
    return np.tril(np.array(columns).astype(float).T)


def assert_close(actual, expected, dtype=DEFAULT):
    assert (actual.shape, actual.dtype) == (expected.shape, np.float64)
    largest = np.abs(expected).max(axis=(-2, -1), keepdims=True, initial=1)
    assert (np.abs(actual - expected) / largest).max(initial=0) <= 16 * 2.0**-dtype.fractional


def with_spectrum(values, seed, symmetric=False):
    generator, order = np.random.default_rng(seed), len(values)
    left, right = np.linalg.qr(generator.normal(size=(2, order, order)))[0]
    a = left * values @ (left.T if symmetric else right)
    return (a + a.T) / 2 if symmetric else a


def hard_matrices(dtype, symmetric):
    """Of order 5, across the magnitudes and condition numbers that the type must serve."""
    least, most = 2.0 ** (6 - dtype.fractional), 2.0**dtype.integral
    spectra = [
        np.ones(5),
        np.geomspace(1, least, 5),
        np.array([1, 1, 1, 1, least]),
        np.array([1, least, least, least, least]),
        np.geomspace(1, least, 5) * most,
        np.full(5, least),
    ]
    matrices = [with_spectrum(values, k, symmetric) for k, values in enumerate(spectra)]
    matrices += [np.eye(5), np.eye(5) * most, np.diag(np.geomspace(least, most, 5))]
    if not symmetric:
        matrices += [np.eye(5)[[3, 0, 4, 2, 1]], -most * np.tri(5)[::-1]]
    return encoded(np.array(matrices), dtype)


def solution_and_inverse(a, b):
    return np.linalg.solve(a, b), np.linalg.inv(a)


def factor(a):
    return np.linalg.cholesky(a)


@ALL_TYPES
def test_solutions_and_inverses_meet_the_error_bound(dtype):
    a = hard_matrices(dtype, symmetric=False)
    sides = np.random.default_rng(0).uniform(-1, 1, (len(a), 5, 2))
    small = sides * min(1, 2.0 ** (60 - 2 * dtype.fractional))  # Or the solution is too large.
    b = encoded(np.concatenate([small, a @ sides / 8]), dtype)
    a = np.concatenate([a, a])
    x, inverse = run_proved(solution_and_inverse, a, b, dtype=dtype)
    assert_close(x, np.array([exact_solution(*each) for each in zip(a, b, strict=True)]), dtype)
    assert_close(inverse, np.array([exact_solution(each, np.eye(5)) for each in a]), dtype)


@ALL_TYPES
def test_factors_meet_the_error_bound(dtype):
    a = hard_matrices(dtype, symmetric=True)
    lower = run_proved(factor, a, dtype=dtype)
    assert_close(lower, np.array([exact_factor(each) for each in a]), dtype)
    assert not np.triu(lower, 1).any()


def test_normal_equations_of_unscaled_data():
    def fit(x, y):
        gram = x.T @ x
        return np.linalg.solve(gram, x.T @ y), np.linalg.cholesky(gram)

    generator = np.random.default_rng(1)
    x = np.rint(generator.uniform(0.5, 1, (500, 5)) * [1, 10, 1e3, 1e5, 1e7])
    y = np.rint(x @ [[500], [-40], [3], [0.2], [0.01]] + generator.normal(size=(500, 1)))
    weights, lower = run_proved(fit, x, y)
    x, y = x.astype(int).astype(object), y.astype(int).astype(object)
    assert_close(weights, exact_solution(x.T @ x, x.T @ y))
    assert_close(lower, exact_factor(x.T @ x))


def test_a_larger_system_at_the_promised_condition():
    a = encoded(with_spectrum(np.geomspace(1, 2.0**-24, 20), 2, symmetric=True))
    b = np.ones((20, 1))
    x, lower = computation_of(lambda a, b: (np.linalg.solve(a, b), factor(a)))(a, b)
    assert_close(x, exact_solution(a, b))
    assert_close(lower, exact_factor(a))


@BOTH_RINGS
def test_singular_matrices_are_refused_at_the_users_line(dtype):
    def invert(a):
        return np.linalg.inv(a)

    run, most = computation_of(invert, dtype=dtype), 2.0**dtype.integral
    singular = [
        np.zeros((3, 3)),
        np.diag([1.0, 0, 1]),
        np.arange(9.0).reshape(3, 3),
        np.full((3, 3), most),
        np.diag([1, 1, 2.0**-dtype.fractional]),
        *(with_spectrum([size, size, 0], seed) for size in (0.1, 1, most) for seed in range(3)),
    ]
    for a in singular:
        with pytest.raises(tc.RangeError, match="matrix must not be singular") as refusal:
            run(np.array([np.eye(3), a]))
        assert "np.linalg.inv(a)" in str(refusal.value)
    assert_close(run(np.array([np.eye(3)] * 2)), np.array([np.eye(3)] * 2), dtype)


@BOTH_RINGS
def test_matrices_that_are_not_positive_definite_are_refused(dtype):
    run, most = computation_of(factor, dtype=dtype), 2.0**dtype.integral
    unit = 2.0**-dtype.fractional
    for a in [
        np.zeros((3, 3)),
        -np.eye(3),
        np.ones((3, 3)),
        np.eye(3)[::-1],
        np.where(np.eye(3), unit, most),
        *(
            with_spectrum([size, size, least], seed, symmetric=True)
            for size in (1, most)
            for seed, least in enumerate([0, 0, 0, -8 * unit, -1])
        ),
    ]:
        with pytest.raises(tc.RangeError, match="matrix must be positive definite") as refusal:
            run(a)
        assert "np.linalg.cholesky(a)" in str(refusal.value)


def test_a_solution_that_the_ring_cannot_hold_is_refused():
    with pytest.raises(tc.RangeError, match="solution must stay within"):
        run_proved(lambda a, b: np.linalg.solve(a, b), np.eye(2) / 2**26, np.full(2, 2.0**24))


def test_cholesky_reads_one_triangle():
    a = np.array([[4.0, -1], [2, 10]])
    lower, upper = run_proved(lambda a: (factor(a), np.linalg.cholesky(a, upper=True)), a)
    assert_close(lower, np.linalg.cholesky(a))
    assert_close(upper, np.linalg.cholesky(a, upper=True))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1, 1), (1,)),
        ((2, 3, 3), (3,)),
        ((3, 3), (2, 3, 2)),
        ((2, 1, 2, 2), (3, 2, 1)),
        ((0, 0), (0,)),
        ((0, 2, 2), (2, 1)),
        ((2, 2), (2, 0)),
    ],
)
def test_shapes_are_numpys(a_shape, b_shape):
    generator = np.random.default_rng(3)
    a = encoded(generator.uniform(0, 1, a_shape) + 3 * np.eye(a_shape[-1]))
    b = encoded(generator.normal(size=b_shape))

    def everything(a, b):
        return *solution_and_inverse(a, b), factor(a)

    for actual, expected in zip(
        run_proved(everything, a, b, tuned=False), everything(a, b), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2.0**-26, strict=True)


def test_integers_and_booleans_give_floats():
    a, b = np.array([[2**40, 3], [3, 1]]), np.array([[True], [False]])
    x, lower = run_proved(lambda a, b: (np.linalg.solve(a, b), factor(a)), a, b)
    assert_close(x, np.linalg.solve(a, b))
    assert_close(lower, np.linalg.cholesky(a))


@pytest.mark.parametrize("inputs", [{"a": alice}, {"b": bob}, {"a": alice, "b": bob}], ids=str)
def test_an_operand_may_be_public_or_a_hosts_own(inputs):
    mpc = tc.replicated(*HOSTS)

    @tc.computation(on=mpc, inputs=inputs)
    def solve(a, b):
        with mpc:
            return tc.reveal(np.linalg.solve(tc.constant(a), b), to=alice)

    a, b = np.array([[0, 2.5], [-3, 1]]), np.array([[1.0], [2]])
    assert_close(solve(a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "message"),
    [((2, 3), (2,), "square"), ((2,), (2,), "square"), ((2, 2), (3,), "linear system")],
)
def test_wrong_shapes_are_named(a_shape, b_shape, message):
    with pytest.raises(tc.TraceError, match=message):
        run_proved(lambda a, b: np.linalg.solve(a, b), np.ones(a_shape), np.ones(b_shape))


def test_rounds_hardly_grow_with_the_order_and_only_the_result_is_disclosed():
    run = computation_of(lambda a: np.linalg.inv(a))
    small, large = run.explain(np.eye(4)), run.explain(np.eye(40))
    assert large.rounds < 1.2 * small.rounds
    assert len(large.disclosures) == len(computation_of(lambda a: a * a).explain(1.0).disclosures)
