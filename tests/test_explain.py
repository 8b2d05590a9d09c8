"""What `explain` says is what a run does."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import tercet as tc
from tercet.runtime.local import LocalParties
from tercet.vm.bytecode import Run

alice, bob, carol, dave = tc.hosts("alice", "bob", "carol", "dave")
mpc = tc.replicated(alice, bob, carol)
joint = tc.computation(on=mpc, inputs={"x": alice, "y": tc.Input(bob, bound=4)})


def traffic(computation, *args):
    """For each round of a real run, the sender, receiver and size of each message."""
    plan, arrays = computation.prepare(args, {})
    heard = []

    def listen(rounds):
        sent = [
            (sender, receiver, part.nbytes)
            for sender, own in rounds.items()
            for receiver, frame in own.sends.items()
            for part in frame
        ]
        heard.append(sent)

    LocalParties(plan.compiled, tuned=False).run(arrays, listen=listen)
    return heard


def looped(x, y):
    def outer(i, w):
        return tc.fori_loop(0, 2, lambda j, v: tc.relu(v * y - x[j]), w)

    return tc.reveal(tc.fori_loop(0, 3, outer, y), to=[carol, dave])


def called(x, y):
    x = x + y
    for _ in range(6):
        x = np.maximum(x, y - x)
    return tc.reveal(x, to=alice)


def revealing(x, y):
    return tc.scan(lambda w, row: (w * y, tc.reveal(w < row, to=bob)), y, x)[1]


PROGRAMS = {
    "nothing sent": lambda x, y: x + 1,
    "clear reveal": lambda x, y: tc.reveal(x, to=bob),
    "product": lambda x, y: tc.reveal(x * y, to=carol),
    "sigmoid": lambda x, y: tc.reveal(tc.sigmoid(x + y), to=dave),
    "nested loops": looped,
    "subroutines": called,
    "reveals in a loop": revealing,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_totals_equal_the_traffic_of_a_run(name):
    computation, args = joint(PROGRAMS[name]), (np.ones(5), np.full(5, 0.5))
    explanation, heard = computation.explain(*args), traffic(computation, *args)
    sent = Counter()
    for sender, receiver, size in (message for messages in heard for message in messages):
        sent[sender, receiver] += size
    assert all(heard)
    assert explanation.rounds == len(heard)
    assert explanation.sent == sent
    assert explanation.bytes == sent.total() == sum(line.bytes for line in explanation.lines)


def test_each_line_equals_its_traffic_in_a_run():
    def six_maxima(x, y):
        return [tc.reveal(np.maximum(x[k : k + 5] + 1, tc.share(y[:5])), to=bob) for k in range(6)]

    @joint
    def program(x, y):
        a = tc.reveal(x[:1009] * y[:1009], to=carol)
        b = tc.scan(lambda _, v: (None, tc.reveal((x + v) * y, to=dave)), None, np.arange(3))
        return a, b, six_maxima(x, y)

    def line_of(size):
        """A message of the first two lines has a multiple of that line's prime length."""
        return 1 if size % 1009 == 0 else 2 if size % 1013 == 0 else 0

    args = np.ones(1013), np.ones(1013)
    lines = program.explain(*args).lines
    assert [line.source.text[:3] for line in lines] == ["ret", "a =", "b ="]
    heard = [[size for _, _, size in messages] for messages in traffic(program, *args)]
    counted = [
        (
            sum(any(line_of(size) == k for size in sizes) for sizes in heard),
            sum(size for sizes in heard for size in sizes if line_of(size) == k),
        )
        for k in range(3)
    ]
    assert [(line.rounds, line.bytes) for line in lines] == counted


def test_disclosures_and_guards_are_listed():
    @joint
    def program(x, y):
        product = tc.narrow(x[::-1] * y, 8)
        unused = tc.reveal(x, to=bob)  # noqa: F841
        steps = tc.scan(lambda _, v: (None, tc.reveal(v > 0, to=dave)), None, product)[1]
        return tc.reveal(product, to=[alice, carol]), steps

    explanation = program.explain(np.ones(3), np.ones(3))
    reveals = [(x.receivers, x.what) for x in explanation.disclosures if "reveal" in x.source.text]
    assert reveals == [
        (("dave",), "the bool value, on each pass of the loop"),
        (("alice", "carol"), "float64 values of shape (3,)"),
    ]
    guards = [(x.checkers, x.condition) for x in explanation.guards]
    assert guards == [
        (("alice",), "lie within the bound 16777216"),
        (("alice",), "not be so small that all of it is shared as zero"),
        (("bob",), "lie within the bound 4"),
        (("alice", "bob"), "stay within 8"),
    ]
    text = str(explanation)
    assert "everyone: that bob's y is float64 of shape (3,) within 4" in text
    assert "whether the run is refused" in text
    assert f"{explanation.rounds:,} rounds, {explanation.bytes:,} bytes" in text


def instruction_count(block):
    return sum(1 + (isinstance(x, Run) and instruction_count(x.block)) for x in block.instructions)


def test_a_long_loop_is_no_larger_than_a_short_one():
    @joint
    def program(x, y, steps):
        return tc.reveal(tc.fori_loop(0, steps, lambda i, w: tc.relu(w * y - x), y), to=alice)

    def measured(steps):
        compiled = program.prepare((np.ones(3), np.ones(3), steps), {})[0].compiled
        programs = [compiled.program(party) for party in compiled.parties]
        sizes = [(instruction_count(each.main), each.memory) for each in programs]
        return (
            [len(graph.nodes) for graph in compiled.graph.graphs()],
            sizes,
        ), compiled.round_count

    (ten, few), (_, more), (million, many) = map(measured, (10, 11, 10**6))
    assert ten == million
    assert many == few + (more - few) * (10**6 - 10)


DIGESTS = """
import numpy as np
import tercet as tc

a, b, c, d, e = tc.hosts("alice", "bob", "carol", "dave", "erin")

@tc.computation(on=tc.replicated(a, b, c), inputs={"x": d, "y": b, "z": tc.mirrored(a, c, e)})
def program(x, y, z, rate=0.5, table=(1.0, 2.0), shift=1.0):
    def step(i, w):
        return w - rate * tc.sigmoid(w * x) * np.exp(z + shift) + np.array(table)

    return tc.reveal(tc.fori_loop(0, 3, step, y), to={e, c, d})

for change in {}, {"rate": 0.5 + 1e-9}, {"table": (1.0, 3.0)}, {"shift": 2.0}:
    print(program.prepare([np.ones(2)] * 3, change)[0].compiled.digest)
"""


def test_the_digest_depends_on_the_constants_and_not_on_the_process():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", DIGESTS], env={**os.environ, "PYTHONHASHSEED": seed}
        ).split()
        for seed in ("1", "2")
    )
    assert first == second
    assert len(set(first)) == 4
