"""Loops give what plain Python gives, however their carries are placed."""

import numpy as np
import pytest

import tercet as tc
from tercet.runtime.local import LocalParties

alice, bob, carol, dave = tc.hosts("alice", "bob", "carol", "dave")
mpc = tc.replicated(alice, bob, carol)
joint = tc.computation(on=mpc, inputs={"x": alice, "y": bob})
X = np.arange(-6, 6).reshape(4, 3) / 4
Y = np.array([0.5, -1.25, 1.0])


def plan_of(function, *args):
    return joint(function).prepare(args or (X, Y), {})


def run(function, *args, listen=None):
    """On the reference kernels, which need no compiling."""
    plan, arrays = plan_of(function, *args)
    return plan.results(LocalParties(plan.compiled, tuned=False).run(arrays, listen=listen))


def nested(x, y):
    def outer(i, total):
        return tc.fori_loop(1, 3, lambda j, w: w * 0.5 + x[i, j] * y, total) - y

    return tc.fori_loop(0, 4, outer, np.zeros(3))


def nested_scans(x, y):
    return tc.scan(lambda c, row: tc.scan(lambda d, v: (d + v, d * v), c, row * y), 0.0, x)


def slices(x, y):
    x = tc.share(x)
    return tc.fori_loop(0, 2, lambda i, w: w + x[2 * i : 2 * i + 2] * y[i], np.zeros((2, 3)))


def swapped(x, y):
    return tc.fori_loop(0, 5, lambda i, c: (c[1], c[2], c[0]), tc.share((x[0], x[1], y)))


def overlapping(x, y):
    def step(i, c):
        return c[1][::-1], c[0] + c[1], c[0], c[2][1:2]

    return tc.fori_loop(0, 4, step, (x[0], y, y, y[:1]))


def turning_secret(x, y):
    """Each trace finds one more carry that the secret reaches."""
    return tc.fori_loop(0, 4, lambda i, c: (c[1], c[2], c[2] * 0.5 + x[i] @ y), (0, 0, 0))


def booleans(x, y):
    def step(seen, row):
        return np.logical_xor(seen, row > y), seen

    return tc.scan(step, np.array([True, False, True]), x)


def counting(x, y):
    return tc.fori_loop(0, 4, lambda i, count: count + (x[i] > y) * i, np.zeros(3, int))


def reversed_with_a_dict(x, y):
    def step(state, row):
        return {"b": state["a"], "a": state["b"] * row["x"]}, [state["a"], None]

    return tc.scan(step, {"a": y, "b": 2 * y}, {"x": x}, reverse=True)[0]


def unused_rows(x, y):
    return tc.scan(lambda c, row: (c + row * y, c), y, x)[0]


def unused_nested_rows(x, y):
    def step(c, row):
        return tc.scan(lambda d, v: (d + v, d), c, row * y)

    return tc.scan(step, 0.0, x)[0]


def invariant_results(x, y):
    product = x[0] * y
    return tc.scan(lambda c, _: (product, (product, 1.5, c)), y, length=3)


def no_passes(x, y):
    same = tc.fori_loop(3, 3, lambda i, w: w * x[0], y)
    return same, tc.scan(lambda c, row: (c + row, c * row), y, x[:0])


@pytest.mark.parametrize(
    "function",
    [
        nested,
        nested_scans,
        slices,
        swapped,
        overlapping,
        turning_secret,
        booleans,
        counting,
        reversed_with_a_dict,
        unused_rows,
        unused_nested_rows,
        invariant_results,
        no_passes,
    ],
)
def test_a_loop_gives_what_python_gives(function):
    # These numbers and their products are all representable, so the results are exact.
    np.testing.assert_equal(run(lambda x, y: tc.reveal(function(x, y), to=dave)), function(X, Y))


def test_scan_outside_a_computation_is_a_plain_loop():
    total, rows = tc.scan(lambda c, row: (c + row, c + row), 0, X, reverse=True)
    np.testing.assert_equal((total, rows), (X.sum(axis=0), np.cumsum(X[::-1], axis=0)[::-1]))


def test_a_loop_at_one_host_sends_nothing():
    def program(x, y):
        return tc.scan(lambda c, row: (np.sin(c) + row, c.max()), np.zeros(3), x)

    np.testing.assert_equal(run(program), program(X, Y))
    assert joint(program).explain(X, Y).rounds == 0


def test_rows_that_nobody_uses_take_no_memory():
    def program(x, y):
        carry, _ = tc.scan(lambda c, _: (c * y, c), x[0], length=10**6)
        return tc.reveal(carry, to=alice)

    assert plan_of(program)[0].compiled.program("alice").memory < 10**5


def test_a_carry_may_reach_its_bound_and_is_refused_far_beyond_it():
    def doubled(steps):
        return run(lambda x, y: tc.reveal(tc.fori_loop(0, steps, step, tc.share(y)), to=bob))

    def step(i, w):
        return w + w

    np.testing.assert_equal(doubled(23), Y * 2**23)
    with pytest.raises(tc.RangeError, match=r"2\^24.*tc\.narrow"):
        doubled(200)  # By now it would have wrapped to zero.


@pytest.mark.parametrize(("bound", "fitting"), [(10, 3), (2**41, 40)])
def test_narrow_sets_the_bound_of_a_carry(bound, fitting):
    def doubled(steps):
        return run(lambda x, y: tc.reveal(tc.fori_loop(0, steps, step, tc.share(y)), to=bob))

    def step(i, w):
        return tc.narrow(w + w, bound)

    np.testing.assert_equal(doubled(fitting), Y * 2**fitting)
    with pytest.raises(tc.RangeError, match=r"tc\.narrow\(w \+ w, bound\)"):
        doubled(fitting + 3)


def test_an_integer_carry_is_refused_when_its_dtype_is_full():
    def total(steps):
        def program(x, y):
            return tc.reveal(tc.fori_loop(0, steps, lambda i, c: c + y, x), to=carol)

        return run(program, np.int8(7), np.int8(40))

    assert total(3) == 127
    with pytest.raises(tc.RangeError, match="fit int8"):
        total(4)


def told_to_dave(function, *args):
    """How many passes showed Dave his value before the run was refused."""
    frames = []
    with pytest.raises(tc.RangeError):
        run(function, *args, listen=lambda rounds: frames.append(rounds["dave"].receives))
    return sum("alice" in frame for frame in frames)  # Carol only sends him verdicts.


def test_reveals_in_a_loop_stop_at_the_pass_that_fails():
    def program(x, y):
        def step(_, row):
            return None, tc.reveal(tc.narrow(row + y, 4), to=dave)

        return tc.scan(step, None, x)[1]

    np.testing.assert_equal(run(program), X + Y)
    assert told_to_dave(program, X + np.array([[0], [0], [100], [0]]), Y) == 2


def test_a_reveal_in_a_loop_waits_for_the_guards_before_it():
    def program(x, y):
        z = tc.narrow(x[0] * y, 4)  # Only a public term changes from pass to pass.
        return tc.scan(lambda _, k: (None, tc.reveal(z + k, to=[carol, dave])), None, np.arange(3))

    np.testing.assert_equal(run(program), program(X, Y))
    assert told_to_dave(program, X * 100, Y) == 0


def test_a_guard_hoisted_out_of_a_loop_is_judged_before_its_reveals():
    def program(x, y):
        matrix = x[:3] * tc.share(x[1:])

        def step(w, _):
            return matrix @ w, tc.reveal(matrix @ w, to=dave)

        return tc.scan(step, y, length=2)[1]

    np.testing.assert_equal(run(program), program(X, Y))
    assert told_to_dave(program, np.full((4, 3), 2.0**24), Y * 0) == 0


def test_each_pass_has_its_own_masks():
    def program(x, y):
        return tc.reveal(tc.fori_loop(0, 4, lambda i, w: tc.fori_loop(0, 3, step, w), x + y), alice)

    def step(i, w):
        return w * w

    sent = []

    def listen(rounds):
        sent.extend(x.tobytes() for frame in rounds["carol"].sends.values() for x in frame)

    np.testing.assert_equal(run(program, np.ones(64), np.zeros(64), listen=listen), np.ones(64))
    masked = [data for data in sent if len(data) >= 64]
    assert len(set(masked)) == len(masked) >= 12


@pytest.mark.parametrize("is_looped", [False, True])
def test_repeated_sigmoids_call_a_subroutine(is_looped):
    def layers(i, z):
        for k in range(7):
            z = tc.sigmoid(3 * z - k / 4)
        return z

    def program(x, y):
        return tc.reveal(tc.fori_loop(0, 2, layers, x + y) if is_looped else layers(0, x + y), bob)

    compiled = plan_of(program)[0].compiled
    calls = [node for graph in compiled.graph.graphs() for node in graph.nodes if node.op == "call"]
    assert len({call.body for call in calls}) < len(calls) == 7
    expected = X + Y
    for k in [*range(7)] * (1 + is_looped):
        expected = 1 / (1 + np.exp(k / 4 - 3 * expected))
    np.testing.assert_allclose(joint(program)(X, Y), expected, atol=1e-7)


def escaping(x, y):
    kept = []
    tc.fori_loop(0, 2, lambda i, w: kept.append(w + 1) or w, y)
    return kept[-1] + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (escaping, "return it from there"),
        (lambda x, y: tc.fori_loop(0, 2, lambda i, w: w[1:], y), "keep its shapes"),
        (lambda x, y: tc.fori_loop(0, 2, lambda i, w: (w, w), y), "nested alike"),
        (lambda x, y: tc.fori_loop(0, y[0], lambda i, w: w, y), "public integers"),
        (lambda x, y: tc.scan(lambda c, v: (c, v), 0, (x, y)), "one length"),
        (lambda x, y: tc.scan(lambda c, v: c, 0, x), "returns a pair"),
    ],
)
def test_a_misused_loop_is_explained(function, message):
    with pytest.raises(tc.TraceError, match=message) as caught:
        run(function)
    assert caught.value.source.file == __file__
