"""Each op's meaning: known answers, Python's integers, and the reference on awkward values."""

import itertools
import math
import operator

import numpy as np
import pytest

from native import each_processor, map_on
from tercet import expr
from tercet.expr import _1, _2, _3, meanings
from tercet.expr.ops import OPS

INTEGERS = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu"]
DTYPES = [np.dtype(bool), *INTEGERS, *(np.dtype(f"f{size}") for size in (2, 4, 8))]
APPROXIMATE = "cbrt exp expm1 exp2 log log1p sin cos tan asin tanh erf sigmoid gelu_erf pow atan2"
nan, inf = np.nan, np.inf

KNOWN = [
    (expr.divide(_1, 2), "i4", [-7, 7], [-3, 3]),
    (expr.rem(_1, 2), "i4", [-7, 7], [-1, 1]),
    (expr.rem(_1, 2), "f4", [-7.5, 7.5], [-1.5, 1.5]),
    (_1 // 2, "i4", [-7, 7], [-4, 3]),
    (_1 % 2, "i4", [-7, 7], [1, 1]),
    (_1 / 2, "i4", [-7, 7], [-3.5, 3.5]),
    (expr.shr(_1, 1), "i4", [-8], [2147483644]),
    (expr.shr(_1, 1), "i8", [-8], [2**63 - 4]),
    (expr.shr_se(_1, 1), "i4", [-8], [-4]),
    (_1 >> 1, "i4", [-8], [-4]),
    (expr.round(_1), "f8", [2.5, -0.5, 0.49999999999999994, 2**52 + 1], [3, -1, 0, 2**52 + 1]),
    (expr.nearby_int(_1), "f4", [2.5, 3.5, -0.5], [2, 4, 0]),
    (expr.signum(_1), "f4", [-3, -0.0, 0, nan, inf], [-1, 0, 0, 0, 1]),
    (expr.sqrt(_1), "i4", [15, 16, -4], [3, 4, 0]),
    (expr.cbrt(_1), "f4", [-27], [-3]),
    (expr.relu(_1), "f2", [-1, 2, nan], [0, 2, 0]),
    (expr.sigmoid(_1), "f8", [0, inf, -inf], [0.5, 1, 0]),
    (expr.atan2(_1, 0), "f8", [1, 0], [math.pi / 2, 0]),
    (expr.pow(_1, -1), "i4", [1, 2, 0], [0, 0, 0]),
    (expr.pow(_1, _1), "i4", [0, 3, -1], [1, 27, 0]),
    (expr.max(_1, 1), "f4", [nan, 2], [1, 2]),
    (expr.min(1, _1), "f4", [nan, 0], [1, 0]),
    (expr.popcount(_1), "i4", [-1, 5], [32, 2]),
    (expr.count_leading_zeros(_1), "u4", [0, 1, 2**31], [32, 31, 0]),
    (expr.bitwise_xnor(_1, 0b1010), "u1", [0b1100], [0b11111001]),
    (expr.variance_to_inv_std_dev(_1, 1), "f4", [15], [0.25]),
    (expr.inv_std_dev_to_variance(_1, 1), "f4", [0.25], [15]),
    (expr.select(_1, 9, _1 > 0), "i2", [1, -1], [1, 9]),
    (expr.clamp(_1, 0, 1), "f4", [-1, 0.5, 2, nan], [0, 0.5, 1, nan]),
    (expr.clamp(_1, 2, 1), "i4", [0, 3], [1, 1]),
    (expr.cast(_1, "i1"), "f4", [-1.9, 1.9, 300, -inf, nan], [-1, 1, 127, -128, 0]),
    (expr.cast(_1, "u1"), "i4", [257, -1], [1, 255]),
    (expr.cast(_1, bool), "f8", [0.1, -0.0, nan], [True, False, True]),
    (_1 + 1 + 1, "f2", [2048], [2048]),  # Each step is rounded to half.
]


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("tree", "dtype", "values", "expected"), KNOWN, ids=str)
def test_known_answers(tree, dtype, values, expected):
    np.testing.assert_array_equal(expr.map(tree, np.array(values, dtype)), expected)


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    random = np.random.default_rng(0).integers(0, 256, 20 * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2.5, 7, 127.5, 256, 65519.9, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
        sizes += [inf, nan, limits.max, limits.smallest_subnormal, 2**limits.nmant + 1]
        sizes = np.array([*sizes, 2.0**-25, 1 + 2.0**-11 + 2.0**-40], dtype)
        return np.concatenate([sizes, -sizes, np.nextafter(sizes, dtype.type(0)), random * 1])
    bits = 8 * dtype.itemsize
    sizes = [0, 2, 7, bits, 64, 2049, 2**24, 2**52, 2**53, 2 ** (bits - 1), (2**32 - 1) ** 2]
    sizes += [3037000499**2]
    near = {sign * x + step for x in sizes for step in (-1, 0, 1) for sign in (1, -1)}
    return np.concatenate([np.array([x % 2**64 for x in near], "u8").astype(dtype), random])


def combinations(dtype):
    x, y = (x.ravel() for x in np.meshgrid(*[awkward(dtype)] * 2))
    return x, y, np.random.default_rng(0).permutation(x)


@each_processor
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_ops_match_the_reference(processor, dtype):
    skipped = ["select", *(APPROXIMATE.split() if dtype.kind == "f" else [])]
    ops = {name: op for name, op in OPS.items() if dtype.kind in op.kinds and name not in skipped}
    arrays = combinations(dtype)
    trees = [expr.tree.apply(name, *(_1, _2, _3)[: op.arity]) for name, op in ops.items()]
    for (name, op), found in zip(ops.items(), map_on(processor, trees, *arrays), strict=True):
        expected = op.reference(*arrays[: op.arity])
        np.testing.assert_array_equal(found, expected, name, strict=True)
        if dtype.kind == "f" and not name.startswith(("max", "min")):  # Either zero is right.
            assert (np.signbit(found) == np.signbit(expected))[found == 0].all(), name


def test_approximate_ops_match_the_reference():
    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, 100))
    for name in APPROXIMATE.split():
        op = OPS[name]
        found = expr.map(getattr(expr, name)(*(_1, _2)[: op.arity]), x, y)
        np.testing.assert_allclose(found, op.reference(*(x, y)[: op.arity]), 2e-15, err_msg=name)


@each_processor
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts_match_the_reference(processor, dtype):
    x = np.arange(2**16, dtype="u2").view(dtype) if dtype.itemsize == 2 else awkward(dtype)
    results = map_on(processor, [expr.cast(_1, target) for target in DTYPES], x)
    for target, found in zip(DTYPES, results, strict=True):
        np.testing.assert_array_equal(found, meanings.cast(x, target), strict=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_division_and_shifts_are_defined_for_all_integers(dtype):
    bits = 8 * dtype.itemsize

    def truncated(a, b):
        return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    def places(b):
        return b if 0 <= b < bits else bits

    truths = {
        expr.divide(_1, _2): truncated,
        expr.rem(_1, _2): lambda a, b: b and a - truncated(a, b) * b,
        _1 // _2: lambda a, b: b and a // b,
        _1 % _2: lambda a, b: b and a % b,
        expr.shl(_1, _2): lambda a, b: a << places(b),
        expr.shr(_1, _2): lambda a, b: a % 2**bits >> places(b),
        _1 >> _2: lambda a, b: a >> places(b),
    }
    x, y, _ = combinations(dtype)
    for (tree, truth), found in zip(truths.items(), expr.map([*truths], x, y), strict=True):
        expected = [truth(a, b) % 2**bits for a, b in zip(x.tolist(), y.tolist(), strict=True)]
        assert found.view(f"u{dtype.itemsize}").tolist() == expected, tree


def test_pythons_operators_mean_what_numpys_do():
    names = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
    x, y, _ = combinations(np.dtype("i2"))
    cases = [
        (getattr(operator, name), pair)
        for name, pair in itertools.product(names.split(), [(0, 1), (0, 2), (2, 1)])
    ]
    cases += [(function, (0,)) for function in (operator.neg, operator.pos, operator.inv, abs)]
    trees = [function(*((_1, _2, 3)[k] for k in picks)) for function, picks in cases]
    for (function, picks), found in zip(cases, expr.map(trees, x, y), strict=True):
        expected = function(*((x, y, 3)[k] for k in picks))
        np.testing.assert_array_equal(found, expected, function.__name__, strict=True)
