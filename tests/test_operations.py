"""Every operation against NumPy, in both rings, over its whole range and at its edges.

Each run is audited for masks as it compiles. Most hold every value to its proved interval; the rest
show that the compiler keeps enough bits when no probe asks for them all.
"""

import re
from fractions import Fraction

import numpy as np
import pytest

import operations
import operations_page
import tercet as tc
from cases import with_signature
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
    PRODUCT,
    REALS,
    REDUCTIONS,
    TABLE,
    Row,
    elements,
    evaluated,
    held,
    rows,
    tensors,
)
from support import HOSTS, OUTSIDERS, alice, bob, computation_of, run_proved, run_unprobed
from tercet.frontend.dispatch import IMPLEMENTATIONS, name_of
from tercet.ir import nests
from tercet.runtime.local import LocalParties

both_rings = pytest.mark.parametrize("dtype", [DEFAULT, NARROW], ids=["128", "64"])


def proved(computation, *inputs):
    return run_proved(computation, *inputs, tuned=False)


def fused(computation, *inputs):
    return computation(*inputs)


def dealt(table, dtype):
    """Every other row, so that a slow test does each in one of the two rings."""
    return table[dtype.ring == 64 :: 2]


def joined(cases, **settings):
    """One computation for many (row, operands), and its inputs."""
    inputs = [x for _, operands in cases for x in operands.values()]

    def function(*args):
        shared = iter(args)
        return [evaluated(row.call, {k: next(shared) for k in names}) for row, names in cases]

    names = [f"input_{k}" for k in range(len(inputs))]
    return computation_of(with_signature(function, names), **settings), inputs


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


def agree(cases, dtype, run=proved, **settings):
    computation, inputs = joined(cases, dtype=dtype, **settings)
    results = run(computation, *inputs)
    for (row, operands), result in zip(cases, results, strict=True):
        require_right(row, operands, result, dtype)


def _has_whole_result(row, operands, limits):
    try:
        (result,) = evaluated(row.call, {k: np.array([int(x)], object) for k, x in operands})
    except ZeroDivisionError, ValueError:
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


def test_the_manual_lists_the_table():
    _, written = operations_page.PAGE.read_text(encoding="utf-8").split(operations_page.MARK)
    tables, layout = written.split("### Shapes")
    lines = [line.split(" | ") for line in tables.splitlines() if line.startswith("| `")]
    listed = {(call, error) for calls, error, *_ in lines for call in re.findall("`(.*?)`", calls)}
    advice = "run tests/operations_page.py"
    assert listed == {(row.call, str(row.error)) for row in TABLE if row not in LAYOUT}, advice
    assert re.findall("`(.*?)`", layout) == operations_page.layout_functions(), advice


@both_rings
def test_floats_over_the_whole_range(dtype):
    agree([in_range(row, dtype) for row in REALS + LOGIC], dtype)


@pytest.mark.parametrize(
    ("whole", "dtype", "run"),
    [(np.int64, DEFAULT, proved), (np.uint64, NARROW, run_unprobed), (np.int8, NARROW, proved)],
)
def test_integers_over_the_whole_range(whole, dtype, run):
    agree([in_range(row, dtype, whole) for row in INTEGERS], dtype, run)


@both_rings
def test_tensors(dtype):
    table = [row for row in REDUCTIONS if row.error == CLOSE] + ALGEBRA + LAYOUT
    agree(with_tensors(table, tensors(dtype)), dtype)


@both_rings
def test_exact_reductions_and_order_over_the_whole_range(dtype):
    arrays, rng = tensors(dtype), np.random.default_rng(0)
    pool = np.unique(np.round(operations.floats(dtype) * 2**24)) / 2**24  # NumPy's sums are exact.
    m, v = rng.choice(pool, arrays["m"].shape), rng.choice(pool, arrays["v"].shape)
    m[0], m[1, ::2], m[2, 1:3], m[3, :2], v[:2] = pool[-1], pool[0], 0, pool[-1], pool[[-1, 0]]
    table = [row for row in REDUCTIONS if row.error == EXACT] + ORDER
    agree(with_tensors(table, arrays | {"m": m, "v": v}), dtype)


@both_rings
def test_moving_and_narrowing_keep_the_extremes(dtype):
    top, limits = 2.0**dtype.integral, np.iinfo(np.int64)
    x = np.array([top, -top, top - 2.0**-dtype.fractional, -(2.0**-dtype.fractional)])
    table = rows(
        EXACT,
        f"""
        np.concatenate([x, i[2:] // 2**50]); np.concatenate([i, i[::-1]])[[0, 7, 1, 1]]
        tc.narrow(x, {top}); tc.narrow(x * 2, {2 * top}); tc.narrow(i, 2**63); x.astype(int)
        """,
    )
    i = np.array([limits.min, limits.max, -(2**57), 2**57])
    agree(with_tensors(table, {"x": x, "i": i}), dtype)
    shuffled = run_proved(
        lambda x, i: (tc.shuffle(x), tc.shuffle(i)), x, i, dtype=dtype, tuned=False
    )
    assert [sorted(z) for z in shuffled] == [sorted(x), sorted(i)]


@pytest.mark.parametrize("dtype", [tc.fixed(24, 37), tc.fixed(25, 4, ring=64)], ids=str)
def test_floats_in_types_that_fill_their_ring(dtype):
    table = dealt([row for row in REALS if row.error == CLOSE], dtype)
    agree([in_range(row, dtype) for row in table], dtype, run_unprobed)


@both_rings
def test_tensors_of_small_and_large_elements(dtype):
    table = [row for row in REDUCTIONS if row.error == CLOSE]
    table = [row for row in table if "prod" not in row.call and "multiply" not in row.call]
    table += rows(CLOSE, "np.linalg.norm(v)") + rows(PRODUCT, "np.matmul(m, s)")
    for size in 2.0 ** -(dtype.fractional // 2), 2.0**dtype.integral:
        arrays = tensors(dtype, size=size)
        if size > 1:  # Whole numbers, so that float64 holds the products.
            arrays = {name: np.trunc(x) for name, x in arrays.items()}
        agree(with_tensors(table, arrays), dtype)


@both_rings
def test_the_fused_path(dtype, each_effort):
    sample = rows(CLOSE, "np.exp(x); np.divide(x, y); np.sin(x); tc.gelu(x)")
    sample += rows(EXACT, "np.bitwise_xor(i, j); np.rint(x)")
    ordering = rows(EXACT, "np.take(v, n); np.argsort(m, stable=True)")
    cases = [in_range(row, dtype) for row in sample] + with_tensors(ordering, tensors(dtype, 37))
    agree(dealt(cases, dtype), dtype, fused)


@pytest.mark.parametrize(
    ("dtype", "bound", "owners"),
    [(DEFAULT, 3, HOSTS), (NARROW, 2.0**-6, OUTSIDERS)],
)
def test_tight_bounds(dtype, bound, owners):
    """Intervals decide the width of every step, and owners which parts are zero."""
    cases = []
    for row, operands in (in_range(row, dtype) for row in dealt(REALS, dtype)):
        is_within = np.all([np.abs(x) <= bound for x in operands.values()], 0)
        cases.append((row, {name: x[is_within][::5] for name, x in operands.items()}))
    agree(cases, dtype, bounds=bound, owners=owners)


@pytest.mark.parametrize(("part", "dtype"), [((-1, ...), NARROW), (slice(0), DEFAULT)])
def test_zero_dimensional_and_empty_tensors(part, dtype):
    cases = [in_range(row, dtype) for row in REALS + INTEGERS + LOGIC]
    cases = [(row, {k: x[part] for k, x in operands.items()}) for row, operands in cases]
    agree(cases, dtype, run_unprobed, owners=HOSTS)


def can_fail(table, dtype):
    for row in table:
        operands = elements(row.operands, dtype)
        must, must_not = verdicts(row, operands, dtype)
        if not must.all():
            yield row, operands, must, must_not


def _edges(operands, chosen):
    """A few of the chosen elements: the least and the greatest in each operand."""
    (places,) = np.nonzero(chosen)
    orders = [places[np.argsort(np.abs(x[places].astype(float)))] for x in operands.values()]
    picks = [0, -1] if len(places) else []
    return sorted({order[pick] for order in orders for pick in picks})


@both_rings
def test_an_element_out_of_range_is_right_or_refused(dtype):
    for row, operands, must, must_not in can_fail(dealt(REALS + INTEGERS, dtype), dtype):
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
    table = [row for row in REALS + INTEGERS if "divmod" not in row.call]
    failing = list(can_fail(dealt(table, dtype), dtype))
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


@pytest.mark.parametrize("dtype", [DEFAULT, NARROW, tc.fixed(40, 20)], ids=str)
def test_a_constant_divisor_keeps_its_digits(dtype):
    """Rounded like an input, 0.001 would go into 200 a hundred times too often."""
    divisors = np.array([[0.001], [-0.1], [2 * np.pi], [3e9]])
    x, i = operations.floats(dtype), np.arange(-250, 250)

    def divided(x, i):
        return [np.divmod(x, divisors), np.divmod(i, divisors), np.divmod(x, 1e-6)]

    results = run_proved(divided, x, i, dtype=dtype, tuned=False)
    exact = np.vectorize(lambda a, b: tuple(map(float, divmod(Fraction(a), Fraction(b)))))
    pairs = (x, divisors), (i * 1.0, divisors), (x, 1e-6)
    for (quotient, rest), pair in zip(results, pairs, strict=True):
        whole, left = exact(*pair)
        assert np.array_equal(quotient, whole)
        assert np.all(np.abs(rest - left) <= PRODUCT.allowed(left, dtype))
    with pytest.raises(tc.TraceError, match="divisor 1e-40 is too small"):
        run_proved(lambda x: x // 1e-40, x, dtype=dtype)


@both_rings
def test_a_numerator_that_is_public_only_at_run_time_keeps_its_digits(dtype):
    def falling(x):
        return tc.fori_loop(0, 2, lambda step, total: total + 1e-5 / (step + 1) / x, x * 0)

    x = np.array([1, -3, 1000]) * 2.0**-dtype.fractional
    result = run_proved(falling, x * 2**10, dtype=dtype, tuned=False)
    assert np.all(np.abs(result - 1.5e-5 / (x * 2**10)) <= 2 * CLOSE.allowed(result, dtype))


@both_rings
def test_a_large_whole_power_near_one(dtype):
    """The interval outgrows the ring long before these values do."""
    x = held(1 + np.linspace(-1, 1, 300) / 8000, dtype)
    agree([(row, {"x": x}) for row in rows(CLOSE, "x**63; x**-300; x**60000")], dtype)


def test_a_whole_power_that_needs_more_bits_than_the_ring_has_is_refused():
    with pytest.raises(tc.TraceError, match="power 1000 cannot be found"):
        run_proved(lambda x: x**1000, 1.0, dtype=tc.fixed(1, 60))


@both_rings
def test_one_to_a_huge_power(dtype):
    operands = {"x": np.resize([1.0, -1, 0.5], 600), "i": 2**62 + 2**10 * np.arange(600)}
    agree([(Row("np.power(x, i)", CLOSE), operands)], dtype)


@pytest.mark.parametrize("dtype", [DEFAULT, tc.fixed(24, 37), tc.fixed(10, 51)], ids=str)
def test_a_huge_power_of_a_base_near_one(dtype):
    """Each exponent is a few times the inverse of the base's distance from 1."""
    gaps = np.outer([1.3, -0.9], 2.0 ** -np.arange(1, dtype.fractional)).ravel()
    x = held(np.resize([1, -1, 1], len(gaps)) * (1 + gaps), dtype)
    i = np.rint(np.resize([3, -5], len(gaps)) / gaps).astype(np.int64)
    cases = [(Row("np.power(x, i)", CLOSE), {"x": x, "i": i})]
    cases += [(Row("(1 + 1e-15) ** i", CLOSE), {"i": np.array([10**15, -(10**16), 0, -(2**63)])})]
    agree(cases, dtype)
    with pytest.raises(tc.RangeError, match="exponential"):
        run_proved(lambda i: (1 + 1e-15) ** i, 2**62, dtype=dtype, tuned=False)


@pytest.mark.parametrize("whole", [np.int64, np.uint8, bool])
def test_order_among_the_extremes_of_a_dtype(whole):
    values = [False, True] if whole is bool else operations.integers(whole)
    m = np.random.default_rng(0).choice(values, (3, 21))
    m[0, 1:3], m[1, -2:], m[1, :2] = values[0], values[-1], values[-1]
    table = rows(
        EXACT,
        """
        np.sort(m, None); np.argsort(m, 0, stable=True); m.max(1); m.min(0); m.argmax(1); m.argmin()
        np.sort(m[:0]); np.sort(m[:, :0]); np.argsort(m[0, 0]); m[0, 0].argmax(); m[:0].max(1)
        m[0, 0].sum(0); m[0, 0].max(-1)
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
