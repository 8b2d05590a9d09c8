"""Statistics against NumPy, on ordinary data and where rounding inside would show."""

import itertools

import numpy as np
import pytest

import tercet as tc
from cases import agree, lines, refused, sample
from operations import DEFAULT, NARROW, held
from support import HOSTS, OUTSIDERS, computation_of, run_proved

SHAPES = {"t": (2, 3, 4), "m": (3, 4), "v": (4,), "s": (), "e": (0, 4)}

CASES = lines("""
    t.var(), t.var((0, 2), ddof=1, keepdims=True), s.var(), e.var(1), m.std(0), e.std(1)
    np.average(m, 0, returned=True), np.average(m, 1, [1, 2, 0.5, 4], True)
    np.average(s, weights=2)
    np.average(m, weights=m * 1.0 * m + 1), np.average(t, (2, 1), m.T + 99.0, keepdims=True)
    np.cov(m), np.cov(v), np.cov(m.T, v[:, None], False, True), np.cov(m, ddof=2), np.corrcoef(m)
    m.prod(0), v.prod(), s.prod(), e.prod(0), t[0].cumprod(1), e.cumprod(), m[:2].prod(0)
    np.count_nonzero(m), np.count_nonzero(t, axis=(0, 1), keepdims=True), np.count_nonzero(e, 0)
    np.median(v), np.median(m, 0, keepdims=True), np.median(s), np.median(e, 1)
    np.histogram(t * 1, [-2, 0, 0, 1, 4.5]), np.histogram(m * 1, 4, (-40, 40), weights=m * 2.0)
    np.histogram(v * 1, [-50, 0, 50], density=True), np.histogram(e * 1, [0, 1])
    np.isclose(m, v, atol=2), np.allclose(v, v * 1.000001), np.allclose(v, v + 0.001)
    np.array_equal(m, m), np.array_equal(m, v), np.array_equal(v, m[0]), np.array_equal(e, e)
    np.add.reduce(m), np.maximum.reduce(m, 1, keepdims=True), np.logical_xor.reduce(m > 0, None)
    np.logical_or.reduce(m), np.add.accumulate(m), np.multiply.reduce(m[:2]), np.add.reduce(s)
""")
OF_NUMBERS = lines("""
    np.ptp(m, 1), np.quantile(m, [0, 0.3, 1], 1)
    np.percentile(t, [[10], [75]], (0, 2), keepdims=True)
""")


def arrays(kind="float"):
    return {name: sample(kind, shape, seed) for seed, (name, shape) in enumerate(SHAPES.items())}


@pytest.mark.parametrize(
    ("kind", "dtype", "owners"),
    [("float", DEFAULT, OUTSIDERS), ("float", NARROW, HOSTS), ("integer", DEFAULT, HOSTS)],
)
def test_statistics_agree_with_numpy(kind, dtype, owners):
    agree(CASES + OF_NUMBERS, arrays(kind), units=16, dtype=dtype, owners=owners)


@pytest.mark.parametrize("kind", ["float", "integer", "boolean"])
def test_reductions_over_chosen_elements(kind):
    cases = lines("""
        m.sum(1, where=m > 0, initial=2.5), np.add.reduce(v, initial=s), m.sum(where=False)
        m.mean(1, where=[True, False, True, True]), m.any(0, where=v > 0), m.all(1, where=v > 0)
        m.max(0, where=v > 0, initial=1), m.min(initial=s), e.max(0, initial=1, keepdims=True)
    """)
    agree(cases, arrays(kind), units=16, dtype=NARROW)


def test_elements_that_are_left_out_may_be_anything():
    x = np.array([[-2.0, 4, 0, 0.5], [-1, -3, -8, 0.25]])
    cases = ["(1 / x).mean(where=x != 0), x.max(1, where=x < 0, initial=-np.inf)"]
    with np.errstate(divide="ignore"):
        agree([*cases, "np.min(1 / x, where=x > 0, initial=np.inf)"], {"x": x}, units=16)
    with pytest.raises(tc.RangeError, match="finite initial="):
        run_proved(lambda x: x.max(1, where=x > 1, initial=-np.inf), x, tuned=False)
    with pytest.raises(tc.RangeError, match="divisor"):
        run_proved(lambda x: x.mean(1, where=x > 1), x, tuned=False)


def test_statistics_of_booleans():
    inputs = arrays("boolean") | {"m": np.array([[1, 0, 0, 1], [1, 1, 0, 1], [1, 1, 1, 0]], bool)}
    agree(CASES, inputs, units=16)


def test_a_hosts_own_statistics_are_numpys():
    agree(CASES + OF_NUMBERS, arrays(), "host", units=2**-20)


@pytest.mark.parametrize(("dtype", "bound"), [(DEFAULT, None), (NARROW, 200_000)])
def test_the_spread_of_many_salaries(dtype, bound):
    salaries = np.random.default_rng(0).normal(85_000, 15_000, 100_000).round()
    spread = computation_of(lambda x: (x.std(), x.var()), dtype=dtype, bounds=bound)
    expected = salaries.std(), salaries.var()
    np.testing.assert_allclose(spread(salaries), expected, rtol=16 * 2.0**-dtype.fractional)


@pytest.mark.parametrize("dtype", [DEFAULT, NARROW])
def test_spreads_from_one_unit_to_the_whole_range(dtype):
    unit, top = 2.0**-dtype.fractional, 2.0**dtype.integral
    noise = np.random.default_rng(1).uniform(-1, 1, (5, 300))
    sizes = np.array([[unit], [100 * unit], [unit**0.5], [1], [top]])
    x = held((noise + noise[0]) / 2 * sizes + [[1], [-3], [0], [top / 2], [0]], dtype)
    cases = ["x.std(1), x.var(1), np.corrcoef(x), np.cov(x), np.linalg.norm(x[2])"]
    agree(cases, {"x": x}, units=16, dtype=dtype)


def test_a_small_spread_of_values_with_a_wide_interval():
    x, y = held(np.linspace(0, 1e-5, 40), DEFAULT), np.full(40, 3.0)
    agree(["(x * y).std(), np.corrcoef(x * y, x * y + y)"], {"x": x, "y": y}, units=16)


def test_spreads_of_large_integers():
    x = np.random.default_rng(3).integers(-(2**43), 2**43, (2, 50))
    agree(["x.std(1), np.corrcoef(x), (x // 2**12).var(1), np.cov(x // 2**12)"], {"x": x}, units=16)


def test_equal_values_have_no_spread_at_all():
    x = np.full((20, 7), 0.1) * np.arange(20)[:, None]
    agree(["x.std(1), x.var(1)"], {"x": held(x, DEFAULT)})
    with pytest.raises(tc.RangeError, match="constant"):
        run_proved(lambda x: np.corrcoef(x), x[1:3], tuned=False)


@pytest.mark.parametrize("dtype", [DEFAULT, NARROW])
def test_small_weights_and_factors(dtype):
    unit, top = 2.0**-dtype.fractional, 2.0**dtype.integral
    inputs = {
        "x": held(np.array([0.3, -0.7, 1.1, 0.9]), dtype),
        "w": np.array([1, 3, 2, 7]) * unit,
        "f": np.array([[77 * unit] * 3 + [-top / 2] * 4, [top] * 6 + [0]]),
    }
    cases = ["np.average(x, weights=w), np.average(x, weights=[1e-12, 3e-12, 0, 1e-13])"]
    agree([*cases, "f.prod(1), f[0].cumprod()"], inputs, units=16, dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "top"), [(tc.fixed(40, 20), 1e12), (tc.fixed(24, 8), 1e7), (DEFAULT, 1e15)]
)
def test_large_values_do_not_magnify_the_rounding_of_public_ones(dtype, top):
    def each(function, factors):
        return tc.scan(lambda _, factor: (None, function(factor)), None, np.array(factors))[1]

    def function(x, unit):
        rates = [1.3 / top, -1.3 / top, 0]
        return (
            np.average(x, weights=[1, 1.3 / top]),
            each(lambda rate: x * rate, [*rates, 1]),
            each(lambda row: x @ row, np.transpose([rates, rates])),
            each(lambda i: x * (1.3 / top * 0.9**i), [0, 1]),
            each(lambda i: unit / (unit_size * 1.3e-6 * i), [1, 2]),
        )

    unit_size = 2.0**-dtype.fractional
    inputs = np.array([0, top]), np.array(unit_size)
    results = run_proved(computation_of(function, dtype=dtype, bounds=top), *inputs, tuned=False)
    for result, expected in zip(results, function(*inputs), strict=True):
        np.testing.assert_allclose(result, expected, rtol=8 * unit_size, atol=8 * unit_size)


@pytest.mark.parametrize(("bound", "length"), [(2.0**24, 3), (256, 6), (256, 9), (2.0**15, 4)])
def test_large_factors_do_not_magnify_the_rounding_of_small_ones(bound, length):
    small = held(bound ** (1 - length / 2) * np.array([1.3, -0.7]), DEFAULT)
    pairs = itertools.permutations(range(length), 2)
    x = np.full((length * (length - 1), length), float(bound))
    np.put_along_axis(x, np.array(list(pairs)), small, 1)
    agree(["x.prod(1), x.cumprod(1)[:, -1]"], {"x": x}, units=16, bounds=bound)


def test_covariances_in_a_type_that_leaves_no_room_for_a_sum():
    m, dtype = np.array([[1.0, 2, 6], [0, -3, 9]]), tc.fixed(60, 1)
    agree(["np.cov(m)"], {"m": m * 2**20}, units=16, dtype=dtype)
    with pytest.raises(tc.RangeError, match="sum of products"):
        run_proved(lambda m: np.cov(m), m * 2**56, dtype=dtype, tuned=False)


def test_a_product_of_chances_needs_no_logarithm():
    x = held(np.random.default_rng(2).uniform(0.99, 1, 101), DEFAULT)
    agree(["x.prod(), x.cumprod()"], {"x": x}, units=2, bounds=1)


def test_an_integer_product_is_exact_or_refused():
    large = np.array([2**40, 2**40, 2**40, 2**40, 0])
    inputs = {"x": large, "y": np.arange(1, 21)}
    agree(["x.prod(), x[::-1].cumprod(), y.cumprod(), y.prod(dtype=bool)"], inputs)
    with pytest.raises(tc.RangeError):
        run_proved(lambda x: x.prod(), large[:2], tuned=False)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("e.var()", "no degree of freedom"),
        ("v.std(ddof=4)", "no degree of freedom"),
        ("v.var(dtype=int)", "is a float"),
        ("np.cov(m, fweights=[1, 2, 1, 1])", "fweights"),
        ("np.average(v, weights=[1, -1, 0, 0])", "sum to zero"),
        ("np.average(m, weights=v)", "do not fit"),
        ("np.quantile(v, s)", "must be public"),
        ("np.quantile(v, 2)", "between 0 and 1"),
        ("np.quantile(v, 0.5, method='nearest')", "linear"),
        ("np.median(e)", "no elements"),
        ("np.histogram(v)", "depend on secrets"),
        ("np.histogram(m, v)", "must be public"),
        ("np.multiply.reduce(v, initial=1)", "initial"),
        ("v.max(where=v > 0)", "needs initial="),
        ("v.sum(where=v)", "takes booleans"),
        ("v.sum(where=m > 0)", "broadcast"),
        ("v.sum(initial=v)", "one number"),
    ],
)
def test_refusals_give_their_reason(case, reason):
    refused(case, arrays(), reason)
