"""Linear functions between two parties, against exact arithmetic."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tercet as tc
from cases import with_signature
from clusters import together, trial_cluster
from support import alice, bob, carol
from tercet.cli import app

two = tc.encrypted(alice, bob)


def private(function, on=two, bound=None):
    """Parameters whose names start with x are the owner's, and the rest the evaluator's."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    inputs = {name: tc.Input(alice if name[0] == "x" else bob, bound) for name in names}

    def revealed(*args):
        return tc.reveal(function(*args), to=alice)

    return tc.computation(on=on, inputs=inputs)(with_signature(revealed, names))


CASES = """
x @ w + b
w.T @ x.T - x2[:, 0]
x[0] @ w[:, 1]
x * v
x + v, v - x, -(x - v) * 3
(x * v).sum(1), (x * v).sum(0), (x @ w).sum(), (x @ w).sum(0, keepdims=True)
((x - v) * v) @ w @ w.T
x @ w + x2 * b + x2
(x @ w).T[::-1, 1:] * b[:, None]
(x @ w).reshape(5, 3) @ w.T[:, :2]
(x @ w + b).ravel() * np.arange(15)
(x @ w)[[4, 0, 0], [1, 2, 0]], (x @ w)[2, 1], np.diagonal(x @ w)
np.concatenate([x, np.broadcast_to(v, x.shape)], axis=1) @ np.vstack([w, w])
np.stack([x @ w, x2 * b, x2], axis=1).sum(0) * b
np.concatenate([x @ w, x2 * b])[3:7]
np.einsum("ij,jk,k->i", x, w, b), np.outer(x[0], b)
(x[:, None] * w.T)[..., None, :] @ w
np.broadcast_to(x[0] @ v, (3, 2)).sum(0) + b[:2]
x * (v > 0), (x > 0) @ w
x[:0] @ w, x[:, :0] @ w[:0] + b
tc.share(x) * 2, tc.share(v) + 1
""".strip().split("\n")


def operands(dtype):
    generator = np.random.default_rng(1)
    shapes = (5, 4), (5, 3), (4, 3), (4,), (3,)
    whole = [generator.integers(-99, 100, shape) for shape in shapes]
    return [(x / 8 if dtype is float else x).astype(dtype) for x in whole]


@pytest.mark.parametrize("dtype", [float, np.int64])
@pytest.mark.parametrize("text", CASES)
def test_linear_functions_are_exact(text, dtype):
    function = eval(f"lambda x, x2, w, v, b: ({text},)")
    results, expected = private(function, bound=100)(*operands(dtype)), function(*operands(dtype))
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def exactly(x):
    """As the placement encodes it."""
    return np.vectorize(lambda value: Fraction(round(value * 2**30), 2**30))(x)


@pytest.mark.parametrize("signs", ["equal", "opposite", "mixed"])
@pytest.mark.parametrize(
    "function",
    [lambda x, w: x @ w.T, lambda x, w: x * w, lambda x, w: (x * w).sum(0) - w[0]],
    ids=["matmul", "slots", "columns"],
)
def test_the_largest_inputs_decrypt_exactly(function, signs):
    x = np.full((3, 700), 2.0**24)
    w = -x if signs == "opposite" else x.copy()
    if signs == "mixed":  # The large products cancel, and only their last bits remain.
        x[:, 1::2] = 2.0**-29 - 2.0**24
        w[1] = 2.0**24 - 3 * 2.0**-29
    exact = function(exactly(x), exactly(w))
    rounded = exact.astype(float)
    tolerance = np.where(rounded == exact, 0, np.spacing(abs(rounded)))
    assert np.all(abs(private(function)(x, w) - rounded) <= tolerance)


@pytest.mark.parametrize(
    "shapes", [((1, 9000), (9000, 2)), ((9001, 1), (1, 3)), ((3, 67, 45), (3, 45, 131))]
)
def test_products_that_span_many_polynomials(shapes):
    x, w = (np.random.default_rng(2).integers(-128, 128, shape, np.int32) for shape in shapes)
    assert np.array_equal(private(lambda x, w: x @ w, bound=128)(x, w), x @ w)


def test_folded_factors_lose_nothing():
    def function(x, mean, spread, w):
        logits = (x - mean) / spread @ w
        return logits, logits.mean(), x * w * w * 1e-9, np.average(x * w, 0, [1, 2, 3])

    x = np.array([[1e7, 2e-3], [-3e6, 5e-3], [5e5, 0]])
    arrays = [exactly(a).astype(float) for a in (x, x.mean(0), x.std(0), [2e-5, 1e6])]
    for result, wanted in zip(private(function)(*arrays), function(*arrays), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=2**-29)


def test_an_expanded_difference_still_cancels():
    x, w = np.full((2, 3), 1e6 + 0.1), np.full(3, 0.1)
    assert abs(private(lambda x, v, w: (x - v) @ w)(x, x[0], w)).max() < 2**-29
    small = private(lambda x, v, w: (x - v) * 1e-12 * w)(1.0, 1.0, 1e7)
    assert abs(small) < 2**-29


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.roll(x @ w, 5) / 2,
        lambda x, w: (x @ w).reshape(100, 1600).T + 1,
        lambda x, w: np.concatenate([(x @ w).ravel()[1::2], w[0]]),
    ],
)
def test_moving_a_products_results_repeats_no_factor(function):
    x, w = np.random.default_rng(3).integers(-8, 8, (2, 400, 400)) / 4
    assert np.array_equal(private(function, bound=2)(x, w), function(x, w))


def test_a_factor_of_gigabytes_is_refused():
    with pytest.raises(tc.TraceError, match="a factor of 64,000,000 elements"):
        private(lambda x, w: (x @ w) * w)(*np.ones((2, 400, 400)))


def test_only_a_result_for_the_owner_alone_keeps_its_low_bits():
    @tc.computation(on=two, inputs={"x": alice, "w": bob})
    def job(x, w):
        return tc.reveal(x * w, to=alice), tc.reveal(x * w, to=[alice, bob])

    alone, both = job(*np.array([[3 * 2.0**-20, 1.5], [1000 * 2.0**-20, 1e6]]))
    assert alone.tolist() == [3000 * 2.0**-40, 1.5e6]
    assert both.tolist() == [3 * 2.0**-30, 1.5e6]
    alone, both = job(*np.array([[-(2.0**-20), 1], [2.0**-20, 1]]))
    assert alone[0] < 0 and both[0] == 0 and not np.signbit(both[0])


def test_integers_are_exact_or_refused():
    product = private(lambda x, w: x @ w)
    large = np.array([2**62 + 1, 2**62]), np.array([2**60, -(2**60)])
    assert product(*large) == 2**60
    assert product(np.uint64([2**64 - 1]), np.uint64([1])) == 2**64 - 1
    assert product(np.int8([64]), np.int8([-2])) == -128
    for arrays in ([2**62], [2]), ([2**62], [2**62]), (np.int8([64]), np.int8([2])):
        with pytest.raises(tc.RangeError, match="must fit int"):
            product(*arrays)
    with pytest.raises(tc.RangeError, match="integers must stay that small"):
        private(lambda x, v, w: x * v * w)([1], [2**40], [2**40])


@pytest.mark.parametrize(
    ("x", "w", "reason"),
    [
        (2.0**25, 1.0, "the input 'x' of alice must lie within"),
        (1.0, np.nan, "the input 'w' of bob holds NaN"),
        (1e-12, 1.0, "so small"),
        (1.0, 0.0, "NaN or infinity"),
    ],
)
def test_inputs_out_of_range_are_refused(x, w, reason):
    with pytest.raises(tc.RangeError, match=reason), np.errstate(divide="ignore"):
        private(lambda x, w: x / w)(x, w)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: tc.sigmoid(x @ w),
        lambda x, w: np.maximum(x, w),
        lambda x, w: (x * w) * x,
        lambda x, w: (x + w) @ (x - w),
        lambda x, w: w / x,
        lambda x, w: np.round(x * w, 2),
        lambda x, w: (x * w).astype(int),
        lambda x, w: tc.keep(x * w),
        lambda x, w: tc.fori_loop(0, 2, lambda i, v: v * w, x),
    ],
)
def test_what_is_not_linear_is_refused_at_its_line(function):
    with pytest.raises(tc.TraceError, match=r"tc\.replicated") as caught:
        private(function)(np.ones(2), np.ones(2))
    assert caught.value.source.line == function.__code__.co_firstlineno


def test_only_the_two_take_part_and_only_the_owner_decrypts():
    def job(to, owner):
        function = tc.computation(on=two, inputs={"x": alice, "w": owner})
        return function(lambda x, w: tc.reveal(x * w, to=to))

    with pytest.raises(tc.TraceError, match="only alice can decrypt"):
        job(bob, bob)(1.0, 2.0)
    with pytest.raises(tc.TraceError, match="a value of carol cannot join"):
        job(alice, carol)(1.0, 2.0)
    assert job([alice, bob], bob)(1.5, 2.0) == 3
    with pytest.raises(tc.TraceError, match="declare tighter bounds"):
        private(lambda x, w: x * w, bound=1e100)(1.0, 1.0)


def test_a_loop_may_decrypt_on_each_pass():
    @tc.computation(on=two, inputs={"x": alice, "w": bob})
    def layers(x, w):
        return tc.fori_loop(0, 3, lambda i, v: tc.relu(tc.reveal(v @ w[i], to=alice)), x)

    x, w = np.array([1.0, 2.0]), np.array([[[1, -2], [0.5, 0.25]]] * 3)
    assert np.array_equal(layers(x, w), layers.function(x, w))
    assert layers.explain(x, w).rounds == 6
    assert "untruncated, to 2^-60, on each pass" in str(layers.explain(x, w))


def test_check_reports_the_rounding_of_the_inputs():
    (line,) = private(lambda x, w: x * w).check(1e-7, 1e6).lines
    assert line.error == pytest.approx(1e6 * abs(float(exactly(1e-7)) - 1e-7))


EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "private_scoring"


def test_the_example_runs_from_the_command_line_and_between_two_parties(tmp_path):
    files = {name: EXAMPLE / f"{name}.csv" for name in ("patients", "weights", "intercept")}
    x, w, b = (np.loadtxt(path, delimiter=",", skiprows=1) for path in files.values())
    words = [f"{name}={path}" for name, path in files.items()]
    job = f"{EXAMPLE / 'job.py'}:score"
    assert CliRunner().invoke(app, ["run", job, *words, "--out", str(tmp_path)]).exit_code == 0
    expected = 1 / (1 + np.exp(-(x @ w + b)))
    assert np.allclose(np.loadtxt(tmp_path / "result.csv", skiprows=1), expected, atol=1e-6)
    cluster = trial_cluster(tmp_path, ["clinic", "vendor"])
    score = runpy.run_path(str(EXAMPLE / "job.py"))["score"]
    with tc.Party("clinic", cluster) as clinic, tc.Party("vendor", cluster) as vendor:
        results = together(
            {
                "clinic": lambda: clinic.run(score, patients=x),
                "vendor": lambda: vendor.run(score, weights=w, intercept=b),
            }
        )
    assert results["vendor"] is None and np.allclose(results["clinic"], expected, atol=1e-6)
