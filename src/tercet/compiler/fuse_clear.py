"""Fuse a host's element-wise NumPy calls into `map` nodes, which each run as one loop.

A call joins the loop of its readers if they are all in one, so nothing is computed twice. Slices,
transpositions and broadcasts of what a loop reads become strides, and are not copied.
"""

from collections import defaultdict

import numpy as np

from tercet.compiler.clear_trees import tree_of
from tercet.expr.loop import load
from tercet.expr.tree import Expr
from tercet.ir.graph import Graph, Node
from tercet.ir.views import View

_WORTH_COMPILING = 256  # Elements in a run. With fewer, NumPy is done before LLVM has started.
_LARGEST = 64  # Calls in a loop.


def fuse_clear(program: Graph) -> None:
    graphs = program.graphs()
    passes = dict.fromkeys(graphs, 1)
    readers: dict[Node, list[Node | None]] = defaultdict(list)
    for graph in reversed(graphs):
        for node in graph.results:
            readers[node].append(None)
        for node in graph.nodes:
            if node.op in ("loop", "call"):
                passes[node.body] = passes[graph] * node.params[1]
            for arg in node.args:
                readers[arg].append(node)
    for graph in graphs:
        calls = [x for x in graph.nodes if x.size * passes[graph] >= _WORTH_COMPILING]
        absorbed: set[Node] = set()
        for members in _loops([x for x in calls if _is_mappable(x)], readers):
            _fuse(members)
            absorbed.update(members[:-1])
        graph.nodes = [node for node in graph.nodes if node not in absorbed]


def _is_mappable(node: Node) -> bool:
    if node.op != "numpy":
        return False
    operands = [load(slot, arg.dtype) for slot, arg in enumerate(node.args)]
    return tree_of(node.params[0], operands, node.dtype) is not None


def _loops(calls: list[Node], readers: dict[Node, list[Node | None]]) -> list[list[Node]]:
    """The calls of each loop, in order. Only the last one is stored."""
    ends: dict[Node | None, Node] = {}
    loops: dict[Node, list[Node]] = defaultdict(list)
    for node in reversed(calls):
        end, *others = {ends.get(reader) for reader in readers[node]} or {None}
        joins = end and (end.size, end.holders) == (node.size, node.holders) and not others
        ends[node] = end if end and joins and len(loops[end]) < _LARGEST else node
        loops[ends[node]].append(node)
    return [members[::-1] for members in loops.values()]


def _fuse(members: list[Node]) -> None:
    end, trees = members[-1], dict[Node, Expr]()
    slots: dict[tuple[Node, View], int] = {}

    def read(node: Node) -> Expr:
        if node in trees:
            return trees[node]
        base, view = _strided(node)
        view = view.then(lambda array: np.broadcast_to(array, end.shape))
        return load(slots.setdefault((base, view), len(slots)), node.dtype)

    for node in members:
        tree = tree_of(node.params[0], list(map(read, node.args)), node.dtype)
        assert tree is not None
        trees[node] = tree
    end.op, end.args = "map", tuple(base for base, _ in slots)
    end.params = (trees[end], tuple(view for _, view in slots))


def _strided(node: Node) -> tuple[Node, View]:
    """A value as a view of one that is stored."""
    if node.op == "view" and len(node.args) == 1:
        return node.args[0], node.params[0]
    if node.op == "reshape":
        base, view = _strided(node.args[0])
        if reshaped := view.reshaped(node.shape):
            return base, reshaped
    return node, View.of(node.shape)
