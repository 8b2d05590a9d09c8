"""Group a party's element-wise work between two rounds into loops with several outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.compiler.schedule import operands
from tercet.expr.items import FUSIBLE
from tercet.ir.graph import Graph, Node

_LARGEST = 64  # Nodes in a loop: a larger one spills registers, and is less likely to repeat.


@dataclass
class Fused:
    nodes: list[Node]
    outputs: set[Node]  # Those that anything outside the loop reads.


def is_fusible(node: Node) -> bool:
    return node.op in FUSIBLE and (node.op != "send" or node.is_ring) and node.size > 0


def is_leaf(node: Node, graph: Graph) -> bool:
    """Whether a value is cheaper to make again in each loop that reads it than to store."""
    if node.op == "view":
        return node.is_ring and len(node.args) == 1 and not any(node.params[0].strides)
    return node.op in ("constant", "unpack") or (node.op == "draw" and node.scope is graph)


def fuse(stage: Sequence[Node], party: str, stored: set[Node]) -> list[Node | Fused]:
    """The stage's loops and other ops, in an order in which they can run."""
    reads = {node: operands(node, party) for node in stage}
    levels = _levels(reads)
    leaders = {node: node for node in stage if is_fusible(node)}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = node = leaders[leaders[node]]
        return node

    # Nodes of one level belong together if one reads the other, or both read the same value.
    readers: dict[tuple[Node, int], Node] = {}
    for node in list(leaders):
        for value in node, *reads[node][: 1 if node.op in ("send", "decode") else None]:
            if value.op != "constant":
                first, second = (
                    leader(readers.setdefault((value, levels[node]), node)),
                    leader(node),
                )
                leaders[second] = first
    steps: list[Node | Fused] = []
    filling: dict[Node, Fused] = {}
    homes: dict[Node, Fused] = {}
    for node in sorted(stage, key=levels.__getitem__):
        if node in leaders:
            loop = filling.get(leader(node))
            if loop is None or len(loop.nodes) == _LARGEST:
                loop = filling[leader(node)] = Fused([], set())
                steps.append(loop)
            loop.nodes.append(node)
            homes[node] = loop
            if node in stored:
                loop.outputs.add(node)
        else:
            steps.append(node)
        for arg in reads[node]:
            if arg in homes and homes[arg] is not homes.get(node):
                homes[arg].outputs.add(arg)
    return steps


def _levels(reads: dict[Node, Sequence[Node]]) -> dict[Node, int]:
    """Loops get even levels and other ops odd ones, above those of all that they read."""
    levels: dict[Node, int] = {}
    for node, args in reads.items():
        highest = max([levels.get(arg, -2) for arg in args], default=-2)
        levels[node] = max(highest + highest % 2, 0) if is_fusible(node) else (highest + 1) | 1
    latest: dict[Node, int] = {}
    for node, args in reversed(reads.items()):  # Then each moves up to its first reader.
        if is_fusible(node) and node in latest:
            levels[node] = latest[node] & -2
        for arg in args:
            latest[arg] = min(latest.get(arg, levels[node]), levels[node])
    return levels
