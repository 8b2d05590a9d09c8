"""Transcendental functions are within 4 units in the last place, over the whole of each type."""

import functools
from decimal import Context, Decimal, localcontext

import numpy as np
import pytest
from scipy import special

from native import each_processor, map_on
from tercet import expr
from tercet.expr import _1, _2
from tercet.expr.maths import reals

LONG = np.longdouble
# Where long double is only double, the truth has an error of its own.
ALLOWED = 4 if np.finfo(LONG).nmant > 52 else 5
each_float = pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
SPECIAL = [0, 0.25, 0.5, 1, 2, 3, 2.5, np.inf, np.nan]


def sigmoid(x):
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


@functools.cache
def exactly(function, x):
    """With enough digits for what cancels in the normal distribution's tail."""
    with localcontext(Context(prec=30 + int(min(x, 0) ** 2 / 4.5))):
        return LONG(f"{function(Decimal(x)):.25e}")


TRUTHS = {
    name: getattr(np, name)
    for name in ("cbrt", "exp", "expm1", "exp2", "log", "log1p", "sin", "cos", "tan", "asin")
}
TRUTHS |= {"tanh": np.tanh, "sigmoid": sigmoid, "rsqrt": lambda x: 1 / np.sqrt(x)}


def samples(dtype, count, seed=0):
    """Every half. Of the others: any bits, moderate sizes, and the places where methods change."""
    if dtype == np.float16:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    logs = [np.log(x) for x in (limits.max, limits.tiny, limits.smallest_subnormal)]
    ends = [limits.max, limits.tiny, limits.smallest_subnormal, limits.maxexp, 2**11, 2**20]
    edges = np.array([*SPECIAL, *logs, *ends, *(x / np.log(2) for x in logs), 0.5**0.5], dtype)
    tiny = 2.0 ** random.uniform(-limits.nmant, 0, count)
    sizes = [
        random.integers(0, 256, count * limits.bits // 8, np.uint8).view(dtype),
        random.uniform(0, 4, count),
        2.0 ** random.uniform(-12, 11, count),
        np.concatenate([1 + tiny[::2], 1 - tiny[1::2]]),
        tiny[::4] * limits.tiny,
        np.round(2.0 ** random.uniform(0, 30, count)) * (np.pi / 2),
        edges,
        np.nextafter(edges, dtype(0)),
        np.nextafter(edges, dtype(np.inf)),
    ]
    values = np.concatenate([x.astype(dtype) for x in sizes])
    return np.concatenate([values, -values])


def assert_close(found, truth, name, *args):
    """NaN, infinities and the signs of zeros must be the true ones."""
    limits, rounded = np.finfo(found.dtype), truth.astype(found.dtype)
    exponent = np.frexp(np.clip(abs(truth), limits.tiny, limits.max))[1]
    # Infinity counts as the float after the largest, but only where the truth is finite.
    top = LONG(limits.max)
    error = abs(np.clip(found.astype(LONG), -top, top) - np.clip(truth, -top, top))
    error = error / np.ldexp(LONG(1), exponent - 1 - limits.nmant)
    is_right = (error <= ALLOWED) & (np.signbit(found) == np.signbit(truth))
    is_right &= (found == rounded) | (np.isfinite(truth) & (truth != 0))
    wrong = np.flatnonzero(np.where(np.isnan(truth), ~np.isnan(found), ~is_right))[:5]
    assert not wrong.size, (name, [x[wrong] for x in args], found[wrong], truth[wrong])


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


@each_processor
@each_float
def test_functions_of_one_argument(processor, dtype):
    x = samples(dtype, 5000)
    for name, truth in TRUTHS.items():
        found = map_on(processor, getattr(expr, name)(_1), x)
        assert_close(found, truth(x.astype(LONG)), name, x)


@each_processor
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_erf_and_gelu_against_double_precision(processor, dtype):
    x = np.array([-0.3294047, -6.624314, -6.931625], dtype)  # Here GELU's roundings pile up.
    x = np.append(x, samples(dtype, 20000))
    erf, gelu = map_on(processor, [expr.erf(_1), expr.gelu_erf(_1)], x)
    wide = x.astype(float)
    assert_close(erf, special.erf(wide).astype(LONG), "erf", x)
    assert_close(gelu, (np.maximum(wide, -50) * special.ndtr(wide)).astype(LONG), "gelu", x)


@each_processor
def test_erf_and_gelu_against_exact_arithmetic(processor):
    random = np.random.default_rng(0)
    x = [*random.uniform(-6, 9, 1500), *random.uniform(-39, -6, 40), -38.5, 1, -1]
    x = np.array(x + [sign * 2.0**-k for k in (*range(60), 1022, 1060) for sign in (1.3, -1.7)])
    erf, gelu = map_on(processor, [expr.erf(_1), expr.gelu_erf(_1)], x)
    assert_close(gelu, np.array([exactly(reals.gelu, value) for value in x]), "gelu", x)
    truth = np.array([exactly(reals.erf, min(abs(value), 9)) for value in x]) * np.sign(x)
    assert_close(erf, truth, "erf", x)
    x = np.array([0.0, -0.0, 1e308, -1e308, np.inf, -np.inf, np.nan])
    erf, gelu = map_on(processor, [expr.erf(_1), expr.gelu_erf(_1)], x)
    assert_close(erf, np.array([0.0, -0.0, 1, -1, 1, -1, np.nan], LONG), "erf", x)
    assert_close(gelu, np.array([0.0, -0.0, 1e308, -0.0, np.inf, -0.0, np.nan], LONG), "gelu", x)


def pairs(dtype, count):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    x, y = random.choice(samples(dtype, count), (2, 4 * count))
    ends = np.array([*SPECIAL, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
    grid = [x.ravel() for x in np.meshgrid(*[np.concatenate([ends, -ends])] * 2)]
    # Exponents that take the power anywhere in the type's range, and whole ones.
    reaching = random.uniform(limits.minexp - limits.nmant, limits.maxexp, len(x)) / np.log2(abs(x))
    firsts = [x, abs(x), x, x, grid[0]]
    seconds = [y, reaching, np.round(reaching), x * random.uniform(-2, 2, len(x)), grid[1]]
    # Arithmetic quietens signalling NaNs, on which C libraries disagree.
    return (np.concatenate(parts).astype(dtype) * dtype(1) for parts in (firsts, seconds))


@each_processor
@each_float
def test_functions_of_two_arguments(processor, dtype):
    x, y = pairs(dtype, 4000)
    for name in ("pow", "atan2"):
        found = map_on(processor, getattr(expr, name)(_1, _2), x, y)
        assert_close(found, getattr(np, name)(x.astype(LONG), y.astype(LONG)), name, x, y)


@each_processor
@each_float
def test_remainders_are_exact(processor, dtype):
    x, y = pairs(dtype, 4000)
    found = map_on(processor, [expr.rem(_1, _2), _1 % _2, _1 // _2], x, y)
    for result, expected in zip(found, [np.fmod(x, y), x % y, x // y], strict=True):
        np.testing.assert_array_equal(result, expected)
        assert (np.signbit(result) == np.signbit(expected))[~np.isnan(expected)].all()


@each_float
def test_constant_exponents_give_what_pow_gives(dtype):
    x, exponents = samples(dtype, 2000) * dtype(1), [0, 1, 2, 3, 4, -1, 0.5, -0.5, 2.5]
    for exponent, found in zip(exponents, expr.map([_1**k for k in exponents], x), strict=True):
        assert_close(found, np.pow(x.astype(LONG), np.full(x.shape, exponent, LONG)), exponent, x)


@each_processor
def test_the_doubles_nearest_to_a_right_angle(processor):
    """The first lies within 5e-19 of a multiple of pi/2."""
    x = np.concatenate([[6381956970095103 * 2.0**797], np.arange(1, 2**17) * (np.pi / 2)])
    for name in ("sin", "cos", "tan"):
        found = map_on(processor, getattr(expr, name)(_1), x)
        assert_close(found, getattr(np, name)(x.astype(LONG)), name, x)
