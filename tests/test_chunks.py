"""Large stages run in chunks. Here the chunks are made tiny, so that small arrays have many."""

import numpy as np
import pytest

import tercet as tc
from support import alice, bob, carol
from tercet.compiler import chunk
from tercet.runtime.local import LocalParties


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(chunk, "LARGEST_WHOLE", 50)
    monkeypatch.setattr(chunk, "CHUNK", 40)


def joint(function, dtype=None):
    on = tc.replicated(alice, bob, carol, dtype)
    job = tc.computation(on=on, inputs={"x": alice, "y": bob})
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


def test_a_bad_input_is_refused_before_its_first_chunk_is_sent(tiny_chunks):
    x = np.append(np.ones(200), 1e9)
    plan, inputs = joint(lambda x, y: x * y).prepare((x, np.ones(201)), {})
    rounds = []
    with pytest.raises(tc.RangeError, match="the input 'x' of alice"):
        LocalParties(plan.compiled, tuned=False).run(inputs, listen=rounds.append)
    assert not rounds


@pytest.mark.parametrize("function", [lambda x, y: np.var(x + y), lambda x, y: np.exp(x * y).max()])
def test_scratch_memory_does_not_grow_with_the_data(function):
    def scratch(count):
        x = np.broadcast_to(0.0, count)
        return joint(function).explain(x, x).memory["alice"] - x.size * 8

    assert scratch(10**8) < 1.25 * scratch(10**7)
