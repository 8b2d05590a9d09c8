"""Wholly clear programs: fused loops, branches, and memory that is lent to the kernels."""

import ctypes
import gc
import mmap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import tercet as tc
from support import alice, bob, carol
from tercet.cli import app
from tercet.kernels.clear import ClearCall
from tercet.kernels.mapped import Mapped
from tercet.runtime.local import LocalParties
from tercet.vm.bytecode import Apply

mpc = tc.replicated(alice, bob, carol)
EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 0.5, 2.5, 1e-40, 100.0, -128.0]


def at_alice(function, on=alice):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return tc.computation(on=on, inputs=dict.fromkeys(names, alice))(function)


def kernels(computation, *arrays):
    main = computation.prepare(arrays, {})[0].compiled.program("alice").main
    return [type(x.kernel) for x in main.instructions if isinstance(x, Apply)]


def operands():
    generator = np.random.default_rng(0)
    d = generator.normal(size=(24, 24)) * 3
    d[:12, :12] = EDGES
    whole = generator.integers(-128, 128, d.shape)
    whole[0, :4] = 0, -128, 127, -1
    return d, d.T.astype(np.float32), whole.astype(np.int8), whole.T.astype(np.uint8), d > 0


EXACT = [
    "d * 2 + f - i / 3, f * 0.1 + np.float64(2), f * i, i + u, i * 100, -u, b + b, b * u, ~b, ~i",
    "i // i.T, i % i.T, u // 7, np.fmod(i, 5), d // f, d % 0.75, i >> u, u << 3, i ^ u, b & True",
    "np.maximum(d, f), np.minimum(0, f), np.fmax(d, f), np.clip(d, -1, f), np.sign(d), np.sign(i)",
    "np.where(d, i, 0.5), np.where(b, 1, u), d > f, i == u, np.logical_xor(d, i), np.isnan(f) | b",
    "np.rint(d), np.floor(f), abs(i), np.sqrt(f), d**2, f**-1, i.astype('f2') * 3, d.astype(bool)",
    "d[::-1, :1] + d.T[3], d[1:] - d[:-1], (d + 1).reshape(-1, 2)[:, 1] * 2, u.astype('i1') - 1",
    "d**0.5, i**2, u**5, b**3, d**0, np.rint(abs(i / 9)) ** 7, 2.0**i",
]
ROUNDED = [
    "np.exp(d), np.log(f), np.tanh(d), np.sin(f), np.arctan2(d, f), np.exp(i / 64), np.cbrt(d)",
    "tc.sigmoid(d), tc.sigmoid(f), tc.erf(d), tc.relu(f), tc.rsqrt(d), d**3, np.log1p(u)",
    "d**f, d**1.7, d**-3, f**-0.5, 0.9**f",
]


@pytest.mark.parametrize("text", EXACT + ROUNDED)
def test_fused_calls_give_numpys_results(text):
    function, arrays = eval(f"lambda d, f, i, u, b: ({text})"), operands()
    computation = at_alice(function)
    assert ClearCall not in kernels(computation, *arrays)
    plan, inputs = computation.prepare(arrays, {})
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    for results in computation(*arrays), LocalParties(plan.compiled, tuned=False).run(inputs):
        for k, wanted in enumerate(expected):
            assert results[k].dtype == wanted.dtype
            if text in EXACT:
                np.testing.assert_array_equal(results[k], wanted)
            else:
                np.testing.assert_allclose(results[k], wanted, 8 * np.finfo(wanted.dtype).eps)


def test_what_a_tree_would_answer_differently_is_left_to_numpy():
    def function(d, f, i, u, b):
        mixed = i.astype(np.int64) < u.astype(np.uint64)
        return u < 300, u > -1, mixed, abs(i // 2) ** u, np.clip(i, d, 200), np.add.accumulate(d)

    arrays = operands()
    with np.errstate(all="ignore"):
        np.testing.assert_equal(at_alice(function)(*arrays), function(*arrays))


def test_a_chain_with_shared_work_is_one_loop():
    def function(x, y):
        shifted = x[1:] - y[:-1].T
        return np.where(shifted > 0, np.exp(-shifted), shifted * shifted)

    x, y = np.ones((31, 30)), np.ones((31, 30))
    assert kernels(at_alice(function), x, y) == [Mapped]


def test_a_long_chain_is_cut_into_loops():
    def function(x):
        for k in range(150):
            x = x * 0.5 + k
        return x

    x = np.arange(300.0)
    assert set(kernels(at_alice(function), x)) == {Mapped}
    assert np.array_equal(at_alice(function)(x), function(x))


def newton(x):
    def step(state):
        return state[0] + 1, (state[1] + x / state[1]) / 2

    return tc.while_loop(lambda state: np.any(abs(state[1] ** 2 - x) > 1e-9 * x), step, (0, x))


def collatz(n):
    def step(state):
        half = tc.cond(state["n"] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state["n"])
        return {"steps": state["steps"] + 1, "n": half}

    return tc.while_loop(lambda state: state["n"] != 1, step, {"n": n, "steps": 0})["steps"]


def test_a_loop_runs_as_long_as_the_data_asks():
    for x in np.ones(400), np.linspace(1, 9, 400), np.linspace(1, 1e9, 400):
        np.testing.assert_equal(at_alice(newton)(x), newton(x))
    assert [at_alice(collatz)(n) for n in (1, 6, 27)] == [0, 8, 111]


def test_no_size_depends_on_data_in_a_branch():
    with pytest.raises(tc.TraceError, match="a size cannot depend on the data"):
        at_alice(lambda x: tc.cond(x[0] > 0, lambda: x[x > 1].sum(), x.sum))(np.ones(3))


def test_only_the_chosen_side_runs():
    @at_alice
    def inverse(m):
        return tc.cond(np.linalg.det(m) != 0, lambda: np.linalg.inv(m), lambda: m * 0)

    assert np.array_equal(inverse(2 * np.eye(2)), np.eye(2) / 2)
    assert not inverse(np.ones((2, 2))).any()


def test_a_branch_may_follow_the_index_of_a_loop():
    def function(x):
        return tc.fori_loop(0, 5, lambda i, v: tc.cond(i % 2, np.square, np.negative, v + i), x)

    for on in alice, mpc:
        assert np.array_equal(at_alice(function, on)(np.arange(3.0)), function(np.arange(3.0)))


def test_an_owner_may_branch_and_loop_before_it_shares():
    @tc.computation(on=mpc, inputs={"x": alice, "y": bob})
    def function(x, y):
        x = tc.cond(x.sum() > 0, lambda: newton(x)[1], lambda: -x)
        mixed = tc.cond(x[0] > 1, lambda: x * y, lambda: x + y)
        return tc.reveal(tc.cond(mixed[0] > 5, np.negative, lambda v: v, mixed), to=carol)

    y = np.array([3.0, 4.0])
    assert np.allclose(function(np.array([4.0, 9.0]), y), [-6, -12])
    assert np.allclose(function(np.array([-1.0, -2.0]), y), [4, 6])
    assert function.check(np.array([4.0, 9.0]), y).refusal is None


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, y: tc.while_loop(lambda v: v < 9, lambda v: v * 2, x * y), "would show"),
        (lambda x, y: tc.while_loop(lambda v: v < 9, lambda v: v * y, x), "cannot be used at"),
        (lambda x, y: tc.while_loop(lambda v: v < 9, lambda v: tc.share(v), x), "cannot be used"),
        (lambda x, y: tc.while_loop(lambda v: v < 9, lambda v: tc.reveal(v, alice), x), "only al"),
        (lambda x, y: tc.cond(x > 0, lambda: tc.reveal(x, to=bob), lambda: y), "cannot reveal"),
        (lambda x, y: tc.cond(x > 0, lambda: x, lambda: x[None]), "the same shapes"),
        (lambda x, y: tc.cond(x[None] > 0, lambda: x, lambda: x), "one value"),
    ],
)
def test_a_jump_that_others_could_see_is_refused(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        tc.computation(on=mpc, inputs={"x": alice, "y": bob})(function)(1.0, 2.0)


@pytest.mark.parametrize("on", [alice, mpc])
def test_a_branch_changes_only_its_own_arrays(on):
    def cleared(v):
        v[0] = 0
        return v.sum()

    def function(x, is_operand):
        v = tc.share(x) if on is mpc else x.copy()
        side = cleared if is_operand else lambda _: cleared(v[:1])
        return tc.reveal(tc.cond(v[0] > 0, side, np.sum, v) + v, to=alice)

    x = np.array([1.0, 2.0])
    assert np.array_equal(at_alice(lambda x: function(x, True), on)(x), [3, 4])
    with pytest.raises(tc.TraceError, match="cannot change an array from outside"):
        at_alice(lambda x: function(x, False), on)(x)


def test_large_arrays_are_neither_changed_nor_shared_with_results():
    def function(x):
        y = x * 2
        return y, y, y[5:], x, np.cumsum(x), tc.fori_loop(0, 3, lambda i, v: v + x, x)

    computation, x = at_alice(function), np.arange(20_001.0)
    x.flags.writeable = False
    first, second = computation(x), computation(x[::-1])
    np.testing.assert_equal(first, function(x))
    np.testing.assert_equal(second, function(x[::-1]))
    arrays = [x, *first, *second]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_a_result_is_freed_as_soon_as_its_caller_drops_it():
    computation, x = at_alice(lambda x: x * 2), np.ones(50_000)
    gc.disable()
    try:
        memory = weakref.ref(computation(x).base)
        assert memory() is None
    finally:
        gc.enable()


def test_no_kernel_reads_past_the_last_page_of_an_input():
    count, size = 8_191, 16 * mmap.PAGESIZE
    memory = mmap.mmap(-1, size + mmap.PAGESIZE)
    x = np.frombuffer(memory, np.float64, count, size - 8 * count)
    x[:] = 1.5
    fence = ctypes.c_void_p(x.ctypes.data + x.nbytes)
    assert ctypes.CDLL(None).mprotect(fence, mmap.PAGESIZE, 0) == 0
    square = at_alice(lambda x: tc.reveal(tc.share(x) * (x + 1), to=bob), mpc)
    assert np.array_equal(square(x), np.full(count, 3.75))


def test_threads_keep_their_own_arrays():
    computation = at_alice(lambda x: np.sqrt(x * x) + x.sum())

    def is_right(k):
        return np.array_equal(computation(np.full(50_000, float(k))), np.full(50_000, 50_001.0 * k))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(60)))


@pytest.mark.parametrize(
    ("stage", "text"),
    [
        ("logical", "numpy(%0, exp("),
        ("lowered", "map(%0, add(exp("),
        ("bytecode", "= Mapped(add(exp("),
        ("llvm", "define void @routine("),
    ],
)
def test_each_stage_is_printed(stage, text, tmp_path):
    (job := tmp_path / "job.py").write_text(
        "import numpy as np, tercet as tc\n(a,) = tc.hosts('a')\n"
        "f = tc.computation(on=a, inputs={'x': a})(lambda x: np.exp(x) + 1)\n"
    )
    np.save(data := tmp_path / "x.npy", np.ones(999))
    result = CliRunner().invoke(app, ["explain", f"{job}:f", f"x={data}", "--stage", stage])
    assert result.exit_code == 0 and text in result.output


def test_a_secure_program_has_stages_too():
    explanation = at_alice(lambda x: tc.reveal(tc.sigmoid(tc.share(x)), bob), mpc).explain([1.0])
    assert explanation.stage("bytecode").count("exchange") == 3 * explanation.rounds
    with pytest.raises(tc.InputError, match="logical, lowered, bytecode, llvm"):
        explanation.stage("assembly")


def test_a_repeated_call_notices_each_change_of_its_arguments():
    (host,) = tc.hosts("host")
    both = tc.computation(on=host, inputs={"x": host, "y": host})(lambda x, y: x * 3 - y)
    public = tc.computation(on=host, inputs={"x": host})(lambda x, y: x * 3 - y)
    selecting = tc.computation(on=host, inputs={"x": host, "y": host})(lambda x, y: x[y > 4])
    x, y = np.arange(12.0).reshape(2, 6)
    calls = [(x, y), (y, x), (x[::-1], y), (x[:3], y[:3]), (x.astype(int), y), (x, y.tolist())]
    for computation in both, public, selecting:
        for args in calls[: 6 if computation is both else 5]:
            expected = computation.function(*map(np.asarray, args))
            for _ in range(2):
                assert np.array_equal(found := computation(*args), expected)
                assert found.dtype == expected.dtype
    with pytest.raises(tc.InputError, match="missing"):
        both(x)
