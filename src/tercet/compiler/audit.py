"""Check, on the final host graph, that all a party receives is masked or a declared disclosure.

A message e + m, e - m or e ^ m is uniform, whatever else its receiver sees, if m is a draw that
the receiver cannot make and that occurs in nothing else that it sees. Such a message can be struck
out, which may free the mask of another. Nothing may remain.

A loop body or function is audited by itself, with all it reads taken as secret. If it passes,
each pass shows the receiver fresh uniform values, so it stands in its caller as one message with
a mask of its own.

A disclosure counts only for the receiver, line and kind that are declared, and only if it waits for
a verdict on all the guards before it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tercet.ir.disclosures import Disclosure, Incidental
from tercet.ir.errors import AuditError
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE
from tercet.ir.source import Source
from tercet.protocols.circuit import TELLING, Message

_SUMS = ({"add", "subtract", "send"}, {"xor", "send"})
_OPENINGS = (*TELLING, "shuffled")
_ENCRYPTION = {"encrypt", "evaluate", "decrypt"}
_DEPTH = 3  # Masks are added last, so looking deeper into a sum would find no more.

Entitled = dict[tuple[Source, bool], set[str]]  # By line, and by whether it is incidental.


def audit(program: Graph, disclosures: Sequence[Disclosure]) -> None:
    entitled: Entitled = defaultdict(set)
    for each in disclosures:
        entitled[each.source, isinstance(each, Incidental)].update(each.receivers)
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
    _require_verdicts(graphs)


def _require_verdicts(graphs: Sequence[Graph]) -> None:
    """A value that failed its guard may hold anything, so it must never be opened."""
    opening: set[Graph] = set()
    guarding: set[Graph] = set()  # Those that leave guards to their caller.
    for graph in graphs:
        pending: dict[Node, None] = {}
        verdict: Node | None = None
        for node in graph.nodes:
            body = node.body if node.op in ("loop", "call") else None
            if body in opening or (node.op == "send" and node.params[0].form in _OPENINGS):
                opening.add(graph)
                if pending or (verdict and verdict not in node.args):
                    raise AuditError("a value would be opened before a verdict", node.source)
            if node.op == "digest" or body in guarding:
                pending[node] = None
            elif node.op == "verdict":
                verdict = node
                seals = map(_origin, _origin(node.args[0]).args)
                judged = {x for seal in seals for x in seal.args}
                pending = {x: None for x in pending if x not in judged}
        if pending:
            guarding.add(graph)
            if graph in opening or graph is graphs[-1]:
                raise AuditError("a guard would never be judged", next(iter(pending)).source)


def _origin(node: Node) -> Node:
    """The value that a message carries."""
    while node.op == "send":
        node = node.args[0]
    return node


class _Audit:
    def __init__(self, graph: Graph, entitled: Entitled, digest_holders: set[str]) -> None:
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
        self.spent: set[tuple[Node, str]] = set()  # Keys and orders, which may mask nothing else.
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

    def may_learn(self, names: Iterable[str], node: Node, incidentally: bool = False) -> bool:
        return self.entitled[node.source, incidentally].issuperset(names)

    def opened_by(self, node: Node) -> Iterator[Node]:
        """The last message of an opening: the named value less what its receiver holds."""
        if node.op not in ("decode", "open"):
            return
        if not self.may_learn(node.holders, node, incidentally=node.op == "open"):
            return
        value = node.args[0].args[0] if node.args[0].op == "unpack" else node.args[0]
        width = 64 if value is not node.args[0] else node.params[1]
        terms = [value, *value.args] if value.op in ("add", "xor") else [value]
        form = "reveal" if node.op == "decode" else "shuffled"
        if form == "shuffled" and not self.spends_an_order(node):
            return
        last = [x for x in terms if x.op == "send" and x.params[0].form == form]
        if len(last) == 1 and last[0].width == width and last[0].args[1:] == node.args[1:]:
            yield from (x for x in last if x.params[0].receiver in node.holders)

    def spends_an_order(self, opening: Node) -> bool:
        """Whether all of a value but its masks went through one order, new to the receiver."""
        (receiver,) = opening.holders
        orders, pending = set(), [opening.args[0]]
        while pending:
            term = pending.pop()
            if term.op == "index" and receiver not in term.args[1].holders:
                orders.add(term.args[1])
            elif term.op in ("add", "subtract", "send", "index"):
                pending += term.args[: 1 if term.op in ("send", "index") else 2]
            elif term.op not in ("draw", "constant"):
                return False
        return len(orders) == 1 and self.spends(orders.pop(), receiver)

    def spends(self, order: Node, receiver: str) -> bool:
        """Whether this is a random order that the receiver lacks, and has seen no trace of."""
        if order.op != "permutation" or (order.args[0], receiver) in self.spent:
            return False
        return self.is_secret_key(order.args[0], receiver, 64)

    def spends_decoded(self, order: Node, receiver: str) -> bool:
        return order.op == "decode" and self.spends(order.args[0], receiver)

    def is_secret_key(self, draw: Node, receiver: str, bits: int) -> bool:
        """It must stay unknown, so no message to this receiver may count it as its mask."""
        self.spent.add((draw, receiver))
        return draw.width >= bits and self.is_unknown_draw(draw, receiver)

    def is_unknown_draw(self, node: Node, receiver: str) -> bool:
        return (
            node.op == "draw"
            and node.scope is self.graph
            and not {receiver, *EVERYONE} & node.params[0].holders
        )

    def is_declared(self, node: Node) -> bool:
        """Whether a message is a disclosure of the form that it claims."""
        message: Message = node.params[0]
        origin = _origin(node)
        match message.form:
            case "reveal" if node.is_ring:
                return node in self.openings
            case "reveal":
                return self.may_learn([message.receiver], node)
            case "shuffled":
                return node in self.openings
            case "digest":
                return origin.op == "seal" and message.receiver not in self.digest_holders
            case "verdict":
                return origin.op == "differ" and all(_origin(x).op == "seal" for x in origin.args)
            case "ciphertext":
                return origin.op == "encrypt" and self.is_freshly_seeded(origin, message.receiver)
            case "reply":
                return (
                    origin.op == "evaluate"
                    and self.is_freshly_seeded(origin, message.receiver)
                    and self.may_learn([message.receiver], node)
                )
            case "tags":
                return (
                    origin.op == "tags"
                    and self.may_learn([message.receiver], node, incidentally=True)
                    and self.is_secret_key(origin.args[0], message.receiver, 128)
                    and self.spends_decoded(origin.args[1], message.receiver)
                )
            case "places":
                return origin.op == "places" and self.spends_decoded(
                    origin.args[0], message.receiver
                )
            case "public":
                holders = [x.holders for x in origin.args]
                return origin.op == "numpy" and all(
                    h == EVERYONE or message.receiver in h for h in holders
                )
        return False

    def is_freshly_seeded(self, step: Node, receiver: str) -> bool:
        """Whether a step of encryption has two seeds of its own, the first unknown to the receiver.

        Only the other steps of the same exchange may use them, and each is of another kind.
        """
        for seed in step.args[:2]:
            users = [node.op for node in self.graph.nodes if seed in node.args]
            if seed.op != "draw" or seed.scope is not self.graph or seed.width < 128:
                return False
            if len(set(users)) < len(users) or not set(users) <= _ENCRYPTION:
                return False
        return self.is_unknown_draw(step.args[0], receiver)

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
        is_whole = term.size == message.size and term.width >= message.width
        is_free = (term, receiver) not in self.spent
        return is_whole and is_free and self.is_unknown_draw(term, receiver)
