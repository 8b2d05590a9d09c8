"""Guards cost no round until something is opened: they feed digests, which P2 then compares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tercet.ir.disclosures import Check
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE
from tercet.ir.types import BOOL, RING, UINT64
from tercet.protocols.circuit import Circuit, Local, Message
from tercet.vm.bytecode import KeyName


@dataclass
class Unsettled:
    """The guards of one scope that no verdict has covered yet."""

    nodes: list[Node] = field(default_factory=list)  # They must have run before the verdict.
    guards: dict[int, None] = field(default_factory=dict)
    verdict: tuple[Node, ...] = ()  # What an opening waits for: the last one, and hosts' checks.
    opens: bool = False  # Whether anything in this scope waits for a verdict.
    checks: bool = False  # Whether a host checks a value in it, in the clear.
    followed: int = 0  # How many of its nodes have been searched for such checks.


class Verdicts:
    def __init__(self, circuit: Circuit, names: tuple[str, ...]) -> None:
        self.circuit, self.names = circuit, names
        self._scopes = {circuit.program: Unsettled()}  # Those that are being built.
        self._compared: set[tuple[Node, Node]] = set()
        self._early: set[Node] = set()  # Values that follow from no message.

    def require_equal(self, first: Local, second: Local, check: Check) -> None:
        """Have the next verdict fail unless P0's words equal P1's. It costs no message.

        Each XORs into its digest a PRF of every (position, word), under a key that P2 lacks.
        Positions never repeat, so the digests differ (but for 2^-128) if any word does, and P2
        sees one pseudorandom value if they are equal and two if not.
        """
        if first.node is second.node or (first.node, second.node) in self._compared:
            return
        self._compared.add((first.node, second.node))
        circuit, guard = self.circuit, len(self.circuit.guards)
        circuit.guards.append(check)
        scope = max(first.node.scope, second.node.scope, key=lambda graph: graph.depth)
        state = self._scopes[scope]  # A guard that is hoisted is settled where it runs.
        params = (KeyName(frozenset(self.names[:2]), "digests"), guard)
        for words, name in zip((first, second), self.names[:2], strict=True):
            holder = frozenset([name])
            assert words.holders == EVERYONE or holder <= words.holders
            node = circuit.add(
                "digest", [words.node], params, RING, (words.size,), holder, fresh_in=scope
            )
            state.nodes.append(node)
        state.guards[guard] = None

    def settle(self) -> tuple[Node, ...]:
        """What an opening must wait for, so that no failed check or guard before it lets it out.

        A host's check of inputs alone comes before all messages. For another, an empty call divides
        the schedule, so that it holds back the opening at no cost in messages.
        """
        scope = self.circuit.scope
        state = self._scopes[scope]
        if any(x.op == "check" and self._comes_late(x) for x in scope.nodes[state.followed :]):
            self._wait_for(self.circuit.call(Graph(), ()))
        state.opens, state.followed = True, len(scope.nodes)
        self.judge()
        if not state.verdict and scope.parent:
            # The loop waits for the verdict on earlier guards, so no opening may be hoisted.
            self._wait_for()
        return state.verdict

    def judge(self) -> None:
        """Have P2 compare the digests of the guards so far."""
        circuit, state = self.circuit, self._scopes[self.circuit.scope]
        if state.guards:
            seals, (p0, p1, p2) = [], self.names
            for name in p0, p1:
                waits = [*(x for x in state.nodes if x.holders & {name, *EVERYONE}), *state.verdict]
                params, holder = (tuple(state.guards),), frozenset([name])
                seal = circuit.add(
                    "seal", waits, params, UINT64, (2,), holder, fresh_in=circuit.scope
                )
                seals.append(circuit.send(seal, Message(name, p2, "digest")))
            differ = circuit.add("differ", seals, (), UINT64, (), frozenset([p2]))
            for name in circuit.parties:
                if name != p2:
                    differ = circuit.send(differ, Message(p2, name, "verdict"))
            state.verdict = (circuit.add("verdict", [differ], (), BOOL, (), EVERYONE),)
            state.nodes, state.guards = [], {}

    def _comes_late(self, value: Node) -> bool:
        """Whether it follows from a message, or from the result of a loop."""
        pending, seen = [value], {value}
        while pending:
            if (node := pending.pop()).op in ("send", "result"):
                return True
            pending += [arg for arg in node.args if arg not in seen and arg not in self._early]
            seen.update(node.args)
        self._early |= seen
        return False

    def _wait_for(self, *runs: Node) -> None:
        scope = self.circuit.scope
        entry = self.circuit.add("entry", runs, (), BOOL, (), EVERYONE, fresh_in=scope)
        self._scopes[scope].verdict += (entry,)

    @contextmanager
    def inside(self, body: Graph) -> Iterator[Unsettled]:
        """Build a loop body or function, and collect what it leaves unsettled."""
        state = self._scopes[body] = Unsettled()
        with self.circuit.inside(body):
            yield state
            if state.opens:  # The next pass opens something too.
                self.judge()
        state.checks |= any(node.op == "check" for node in body.nodes)
        del self._scopes[body]

    def before(self, inner: Unsettled) -> tuple[Node, ...]:
        """What a body has to wait for."""
        return self.settle() if inner.opens else ()

    def after(self, run: Node, inner: Unsettled) -> None:
        """Take over the guards of a body that has been run."""
        state = self._scopes[run.scope]
        state.opens |= inner.opens
        if inner.guards:
            state.nodes.append(run)
            state.guards.update(inner.guards)
        if inner.checks:
            state.checks = True
            self._wait_for(run)
