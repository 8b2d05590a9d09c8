"""Large stages run in chunks. Here the chunks are made tiny, so that small arrays have many."""

from random import Random

import numpy as np
import pytest

import tercet as tc
from support import OUTSIDERS, alice, bob, carol, run_unprobed
from tercet.compiler import chunk
from tercet.runtime.local import LocalParties


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(chunk, "LARGEST_WHOLE", 50)
    monkeypatch.setattr(chunk, "CHUNK", 40)


def joint(function, dtype=None, owners=(alice, bob)):
    on = tc.replicated(alice, bob, carol, dtype)
    job = tc.computation(on=on, inputs=dict(zip("xy", owners, strict=True)))
    return job(lambda x, y: tc.reveal(function(x, y), to=carol))


def run(function, *arrays, dtype=None):
    plan, inputs = joint(function, dtype).prepare(arrays, {})
    assert len(plan.compiled.graph.graphs()) > 1
    return plan.results(LocalParties(plan.compiled, tuned=False).run(inputs))


CASES = """
x * y, x < y, np.where(y != 0, x / y, 0)
tc.sigmoid(x - y[0]) * y[:, :1]
(x * y).sum(), (x * y).sum(0), (x * y).sum(1), np.max(x + y), np.min(x - y, 0), np.any(x == y)
np.var(x + y), np.std(x + y, 0, ddof=1), np.var(x * y, 1), np.std((x + y)[:30])
tc.softmax(x + y), np.argmax(x + y, 1)
(z := x + y) - z.mean(0), z.std()
(p := x * y / 3) == p.max(), (p * p).T
tc.fori_loop(0, 2, lambda i, w: w * y / 8 + x, x)
(p := x * y)[1:] * p[:-1], p.T * p.T[::-1], p[::2, 1:] * p[::-2, ::-1][:, :3]
np.average(x * y, 1, y**2), x * y
np.broadcast_to((x * y)[3], x.shape) * y, np.broadcast_to((x < y)[:, :1], x.shape) & (y > 0)
""".strip().split("\n")


@pytest.mark.parametrize("text", CASES)
def test_chunks_give_the_same_results(text, tiny_chunks):
    x, y = np.random.default_rng(0).integers(-40, 40, (2, 43, 4)) / 8
    function = eval(f"lambda x, y: ({text},)")
    with np.errstate(all="ignore"):
        expected = function(x, y)
    for result, wanted in zip(run(function, x, y), expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2**-26, atol=2**-26, strict=True)


@pytest.mark.parametrize("dtype", [tc.fixed(24, 30), tc.fixed(8, 18, ring=64)], ids=repr)
def test_pooled_spreads_keep_their_precision(dtype, tiny_chunks):
    unit, top = 2.0**-dtype.fractional, 2.0 ** (dtype.integral - 1)
    wiggle = np.random.default_rng(0).integers(-99, 99, 173) * unit
    for x in top - 1 + wiggle, np.full(173, -top), np.linspace(-1, 1, 173).round() * top:
        results = run(lambda x, y: (np.var(x + y), np.std(x + y)), x, 0 * x, dtype=dtype)
        np.testing.assert_allclose(results, (x.var(), x.std()), rtol=16 * unit, atol=16 * unit)


def test_a_chunks_sum_need_not_fit_the_dtype(tiny_chunks):
    x = np.repeat([2**61, -(2**61)], 50)
    assert run(lambda x, y: (x + y).sum(), x, np.arange(100)) == 4950
    with pytest.raises(tc.RangeError, match="fit int64"):
        run(lambda x, y: (x + y).sum(), abs(x), np.arange(100))


def test_a_chunked_carry_keeps_its_declared_bound(tiny_chunks):
    def grow(x, y):
        return tc.fori_loop(0, 2, lambda i, w: tc.narrow(w * y * 1e5, 1e11), x)

    np.testing.assert_array_equal(run(grow, np.ones(100), np.ones(100)), 1e10)


SHAPES = [(101,), (1, 67), (67, 1), (1, 1, 60), (1, 23, 3), (3, 1, 22), (2, 35), (18, 2, 2)]
STEPS = """
z + y; z * y; z - z.max(); np.maximum(z, y); abs(z) * (x > 0); -z[..., ::-1]; z.reshape(-1, 1)[:, 0]
np.where(y != 0, z // y, z); np.where((z < y) ^ (x > 1), z, y); np.cumsum(z, -1); z.T.T + x
z - z.min(0, keepdims=True); z + z.sum(-1, keepdims=True); tc.narrow(z, 2**20); z.astype(int)
tc.fori_loop(0, 2, lambda i, w: np.minimum(w + y, z), z)
tc.scan(lambda w, _: (w, w * y), z, None, 2)[1][1]
""".strip().replace("\n", "; ").split("; ")  # fmt: skip
ENDS = [np.sum, np.max, np.min, np.var, np.std, np.mean, np.argmax, np.any, lambda z, axis: z > 0]
OWNERS = [
    alice,
    carol,
    *OUTSIDERS,
    tc.mirrored(alice, bob, carol),
    tc.replicated(alice, bob, carol),
]


@tc.computation(on=OWNERS[-1], inputs={"x": OUTSIDERS[0]})
def keep(x):
    return tc.keep(x)


@pytest.mark.parametrize("seed", range(14))
def test_random_programs_give_the_same_results(seed, tiny_chunks):
    random = Random(seed)
    shape, unit = random.choice(SHAPES), random.choice([1, 0.5])
    other = tuple(random.choice([n, n, 1]) for n in shape)[random.choice([0, 0, 1]) :]
    x, y = (np.random.default_rng(seed).integers(-6, 7, each) * unit for each in (shape, other))
    steps, end = random.sample(STEPS, 2), random.choice(ENDS)
    axis = random.choice([None, *range(len(shape))])

    def function(x, y):
        z = x - y
        for step in steps:
            z = eval(step, {"np": np, "tc": tc, "x": x, "y": y, "z": z}).reshape(shape)
        return end(z, axis=axis), z

    owners = random.choices(OWNERS, k=2)
    kept = [
        run_unprobed(keep, value) if owner is OWNERS[-1] else value
        for owner, value in zip(owners, (x, y), strict=True)
    ]
    with np.errstate(all="ignore"):
        expected = function(x, y)
    results = run_unprobed(joint(function, owners=owners), *kept)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2**-26, atol=2**-26, strict=True)


@pytest.mark.parametrize("reduce", [np.sum, np.max, np.var])
def test_a_reduction_over_one_row_pools_nothing(reduce, tiny_chunks):
    x = np.arange(100.0)[None]
    np.testing.assert_array_equal(run(lambda x, y: reduce(x * y, 0), x, x), reduce(x * x, 0))


def test_a_bad_input_is_refused_before_its_first_chunk_is_sent(tiny_chunks):
    x = np.append(np.ones(200), 1e9)
    plan, inputs = joint(lambda x, y: x * y).prepare((x, np.ones(201)), {})
    rounds = []
    with pytest.raises(tc.RangeError, match="the input 'x' of alice"):
        LocalParties(plan.compiled, tuned=False).run(inputs, listen=rounds.append)
    assert not rounds


def test_the_overflow_check_of_a_sum_runs_in_chunks():
    x = np.broadcast_to(np.int64(0), 10**8)
    assert joint(lambda x, y: x + y).explain(x, x).memory["alice"] < 40 * x.size


def test_a_sort_holds_the_orders_of_just_one_pass():
    def scratch(bound):
        x = np.broadcast_to(0.0, 10**5)
        explanation = joint(lambda x, y: np.sort(tc.narrow(x + y, bound))).explain(x, x)
        return explanation.memory["alice"]

    assert scratch(2.0**24) < 1.1 * scratch(2.0**4)  # Keys of 57 and 37 bits.


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.var(x + y),
        lambda x, y: np.exp(x * y).max(),
        lambda x, y: (np.broadcast_to(x[0] * y[0], x.shape) * x).sum(),
    ],
)
def test_scratch_memory_does_not_grow_with_the_data(function):
    def scratch(count):
        x = np.broadcast_to(0.0, count)
        return joint(function).explain(x, x).memory["alice"] - x.size * 8

    assert scratch(10**8) < 1.25 * scratch(10**7)
