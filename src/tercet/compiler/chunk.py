"""Turn work on very large secrets into loops over chunks of rows, so that scratch memory is flat.

A stage ends in one op, and takes in each op before it that only the stage reads. Its results are
stacked; or, if it reduces the rows, the chunks' partial results are, and are then pooled.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from tercet.compiler.uses import Uses
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE
from tercet.ir.types import BOOL, INT64, RING, Shape
from tercet.ir.views import View
from tercet.protocols.rules import RULES

LARGEST_WHOLE = 2**21  # Elements. Each chunk repeats the rounds, so smaller values are left whole.
CHUNK = 2**19
_EXACT = ("reshape", "convert", "add", "subtract", "negative")  # They round nothing.
_SPREADS = ("variance", "standard_deviation")
_POOLED = ("sum", "max", "min", *_SPREADS)


@dataclass
class _Stage:
    end: Node
    rows: int  # It divides the first long axis of all that is cut.
    members: set[Node]


def chunk(program: Graph) -> None:
    graphs = program.graphs()
    if all(node.size <= LARGEST_WHOLE for graph in graphs for node in graph.nodes):
        return
    uses = Uses(program)
    numbers = itertools.count(max(node.number for graph in graphs for node in graph.nodes) + 1)
    for graph in graphs:
        for stage in _stages(graph, uses):
            writer = _Writer(stage, numbers)
            last = writer.write()
            position = graph.nodes.index(end := stage.end)
            graph.nodes[position:position] = writer.nodes
            end.op, end.args, end.params = "reshape", (last,), ()


def _stages(graph: Graph, uses: Uses) -> list[_Stage]:
    stages: list[_Stage] = []
    taken: set[Node] = set()
    for end in reversed(graph.nodes):
        if end not in uses.users or end in taken or not (_cut(end) or _is_pooled(end)):
            continue
        if max(x.size for x in (end, *end.args)) <= LARGEST_WHOLE or end in uses.discardable:
            continue
        if end.op == "narrow" and end in graph.results:  # Its loop reads a carry's bound from it.
            continue
        stage = _Stage(end, _lead(end.args[0] if _is_pooled(end) else end), {end})
        for node in reversed(graph.nodes[: graph.nodes.index(end)]):
            _absorb(stage, node, uses)
        read = [(x, arg) for x in stage.members for arg in x.args if arg not in stage.members]
        for member, arg in read:
            stage.rows = math.gcd(stage.rows, _lead(arg)) if _is_cut(member, arg) else stage.rows
        if (
            stage.rows > 2
            and not all(map(_is_free, stage.members))
            and not any(arg in uses.discardable for _, arg in read)  # Its failures must follow it.
            and not any(arg.op == "literal" and _is_cut(x, arg) for x, arg in read)
        ):
            stages.append(stage)
            taken |= stage.members
    return stages


def _absorb(stage: _Stage, node: Node, uses: Uses) -> None:
    """All uses of a value must see one rounding, so only an exact one is made in two stages."""
    users = [user for user, _ in uses.users.get(node, ())]
    inside = [user for user in users if user and user in stage.members]
    if not (inside and _cut(node) and all(_is_cut(user, node) for user in inside)):
        return
    rows = math.gcd(stage.rows, _lead(node))
    if (len(inside) == len(users) or _is_exact(node)) and node.size <= rows * CHUNK:
        stage.members.add(node)
        stage.rows = rows


def _is_free(node: Node) -> bool:
    """Whether it sends nothing. An integer is compared with the ends of its dtype."""
    return node.op == "reshape" or (node.op in _EXACT and node.dtype.kind == "f")


def _is_exact(node: Node, depth: int = 8) -> bool:
    if not node.is_secret:
        return True
    return depth > 0 and node.op in _EXACT and all(_is_exact(x, depth - 1) for x in node.args)


def _axis(shape: Shape) -> int:
    return next((axis for axis, length in enumerate(shape) if length > 1), len(shape))


def _lead(node: Node) -> int:
    return (*node.shape, 1)[_axis(node.shape)]


def _cut(node: Node) -> bool:
    """Whether a stretch of its rows depends only on that stretch of its operands' rows."""
    if not node.is_secret or node.op not in RULES or node.size < 2:
        return False
    rule = RULES[node.op]
    return rule.elementwise or node.op == "reshape" or (rule.by_rows and node.shape[0] > 1)


def _is_pooled(node: Node) -> bool:
    """Whether it reduces the first long axis of its operand."""
    return node.is_secret and node.op in _POOLED and _axis(node.args[0].shape) == 1


def _is_cut(user: Node, operand: Node) -> bool:
    """Not so if it is broadcast along the rows."""
    if not RULES[user.op].elementwise:
        return True
    return len(operand.shape) - _axis(operand.shape) == len(user.shape) - _axis(user.shape)


def _stored(node: Node) -> tuple[Node, View]:
    """Where a value's elements lie. A chunk of a view reads its base, so it is never made whole."""
    if node.op == "view" and node.is_secret and len(node.args) == 1:
        view: View = node.params[0]
        if view.shape == node.shape and view.strides[_axis(view.shape)] >= 0:
            return node.args[0], view
    return node, View.of(node.shape)


class _Writer:
    """Writes a stage twice: as the body of a loop, and for the rows that are left over."""

    def __init__(self, stage: _Stage, numbers: Iterator[int]) -> None:
        self.stage, self.numbers, self.nodes = stage, numbers, list[Node]()
        self.end = end = stage.end
        widest = max(x.size for member in stage.members for x in (member, *member.args))
        self.height = min(max(CHUNK * stage.rows // widest, 1), stage.rows // 2)
        self.body, self.outside = Graph(end.scope, is_open=False), end.scope

    def write(self) -> Node:
        end, body, (passes, left_over) = self.end, self.body, divmod(self.stage.rows, self.height)
        index = self.add(body, end, "parameter", (), (), dtype=INT64, holders=EVERYONE)
        body.parameters, body.results = [index], self.results(body, 0, self.height, index)
        loop = self.add(
            self.outside, end, "loop", body.captured(), (), dtype=BOOL, holders=EVERYONE
        )
        loop.params = (body, passes)
        pieces = [
            [self.add(self.outside, x, "result", [loop], (passes, *x.shape), params=(k,))]
            for k, x in enumerate(body.results)
        ]
        if left_over:
            rest = self.results(self.outside, passes * self.height, left_over, None)
            pieces = [[*piece, x] for piece, x in zip(pieces, rest, strict=True)]
        if not _is_pooled(end):
            return self.joined(pieces[0], end.shape)
        shape = (1, passes + bool(left_over), end.shape[2])
        partials = [self.joined(each, shape) for each in pieces]
        if end.op not in _SPREADS:
            return self.add(self.outside, end, end.op, partials, end.shape)
        each = end.args[0].shape[1] // self.stage.rows
        params = (*end.params, each * self.height, each * left_over, end.op == "variance")
        return self.add(self.outside, end, "pooled_spread", partials, end.shape, params=params)

    def results(self, scope: Graph, start: int, height: int, index: Node | None) -> list[Node]:
        rows, made = self.stage.rows, dict[Node, Node]()

        def shape_of(node: Node) -> Shape:
            axis = _axis(node.shape)
            return (*node.shape[:axis], node.shape[axis] // rows * height, *node.shape[axis + 1 :])

        def operand(user: Node, node: Node) -> Node:
            if _is_cut(user, node) and node not in made:
                base, whole = _stored(node)
                each = whole.strides[_axis(node.shape)] * (_lead(node) // rows)
                view = View(shape_of(node), whole.strides, whole.offset + start * each)
                params = (view, height * each, rows // height - 1) if index else (view, 0, 0)
                args, op = [base, index] if index else [base], "view" if node.is_secret else "chunk"
                made[node] = self.add(scope, node, op, args, view.shape, params=params)
                made[node].source = user.source
            return made[node] if _is_cut(user, node) else node

        *members, end = (x for x in self.outside.nodes if x in self.stage.members)
        for node in members:
            args = [operand(node, arg) for arg in node.args]
            made[node] = self.add(scope, node, node.op, args, shape_of(node), params=node.params)
        args = [operand(end, arg) for arg in end.args]
        if _is_pooled(end):
            return self.partials(scope, *args)
        return [self.add(scope, end, end.op, args, shape_of(end), params=end.params)]

    def partials(self, scope: Graph, rows: Node) -> list[Node]:
        """What one chunk gives to the pool. A sum typed `RING` is exact, and need fit no dtype."""
        end = self.end
        if end.op in _SPREADS:
            count = (Fraction(rows.shape[1]),)
            spread = self.add(scope, end, "standard_deviation", [rows], end.shape, params=count)
            return [spread, self.add(scope, end, "sum", [rows], end.shape, dtype=RING)]
        dtype = RING if end.op == "sum" and end.dtype.kind != "f" else end.dtype
        return [self.add(scope, end, end.op, [rows], end.shape, dtype=dtype, params=end.params)]

    def joined(self, pieces: Sequence[Node], shape: Shape) -> Node:
        if len(pieces) == 1:
            return self.add(self.outside, pieces[0], "reshape", pieces, shape)
        return self.add(self.outside, pieces[0], "concatenate", pieces, shape, params=(1,))

    def add(
        self, scope: Graph, like: Node, op: str, args: Sequence[Node], shape: Shape, **others: Any
    ) -> Node:
        others = {"params": (), "number": next(self.numbers), "size": math.prod(shape), **others}
        node = replace(like, op=op, args=tuple(args), shape=shape, scope=scope, **others)
        (self.nodes if scope is self.outside else scope.nodes).append(node)
        return node
