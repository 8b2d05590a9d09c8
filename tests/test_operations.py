"""Every operation against NumPy, in both rings, over its whole range and at its edges.

Each run is audited for masks as it compiles, and holds every value to its proved interval.
"""

import inspect

import numpy as np
import pytest

import operations
import tercet as tc
from operations import (
    ALGEBRA,
    CLOSE,
    DEFAULT,
    EXACT,
    INTEGERS,
    LAYOUT,
    LOGIC,
    NARROW,
    ORDER,
    REALS,
    REDUCTIONS,
    TABLE,
    Row,
    elements,
    held,
    rows,
    tensors,
)
from support import HOSTS, alice, bob, computation_of, run_proved
from tercet.frontend.dispatch import IMPLEMENTATIONS, name_of
from tercet.ir import nests
from tercet.runtime.local import LocalParties

both_rings = pytest.mark.parametrize("dtype", [DEFAULT, NARROW], ids=["128", "64"])


def evaluated(call, operands):
    """A call that returns nothing has changed its first operand."""
    operands = {name: x.copy() for name, x in operands.items()}
    with np.errstate(all="ignore"):
        result = eval(call, {"np": np, "tc": tc, **operands})
    return next(iter(operands.values())) if result is None else result


def joined(cases, **settings):
    """One computation for many (row, operands), and its inputs."""
    inputs = [x for _, operands in cases for x in operands.values()]

    def function(*args):
        shared = iter(args)
        return [evaluated(row.call, {k: next(shared) for k in names}) for row, names in cases]

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [inspect.Parameter(f"input_{k}", kind) for k in range(len(inputs))]
    function.__signature__ = inspect.Signature(names)
    return computation_of(function, **settings), inputs


def require_right(row, operands, results, dtype):
    pairs = zip(nests.leaves(results), nests.leaves(evaluated(row.call, operands)), strict=True)
    for result, expected in (map(np.asarray, pair) for pair in pairs):
        if is_float := expected.dtype.kind == "f":
            expected = expected.astype(float)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype), row.call
        is_right = result == expected
        if is_float:
            is_right |= np.abs(result - expected) <= row.error.allowed(expected, dtype)
        at = {k: x[~is_right][:3] for k, x in operands.items() if x.shape == result.shape}
        assert is_right.all(), (
            f"{row.call} at {at}: {result[~is_right][:3]} is not {expected[~is_right][:3]}"
        )


def agree(cases, dtype, tuned=False, bounds=None):
    computation, inputs = joined(cases, dtype=dtype, bounds=bounds)
    results = run_proved(computation, *inputs, tuned=tuned)
    for (row, operands), result in zip(cases, results, strict=True):
        require_right(row, operands, result, dtype)


def _has_whole_result(row, operands, limits):
    try:
        (result,) = evaluated(row.call, {k: np.array([int(x)], object) for k, x in operands})
    except (ZeroDivisionError, ValueError):
        return False
    return not isinstance(result, float) and limits.min <= int(result) <= limits.max


def verdicts(row, operands, dtype):
    """The elements that must be right, and those that must be refused. Others may be either."""
    if row in INTEGERS:
        limits, columns = np.iinfo(operands["i"].dtype), zip(*operands.values(), strict=True)
        must = [_has_whole_result(row, zip(operands, z, strict=True), limits) for z in columns]
        return np.array(must), ~np.array(must)
    sizes = np.abs(np.array(evaluated(row.call, operands), float, ndmin=2)).max(0)
    if row.call in ("np.floor_divide(x, y)", "np.remainder(x, y)") or row in LOGIC:
        return np.isfinite(sizes), ~np.isfinite(sizes)
    return sizes <= 2.0**dtype.integral, ~np.isfinite(sizes)


def in_range(row, dtype, whole=np.int64):
    operands = elements(row.operands, dtype, whole)
    must, _ = verdicts(row, operands, dtype)
    return row, {name: x[must] for name, x in operands.items()}


def with_tensors(table, arrays):
    return [(row, {name: arrays[name] for name in row.operands}) for row in table]


def test_the_table_has_every_supported_function():
    called = {eval(name, {"np": np, "tc": tc}) for row in TABLE for name in row.functions}
    missing = [
        name_of(function)
        for function in IMPLEMENTATIONS.keys() - called
        # One line of code gives every binary ufunc its `outer`, so np.add.outer stands for all.
        if not (function.__name__ == "outer" and hasattr(function, "__self__"))
    ]
    assert not missing


@both_rings
def test_floats_over_the_whole_range(dtype):
    agree([in_range(row, dtype) for row in REALS + LOGIC], dtype)


@pytest.mark.parametrize(
    ("whole", "dtype"), [(np.int64, DEFAULT), (np.uint64, NARROW), (np.int8, NARROW)]
)
def test_integers_over_the_whole_range(whole, dtype):
    agree([in_range(row, dtype, whole) for row in INTEGERS], dtype)


@both_rings
def test_tensors(dtype):
    agree(with_tensors(REDUCTIONS + ORDER + ALGEBRA + LAYOUT, tensors(dtype)), dtype)


@pytest.mark.parametrize("dtype", [tc.fixed(24, 37), tc.fixed(25, 4, ring=64)], ids=str)
def test_floats_in_types_that_fill_their_ring(dtype):
    agree([in_range(row, dtype) for row in REALS if row.error == CLOSE], dtype)


@both_rings
def test_tensors_of_small_and_large_elements(dtype):
    table = [row for row in REDUCTIONS + ORDER if not {"np.prod", "np.cumprod"} & {*row.functions}]
    table = [row for row in table if "multiply" not in row.call and "close" not in row.call]
    for size in 2.0 ** -(dtype.fractional // 2), 2.0 ** (dtype.integral // 2 - 1):
        agree(with_tensors(table, tensors(dtype, size=size)), dtype)


@both_rings
def test_the_fused_path(dtype):
    sample = rows(CLOSE, "np.divide(x, y); np.exp(x); np.log(x); np.sin(x); tc.gelu(x)")
    sample += rows(EXACT, "np.rint(x); np.floor_divide(i, j); np.bitwise_xor(i, j)")
    ordering = rows(EXACT, "np.argsort(m, stable=True); np.argmax(m, 1); np.take(v, n)")
    cases = [in_range(row, dtype) for row in sample] + with_tensors(ordering, tensors(dtype, 37))
    agree(cases, dtype, tuned=True)


@both_rings
@pytest.mark.parametrize("bound", [2.0**-6, 3])
def test_tight_bounds(dtype, bound):
    """Intervals decide the width of every step, so narrow ones take other paths."""
    cases = []
    for row, operands in (in_range(row, dtype) for row in REALS):
        is_within = np.all([np.abs(x) <= bound for x in operands.values()], 0)
        cases.append((row, {name: x[is_within][::5] for name, x in operands.items()}))
    agree(cases, dtype, bounds=bound)


@pytest.mark.parametrize(("part", "dtype"), [((-1, ...), DEFAULT), (slice(0), NARROW)])
def test_zero_dimensional_and_empty_tensors(part, dtype):
    cases = [in_range(row, dtype) for row in REALS + INTEGERS + LOGIC]
    agree([(row, {k: x[part] for k, x in operands.items()}) for row, operands in cases], dtype)


def can_fail(dtype):
    for row in REALS + INTEGERS:
        operands = elements(row.operands, dtype)
        must, must_not = verdicts(row, operands, dtype)
        if not must.all():
            yield row, operands, must, must_not


def _edges(operands, chosen):
    """A few of the chosen elements: the least in each operand, then some up to the greatest."""
    (places,) = np.nonzero(chosen)
    orders = [places[np.argsort(np.abs(x[places].astype(float)))] for x in operands.values()]
    picks = [0, len(places) // 2, -1] if len(places) else []
    return sorted({order[pick] for order in orders for pick in picks})


@both_rings
def test_an_element_out_of_range_is_right_or_refused(dtype):
    for row, operands, must, must_not in can_fail(dtype):
        computation, inputs = joined([(row, {k: x[:1] for k, x in operands.items()})], dtype=dtype)
        plan, named = computation.prepare(inputs, {})
        parties = LocalParties(plan.compiled, tuned=False)
        for place in _edges(operands, must_not) + _edges(operands, ~must & ~must_not):
            one = {name: x[place : place + 1] for name, x in operands.items()}
            try:
                (result,) = plan.results(parties.run(dict(zip(named, one.values(), strict=True))))
            except tc.RangeError:
                continue
            assert not must_not[place], f"{row.call} at {one} gave {result}"
            require_right(row, one, result, dtype)


@both_rings
def test_where_discards_the_elements_that_fail(dtype):
    failing = [case for case in can_fail(dtype) if "divmod" not in case[0].call]
    cases = [
        (Row(f"np.where(p, {row.call}, 0)", row.error), operands | {"p": must})
        for row, operands, must, _ in failing
    ]
    computation, inputs = joined(cases, dtype=dtype)
    results = run_proved(computation, *inputs, tuned=False)
    for (row, operands, must, _), result in zip(failing, results, strict=True):
        require_right(row, {name: x[must] for name, x in operands.items()}, result[must], dtype)
        assert not result[~must].any(), row.call


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.where(x < 1, 1 / x, 0), "divisor"),
        (lambda x: np.where(x > 0, 0, np.sqrt(x - 1) + 1), "root"),
        (lambda x: (x > 0) * np.log(x), "logarithm"),
        (lambda x: np.where(x > 0, y := 1 / x, 0) + y, "divisor"),
        (lambda x: x / 0, "divisor"),
        (lambda x: x % np.array([1, 0]), "divisor"),
        (lambda x: np.take(x, x.astype(int)), "secret index"),
        (lambda x: np.take(x, -1 - x.astype(int)), "secret index"),
    ],
)
def test_a_failure_that_is_not_discarded_names_its_cause(function, reason):
    with pytest.raises(tc.RangeError, match=reason):
        run_proved(function, np.array([0.0, 2.0]), tuned=False)


@both_rings
def test_public_operands_at_their_edges(dtype):
    table = rows(
        CLOSE,
        """
        x / 1e-12; 1e-12 / x; 1e-12**x; 0.0**x; (-2.0) ** np.floor(x); x**0; x**1000; x**1e-9
        np.round(x, 5); np.round(x, 25); np.round(x, -18); 7 // x; x % -2.5
        np.clip(x, -np.inf, np.inf); np.clip(x, -1e300, 1); np.maximum([[-np.inf], [1]], x)
        """,
    )
    agree([in_range(row, dtype) for row in table], dtype)


@both_rings
def test_a_numerator_that_is_public_only_at_run_time_keeps_its_digits(dtype):
    def falling(x):
        return tc.fori_loop(0, 2, lambda step, total: total + 1e-5 / (step + 1) / x, x * 0)

    x = np.array([1, -3, 1000]) * 2.0**-dtype.fractional
    result = run_proved(falling, x * 2**10, dtype=dtype, tuned=False)
    assert np.all(np.abs(result - 1.5e-5 / (x * 2**10)) <= 2 * CLOSE.allowed(result, dtype))


@both_rings
def test_one_to_a_huge_power(dtype):
    operands = {"x": np.resize([1.0, -1, 0.5], 600), "i": 2**62 + 2**10 * np.arange(600)}
    agree([(Row("np.power(x, i)", CLOSE), operands)], dtype)


@pytest.mark.parametrize("whole", [np.int64, np.uint64, bool])
def test_order_among_the_extremes_of_a_dtype(whole):
    values = [False, True] if whole is bool else operations.integers(whole)
    m = np.random.default_rng(0).choice(values, (3, 21))
    m[0, 1:3], m[1, -2:], m[1, :2] = values[0], values[-1], values[-1]
    table = rows(
        EXACT,
        """
        np.sort(m, None); np.argsort(m, 0, stable=True); m.max(1); m.min(0); m.argmax(1); m.argmin()
        np.sort(m[:0]); np.sort(m[:, :0]); np.argsort(m[0, 0]); m[0, 0].argmax(); m[:0].max(1)
        m[n]; m[:, n]; np.take(m, n[:0], 1); np.take(m[0, 0], n * 0); np.take(np.tile(m, 5), n * 99)
        """,
    )
    agree(with_tensors(table, {"m": m, "n": np.array([0, -1, 2, -3])}), NARROW)


def test_a_shuffle_keeps_rows_whole_and_takes_every_order_alike():
    def shuffles(m):
        return tc.scan(lambda _, __: (None, tc.shuffle(m, 1)), None, np.zeros(1200))[1]

    m = np.array([[0, 1, 2], [10, 11, 12]])
    results = run_proved(shuffles, m)
    assert np.array_equal(np.sort(results), np.broadcast_to(m, results.shape))
    assert np.array_equal(results[:, 0] + 10, results[:, 1])
    _, counts = np.unique(results[:, 0], axis=0, return_counts=True)
    assert len(counts) == 6 and np.all(np.abs(counts - 200) < 90)  # Seven standard deviations.


def test_shuffles_of_booleans_and_of_nothing():
    flags = np.arange(130) % 3 == 0
    mixed, again, empty = run_proved(
        lambda p: (tc.shuffle(p), tc.shuffle(p), tc.shuffle(p[:0])), flags, tuned=False
    )
    assert mixed.sum() == again.sum() == flags.sum() and empty.shape == (0,)
    assert (mixed != flags).any() and (mixed != again).any()


@both_rings
def test_a_softmax_over_a_long_axis(dtype):
    m = held(np.random.default_rng(0).normal(0, 3, (2, 5000)), dtype)
    m[1] = np.where(np.arange(5000) == 7, 0, -dtype.fractional * 0.75)  # Each is under a unit.
    agree(with_tensors(rows(CLOSE, "tc.softmax(m); tc.log_softmax(m)"), {"m": m}), dtype)


def test_a_sum_that_is_scaled_back_down_is_not_refused():
    table = rows(CLOSE, "v.mean(); np.average(v); v.sum() / len(v); (v * v / 256).mean()")
    agree(with_tensors(table, {"v": np.full(100_000, 200.0)}), NARROW)


SLICES = [
    lambda x: x[1:, 0],
    lambda x: x[[0, 1], [1, 1]],
    lambda x: np.concatenate([x[0], x[1]]),
    lambda x: tc.fori_loop(0, 2, lambda row, total: total + x[row], tc.share(np.zeros(2))),
]


@pytest.mark.parametrize("part", SLICES)
def test_a_vanishing_input_is_refused_when_only_slices_are_shared(part):
    def function(x):
        return tc.reveal(tc.share(part(x)), to=bob)

    computation = tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice})(function)
    tiny = np.zeros((2000, 2))
    assert not run_proved(computation, tiny, tuned=False).any()
    tiny[:2], tiny[-1, 1] = 1e-12, np.nan
    with pytest.raises(tc.RangeError, match=r"'x' of alice.*shared as zero"):
        run_proved(computation, tiny, tuned=False)
    tiny[-2, 1] = np.inf  # What is never shared is its owner's affair.
    assert not run_proved(computation, tiny, tuned=False).any()


def test_an_unsupported_function_is_named_at_its_line():
    with pytest.raises(tc.TraceError, match=r"np\.tan is not supported on secrets") as caught:
        run_proved(lambda x: np.tan(x), 1.0)
    assert "np.tan(x)" in caught.value.source.text
