"""Run a logical graph on plain arrays, with NumPy's float64 in place of fixed point.

It knows no arithmetic: a secret is made by repeating the NumPy call that the user wrote, so a new
primitive needs nothing here. The steps inside such a call have no value.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tercet.frontend.origins import Origin
from tercet.ir.graph import Graph, Node
from tercet.ir.types import FLOAT64, Array

Step = tuple[Node, Array | None]


class Shadow:
    def __init__(self, origins: Mapping[Node, Origin], inputs: Mapping[str, Array]) -> None:
        self._origins, self._inputs = origins, inputs
        self._values: dict[Node, Array | None] = {}
        self._loops: dict[Node, list[Array | None]] = {}

    def steps(self, graph: Graph) -> Iterator[Step]:
        """Each node and its value, in program order, on every pass of a loop."""
        for node in graph.nodes:
            if node.op == "loop":
                yield from self._loop(node)
                continue
            if node.op == "result":
                self._values[node] = self._loops[node.args[0]][node.params[0]]
            elif node.op != "parameter":
                self._values[node] = self._value(node)
            yield node, self._values[node]

    def adopt(self, node: Node, value: Array) -> None:
        """Go on with this value for the node of the last step."""
        self._values[node] = value

    def _loop(self, node: Node) -> Iterator[Step]:
        body, count = node.params
        carried, rows = len(body.parameters) - 1, []
        carries = [self._values[x] for x in node.args[:carried]]
        for index in range(count):
            if body.is_conditional and not carries[0]:
                break
            self._values.update(zip(body.parameters, [np.asarray(index), *carries], strict=True))
            yield from self.steps(body)
            carries = [self._values[x] for x in body.results[:carried]]
            rows.append([self._values[x] for x in body.results[carried:]])
        rows = rows or [[np.zeros(x.shape, x.dtype) for x in body.results[carried:]]]
        self._loops[node] = carries + [_stacked(column) for column in zip(*rows, strict=True)]

    def _value(self, node: Node) -> Array | None:
        origin = self._origins.get(node)
        nodes = origin.operands if origin else node.args
        operands = [value for x in nodes if (value := self._values[x]) is not None]
        if len(operands) < len(nodes):
            return None
        try:
            if origin:
                value = origin.call(*map(_widened, operands))
            elif (value := self._without_origin(node, operands)) is None:
                return None
        except ValueError, IndexError, ArithmeticError:  # NumPy refuses these values too.
            return None
        return np.asarray(value).astype(node.dtype, copy=False).reshape(node.shape)

    def _without_origin(self, node: Node, operands: Sequence[Array]) -> Any:
        """What clear values do, and what indexing and `tc` record directly."""
        match node.op:
            case "input":
                return self._inputs[node.params[0]]
            case "literal":
                return node.params[0].array
            case "numpy":
                return node.params[0](*operands)
            case "convert" | "narrow" | "admit" | "reveal" | "reshape":
                return operands[0]
            case "decrypt":
                return self._values.get(node.params[0])
            case "take":
                return operands[0].reshape(-1)[operands[1]]
            case "view":
                view, step, _ = node.params
                moved = step * int(operands[1]) if operands[1:] else 0
                return operands[0].reshape(-1)[np.asarray(view.positions() + moved, np.int64)]
            case "concatenate":
                (outer,) = node.params
                return np.hstack([x.reshape(outer, x.size // max(outer, 1)) for x in operands])
        return None


def _widened(x: Array) -> Array:
    return x.astype(FLOAT64, copy=False) if x.dtype.kind == "f" else x


def _stacked(rows: Sequence[Array | None]) -> Array | None:
    known = [row for row in rows if row is not None]
    return np.stack(known) if len(known) == len(rows) else None
