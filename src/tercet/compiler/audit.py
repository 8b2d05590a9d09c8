"""Check, on the final host graph, that all a party receives is masked or a declared disclosure.

A message e + m, e - m or e ^ m is uniform, whatever else its receiver sees, if m is a draw that
the receiver cannot make and that occurs in nothing else that it sees. Such a message can be struck
out, which may free the mask of another. Nothing may remain.

A loop body or function is audited by itself, with all it reads taken as secret. If it passes,
each pass shows the receiver fresh uniform values, so it stands in its caller as one message with
a mask of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tercet.ir.disclosures import Disclosure
from tercet.ir.errors import AuditError
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE
from tercet.protocols.circuit import Message

_SUMS = ({"add", "subtract", "send"}, {"xor", "send"})
_DEPTH = 3  # Masks are added last, so looking deeper into a sum would find no more.


def audit(program: Graph, disclosures: Sequence[Disclosure]) -> None:
    entitled = {name for disclosure in disclosures for name in disclosure.receivers}
    graphs = program.graphs()
    digest_holders = {
        name
        for graph in graphs
        for x in graph.nodes
        if x.op == "digest"
        for name in x.params[0].holders
    }
    for graph in graphs:
        _Audit(graph, entitled, digest_holders).run()


class _Audit:
    def __init__(self, graph: Graph, entitled: set[str], digest_holders: set[str]) -> None:
        self.graph, self.entitled, self.digest_holders = graph, entitled, digest_holders
        self.own: dict[Node, int] = {}  # One bit for each draw, loop and call.
        self.draws: dict[Node, int] = {}  # The bits of all that a node depends on.
        for node in graph.nodes:
            found = 0
            for arg in node.args[:1] if node.op == "send" else node.args:
                found |= self.draws.get(arg, 0)
            if node.op in ("draw", "loop", "call"):
                self.own[node] = 1 << len(self.own)
                found |= self.own[node]
            self.draws[node] = found
        self.openings = {message for node in graph.nodes for message in self.opened_by(node)}

    def run(self) -> None:
        sends = [node for node in self.graph.nodes if node.op == "send"]
        for receiver in dict.fromkeys(node.params[0].receiver for node in sends):
            self.strike_out(
                receiver,
                [
                    node
                    for node in self.graph.nodes
                    if node.op in ("loop", "call")
                    or (
                        node.op == "send"
                        and node.params[0].receiver == receiver
                        and not self.is_declared(node)
                    )
                ],
            )

    def opened_by(self, node: Node) -> Iterator[Node]:
        """The last message of an opening: the named value less what its receiver holds."""
        if node.op not in ("decode", "open") or not node.holders <= self.entitled:
            return
        value = node.args[0].args[0] if node.args[0].op == "unpack" else node.args[0]
        width = 64 if value is not node.args[0] else node.params[1]
        terms = [value, *value.args] if value.op in ("add", "xor") else [value]
        last = [x for x in terms if x.op == "send" and x.params[0].form == "reveal"]
        if len(last) == 1 and last[0].width == width and last[0].args[1:] == node.args[1:]:
            yield from (x for x in last if x.params[0].receiver in node.holders)

    def is_declared(self, node: Node) -> bool:
        """Whether a message is a disclosure of the form that it claims."""
        message: Message = node.params[0]
        origin = node
        while origin.op == "send":
            origin = origin.args[0]
        match message.form:
            case "reveal":
                return node in self.openings if node.is_ring else message.receiver in self.entitled
            case "digest":
                return origin.op == "seal" and message.receiver not in self.digest_holders
            case "verdict":
                return origin.op == "differ" and all(x.args[0].op == "seal" for x in origin.args)
            case "public":
                holders = [x.holders for x in origin.args]
                return origin.op == "numpy" and all(
                    h == EVERYONE or message.receiver in h for h in holders
                )
        return False

    def strike_out(self, receiver: str, standing: list[Node]) -> None:
        while standing:
            earlier = [0]
            for node in standing:
                earlier.append(earlier[-1] | self.draws[node])
            later, kept = 0, []
            for position in reversed(range(len(standing))):
                node = standing[position]
                if not self.masks(node, receiver) & ~(earlier[position] | later):
                    kept.append(node)
                    later |= self.draws[node]
            if len(kept) == len(standing):
                leak = next((node for node in kept if node.op == "send"), kept[0])
                raise AuditError(
                    f"{receiver} would receive a value that is not masked", leak.source
                )
            standing = kept[::-1]

    def masks(self, node: Node, receiver: str) -> int:
        """The draws that are a whole term of a message, and occur in no other term of it."""
        if node.op != "send":
            return self.own[node]
        found = 0
        for ops in _SUMS if node.is_ring else ():
            terms = [node.args[0]]
            for _ in range(_DEPTH):
                terms = [
                    part
                    for term in terms
                    for part in (
                        term.args[: 1 if term.op == "send" else 2]
                        if self.is_sum(term, ops, node)
                        else [term]
                    )
                ]
            for position, term in enumerate(terms):
                if self.can_mask(term, node, receiver):
                    others = terms[:position] + terms[position + 1 :]
                    if not any(self.draws.get(other, 0) & self.own[term] for other in others):
                        found |= self.own[term]
        return found

    def is_sum(self, term: Node, ops: set[str], message: Node) -> bool:
        return term.op in ops and term.scope is self.graph and term.width >= message.width

    def can_mask(self, term: Node, message: Node, receiver: str) -> bool:
        return (
            term.op == "draw"
            and term.scope is self.graph
            and term.size == message.size
            and term.width >= message.width
            and receiver not in term.params[0].holders
        )
