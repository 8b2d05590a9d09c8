"""The audit accepts real programs, and rejects planted leaks that leave the results right."""

from contextlib import contextmanager

import numpy as np
import pytest

import tercet as tc
from tercet.compiler.audit import audit
from tercet.compiler.simplify import simplify
from tercet.ir.disclosures import Check, Disclosure
from tercet.ir.errors import AuditError
from tercet.ir.graph import Graph
from tercet.ir.placements import EVERYONE
from tercet.ir.source import NOWHERE, Source
from tercet.ir.types import INT64, UINT64
from tercet.ir.views import View
from tercet.protocols.circuit import Circuit, Local, Message
from tercet.protocols.verdicts import Verdicts

alice, bob, carol, dave = tc.hosts("alice", "bob", "carol", "dave")
mpc = tc.replicated(alice, bob, carol)
SIZE = 4


def in_a_loop(x, y):
    return tc.fori_loop(0, 3, lambda i, w: tc.narrow(w * x + y[i], 100), y)


def with_calls(x, y):
    x = x + y
    for _ in range(6):
        x = np.maximum(x * x, x)
        x = tc.narrow(x, 10)
    return x


PROGRAMS = {
    "product": lambda x, y: x * y * x,
    "matmul": lambda x, y: x @ y,
    "comparison": lambda x, y: x < y,
    "where": lambda x, y: np.where(x == y, x, y * y),
    "sigmoid": lambda x, y: tc.sigmoid(x - y),
    "loop": in_a_loop,
    "calls": with_calls,
}


def compiled(function, owners=(alice, bob), to=carol):
    @tc.computation(on=mpc, inputs=dict(zip("xy", owners, strict=True)))
    def program(x, y):
        return tc.reveal(function(x, y), to=to)

    return program.prepare((np.ones(SIZE), np.ones(SIZE)), {})[0].compiled


def messages(graph, form):
    nodes = (node for each in graph.graphs() for node in each.nodes)
    return [node for node in nodes if node.op == "send" and node.params[0].form == form]


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("owners", "to"), [((alice, bob), carol), ((dave, carol), dave)])
def test_real_programs_pass_and_need_every_mask(name, owners, to):
    program = compiled(PROGRAMS[name], owners, to)
    graph, disclosures = program.graph, program.circuit.disclosures
    audit(graph, disclosures)
    masks = {
        arg
        for message in messages(graph, "masked")
        for arg in message.args[0].args
        if arg.op == "draw" and message.params[0].receiver not in arg.holders
        if message.args[0].args[-1] is arg and message.params[0].receiver in mpc.names
    }
    assert masks
    for mask in sorted(masks, key=lambda node: node.number)[:: -(-len(masks) // 8)]:
        key, mask.op, mask.params = mask.params, "constant", (0,)
        with pytest.raises(AuditError, match="not masked"):
            audit(graph, disclosures)
        mask.op, mask.params = "draw", key


class Bench:
    """Alice has secrets, and a key with Carol that Bob lacks."""

    def __init__(self):
        self.circuit = Circuit(mpc.names)
        self.verdicts = Verdicts(self.circuit, mpc.names)
        self.x, self.y = self.secret("x"), self.secret("y")

    def clear(self, name, owner="alice"):
        return self.circuit.add("input", (), (name, None), INT64, (SIZE,), frozenset([owner]))

    def secret(self, name, owner="alice"):
        return self.circuit.derive("encode", [self.clear(name, owner)], (0, 64), SIZE)

    def mask(self, holders=("alice", "carol"), size=SIZE):
        return self.circuit.draw(frozenset(holders), size)

    def send(self, value, form="masked", receiver="bob", after=()):
        node = value.node if isinstance(value, Local) else value
        sent = self.circuit.send(node, Message("alice", receiver, form), after)
        self.circuit.scope.results.append(sent)
        return sent

    def reveal(self, value, after=(), bits=64):
        sent = self.circuit.send(value.node, Message("alice", "bob", "reveal"), after)
        bob_only = frozenset(["bob"])
        decoded = self.circuit.add("decode", [sent, *after], (0, bits), INT64, (SIZE,), bob_only)
        self.circuit.scope.results.append(decoded)
        return sent

    def declare(self, receiver="bob", source=NOWHERE):
        self.circuit.disclosures.append(Disclosure((receiver,), "a value", source))

    def guard(self):
        check = Check(("alice", "bob"), "x", "equal z", "", NOWHERE)
        self.verdicts.require_equal(self.x, self.secret("z", "bob"), check)

    @contextmanager
    def loop(self):
        circuit = self.circuit
        with circuit.inside(body := Graph(circuit.scope)):
            index = circuit.parameter(INT64, (), EVERYONE)
            yield self.x.view(View((1,), (1,)), index, 1, SIZE - 1)
        circuit.scope.results += circuit.results(circuit.loop(body, SIZE, []))

    def audit(self):
        simplify(self.circuit.program)
        audit(self.circuit.program, self.circuit.disclosures)

    def assert_rejected(self, match="bob would receive a value that is not masked"):
        with pytest.raises(AuditError, match=match):
            self.audit()


@pytest.fixture
def bench():
    return Bench()


def test_fresh_masks_pass_even_if_a_later_message_depends_on_them(bench):
    first = bench.mask()
    bench.send(bench.x - first)
    bench.send((bench.y * first) ^ bench.mask())
    bench.audit()
    bench.send(bench.y)
    bench.assert_rejected()


LEAKS = {
    "dropped": lambda b: [b.x],
    "broadcast": lambda b: [b.x - b.mask(size=1).view(View((SIZE,), (0,)))],
    "reused": lambda b: [b.x - (mask := b.mask()), b.y - mask],
    "reused in a product": lambda b: [b.x - (mask := b.mask()), b.y * mask],
    "sent as well": lambda b: [b.x - (mask := b.mask()), mask],
    "cancelled": lambda b: [b.x + (mask := b.mask()) - mask],
    "doubled": lambda b: [b.x + (mask := b.mask()) + mask],
    "multiplied": lambda b: [b.x * b.mask()],
    "too narrow": lambda b: [b.x - b.mask().bits(0, 64)],
    "shifted": lambda b: [b.x - (b.mask() << 1)],
    "known to the receiver": lambda b: [b.x - b.mask(("alice", "bob"))],
    "known to all three": lambda b: [b.x - b.mask(mpc.names)],
    "public": lambda b: [b.x - b.mask(EVERYONE)],
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_bad_mask_is_rejected(bench, kind):
    for value in LEAKS[kind](bench):
        bench.send(value)
    bench.assert_rejected()


def test_a_mask_that_was_narrowed_too_far_is_rejected(bench):
    bench.send(bench.x - (mask := bench.mask()))
    bench.audit()
    mask.node.width -= 1
    with pytest.raises(AuditError):
        audit(bench.circuit.program, [])


def test_a_mask_hoisted_out_of_its_loop_is_rejected(bench):
    with bench.loop() as element:
        bench.send(element - bench.mask(size=1))
    bench.audit()
    hoisted = bench.mask(size=1)
    with bench.loop() as element:
        bench.send(element - hoisted)
    bench.assert_rejected()


def test_a_mask_that_leaves_its_loop_cannot_be_sent(bench):
    with bench.loop() as element:
        bench.send(element - (mask := bench.mask(size=1)))
        bench.circuit.scope.results.append(mask.node)
    bench.audit()
    bench.send(bench.circuit.program.results[-1])
    bench.assert_rejected()


@pytest.mark.parametrize("form", ["reveal", "digest", "verdict", "public", "key"])
@pytest.mark.parametrize("kind", ["secret", "clear"])
def test_a_label_excuses_nothing(bench, form, kind):
    bench.send(getattr(bench, kind)("x"), form)
    bench.assert_rejected()


@pytest.mark.parametrize(("receiver", "line"), [("carol", 1), ("bob", 2)])
@pytest.mark.parametrize("is_clear", [False, True])
def test_a_reveal_must_be_declared_for_its_receiver_and_line(bench, receiver, line, is_clear):
    bench.circuit.source = Source("job.py", 1)
    if is_clear:
        bench.send(bench.clear("x"), "reveal")
    else:
        bench.reveal(bench.x)
    bench.declare(receiver, Source("job.py", line))
    bench.assert_rejected()
    bench.declare("bob", Source("job.py", 1))
    bench.audit()


def test_what_a_sort_shows_entitles_nobody_to_a_reveal(bench):
    bench.circuit.disclose_once(["bob"], "random permutations")
    bench.reveal(bench.x)
    bench.assert_rejected()
    bench.declare()
    bench.audit()


def test_a_reveal_may_send_no_more_bits_than_it_names(bench):
    bench.declare()
    sent = bench.reveal(bench.x, bits=8)
    bench.audit()
    bench.circuit.program.results.append(sent)
    bench.assert_rejected()


def test_a_result_of_a_private_value_is_not_public(bench):
    node = bench.circuit.add("numpy", [bench.clear("x")], (), INT64, (), frozenset(["alice"]))
    bench.send(node, "public")
    bench.assert_rejected()


def test_a_digest_may_not_go_to_a_holder_of_its_key(bench):
    bench.guard()
    bench.verdicts.settle()
    bench.audit()
    bench.send(next(x for x in bench.circuit.program.nodes if x.op == "seal"), "digest")
    bench.assert_rejected()


def test_a_verdict_compares_only_digests(bench):
    shares = [bench.x.node, bench.y.node]
    bench.send(bench.circuit.add("differ", shares, (), UINT64, (), frozenset(["alice"])), "verdict")
    bench.assert_rejected()


@pytest.mark.parametrize("is_settled_first", [False, True])
def test_a_reveal_must_wait_for_the_verdict(bench, is_settled_first):
    bench.declare()
    bench.guard()
    if is_settled_first:
        bench.reveal(bench.x, bench.verdicts.settle())
    bench.reveal(bench.y)
    bench.verdicts.settle()
    bench.assert_rejected("opened before a verdict")


def test_a_guard_must_be_judged(bench):
    bench.guard()
    bench.assert_rejected("never be judged")
