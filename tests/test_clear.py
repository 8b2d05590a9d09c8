"""Ordinary NumPy on a host's own values, and what is said when a secret is given instead."""

import copy

import numpy as np
import pytest

import tercet as tc
from cases import agree, at_host, lines, sample
from support import computation_of, run_proved

CASES = lines("""
    f + 1, f * 2.5, f + i, i + i, i * 100, i / 3, i // 7, -u, u >> 1, b + b, ~b, f > 0, i ** 2
    f.sum(), i.sum(0), u.mean(), b.sum(), f.std(1), i.cumsum(), f.argmax(1), f.astype(np.float16)
    np.divmod(i, 5), np.modf(f), np.sinh(f), np.hypot(f, [1, 2, 3]), np.add(i, 1, dtype=float)
    np.add(i[0, 0], range(3)), np.add.reduce(i, 1), np.subtract.outer(u, u), np.clip(f, -1, 1)
    np.linalg.det(f), np.linalg.qr(f), np.interp(f, [0, 1], [3, 4]), np.searchsorted([0, 1], f)
    np.pad(f, 1, "mean"), np.pad(i, 1, "linear_ramp", end_values=3), np.roll(f, i[0, 0])
    np.concatenate([f, i]), np.stack([u, i]), np.zeros_like(f), np.full_like(u, 7), np.kron(i, i)
    np.where(b, f, 0), np.isin(i, [1, 2]), np.histogram(f, 3), np.sort(f), np.nan_to_num(f)
    np.unique(tc.constant(np.array([3, 1, 3]))), np.ones(2, np.result_type(f, i)), round(f[0, 0])
    f.clip(0), f.clip(0, max=2), i.clip(max=3), f.astype(int, casting="unsafe")
    f += i; i *= 100; u -= 200; b ^= True; f[0] = 0.1; i[1] = f[1]; f.sort()
    w = np.einsum("ii->i", f); f[1] = 9
""")


def test_numpys_dtypes_and_results_are_kept():
    whole = sample("integer", (3, 3))
    types = {"f": np.float32, "i": np.int8, "u": np.uint8, "b": bool}
    agree(CASES, {name: whole.astype(dtype) for name, dtype in types.items()}, "host")


def test_the_square_of_a_secret_boolean_is_signed():
    agree(["np.square(b) - 2"], {"b": sample("boolean", 4)})


@pytest.mark.parametrize("test", [np.isnan, np.isinf, np.isfinite])
def test_a_secret_that_numpy_would_not_find_finite_is_refused(test):
    x, y = np.array([1.0, 2.0]), np.array([4.0, 0.0])
    with pytest.raises(tc.RangeError, match="divisor"):
        run_proved(lambda x, y: test(x / y), x, y, tuned=False)
    with pytest.raises(tc.RangeError, match="NaN"):
        run_proved(lambda x: test(x), x * np.nan, tuned=False)
    found = run_proved(lambda x, y: np.where(y > 0, test(x / y), False), x, y, tuned=False)
    assert found.tolist() == [test(0.25), False]


def test_no_message_is_sent():
    work = at_host(lambda x: np.pad(np.cov(np.tile(x, 2)), 1)[::2].prod())
    assert work.explain(np.ones((2, 3))).bytes == 0


def test_a_copy_is_not_tied_to_its_original():
    def function(x):
        row = x[0]
        copies = copy.copy(row), copy.deepcopy(row), np.copy(row)
        x[0] = 5
        return row, *copies

    np.testing.assert_array_equal(at_host(function)(np.ones((2, 1))), [[5], [1], [1], [1]])


def test_constants_that_print_alike_stay_apart():
    class Column:
        def __init__(self, value):
            self.value = value

        def __array__(self, dtype=None, copy=None):
            return np.full(2, self.value)

        def __repr__(self):
            return "a column"

    results = at_host(lambda x: (np.add(x, Column(1)), np.add(x, Column(2))))(np.zeros(2))
    np.testing.assert_array_equal(results, [[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: np.linalg.svd(x), "np.linalg.svd"),
        (lambda x: np.fft.fft(x), "np.fft.fft"),
        (lambda x: np.nextafter(x, 1), "np.nextafter"),
        (lambda x: np.subtract.accumulate(x), "np.subtract.accumulate"),
        (lambda x: x.tobytes(), "ndarray.tobytes"),
    ],
)
def test_an_unsupported_function_is_named_at_the_users_line(function, name):
    with pytest.raises(tc.TraceError, match=f"{name} is not supported") as caught:
        computation_of(function).explain(np.ones((2, 2)))
    assert caught.value.source == (__file__, function.__code__.co_firstlineno)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.unique(x), "depends on the data"),
        (lambda x: np.where(x), "depends on the data"),
        (lambda x: np.put(x, 0, 1), "in place"),
        (lambda x: np.clip(x, 0, 1, x), "read-only"),
        (lambda x: np.einsum("ii->i", x).fill(0), "read-only"),
        (lambda x: np.apply_along_axis(sum, 0, x), "function cannot be passed"),
        (lambda x: np.fft.fft(x), "complex128"),
        (lambda x: x + np.ones(3), "broadcast"),
        (lambda x: x + np.ma.masked_equal([1, 2], 1), "masked"),
        (lambda x: x.tolist(), "Python numbers"),
        (lambda x: 1 in x, "decide a branch"),
    ],
)
def test_what_a_host_cannot_do_is_refused_while_tracing(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        at_host(function).explain(np.ones((2, 2)))
