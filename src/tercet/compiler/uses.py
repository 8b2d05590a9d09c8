"""How the values of a logical graph are used, which decides how they are lowered."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from tercet.ir.graph import Graph, Node
from tercet.protocols.rules import RULES

_WORTH_A_SUBROUTINE = 6  # A call cannot share rounds with its neighbours, so a few are inlined.

Sides = frozenset[tuple[Node, bool]]  # Conditions of one element, and the values that they need.


def kind_of_use(node: Node) -> Hashable:
    """Ops of one kind can share a subroutine."""
    return node.op, node.params, node.source, node.dtype, tuple(arg.shape for arg in node.args)


def _requires(node: Node) -> bool:
    """Such a node matters even if nothing reads it."""
    return node.op == "require" or (node.op == "loop" and any(map(_requires, node.body.nodes)))


def _opens(node: Node) -> bool:
    if node.op == "loop":
        return any(map(_opens, node.body.nodes))
    return not node.is_secret and any(arg.is_secret for arg in node.args)


class Uses:
    def __init__(self, program: Graph) -> None:
        # For each live node, its users and which operand it is to them. None is a result.
        self.users: dict[Node, list[tuple[Node | None, int]]] = defaultdict(list)
        self.discardable: set[Node] = set()  # It matters only through branches of `where`.
        self.sides: dict[Node, Sides] = {}  # Unless all hold, `where` discards all that it affects.
        self._visit(program, frozenset())
        self._kinds = Counter(kind_of_use(node) for node in self.users if node.is_secret)

    def _visit(self, graph: Graph, outer: Sides) -> None:
        for result in *graph.results, *filter(_requires, graph.nodes):
            self.users[result].append((None, 0))
        for node in reversed(graph.nodes):
            if node not in self.users:
                continue
            self.sides[node] = self._sides(node, outer)
            if node.op == "loop":
                self._visit(node.body, self.sides[node])
            for position, arg in enumerate(node.args):
                self.users[arg].append((node, position))
            if self._is_elementwise(node) and all(
                user and user.is_secret and user.scope is graph
                and ((user.op == "where" and position > 0) or user in self.discardable)
                for user, position in self.users[node]
            ):  # fmt: skip
                self.discardable.add(node)

    def _sides(self, node: Node, outer: Sides) -> Sides:
        """Those that all its uses lie in. It may hold rubbish, so nothing clear lies in any."""
        if not (node.is_secret or node.op == "loop") or _opens(node) or _requires(node):
            return frozenset()
        found = []
        for user, position in self.users[node]:
            found.append(self.sides[user] if user else outer)
            if user and user.op == "where" and position > 0 and user.args[0].size == 1:
                found[-1] |= {(user.args[0], position == 1)}
        return frozenset.intersection(*found)

    @staticmethod
    def _is_elementwise(node: Node) -> bool:
        return node.is_secret and node.op in RULES and RULES[node.op].elementwise

    def is_shared(self, node: Node) -> bool:
        """Whether more than one op, or more than one pass of a loop, reads this value."""
        return len(self.users[node]) > 1

    def is_frequent(self, node: Node) -> bool:
        return self._kinds[kind_of_use(node)] >= _WORTH_A_SUBROUTINE
