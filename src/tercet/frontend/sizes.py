"""Sizes that depend on data. Each is a disclosure, and ends a stage of the computation.

The function is first traced whole, with placeholders, to show all that it discloses. Then it is
traced up to each size in turn; that stage runs, and the next trace knows the size.
"""

from typing import Any

import numpy as np

from tercet.frontend.primitives import as_tensor, record
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import DISCLOSING, current, describe
from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.errors import TraceError
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import INT64


class StageEnd(BaseException):
    """Tracing cannot go on until this size is known. A job's own handlers must not catch it."""

    def __init__(self, size: Node, most: int) -> None:
        self.size, self.most = size, most


def disclosed_size(count: Tensor, most: int, what: str) -> int:
    """The value of a clear count, which every party learns."""
    trace = current()
    if count.node not in trace.sizes:
        _require_repeatable(count.node)
        trace.source = user_line()
        size = trace.add(
            "reveal", [count.node], (what,), INT64, (), EVERYONE, fresh_in=trace.program
        )
        if trace.known_sizes is None:
            trace.sizes[count.node] = size, most
        elif len(trace.sizes) < len(trace.known_sizes):
            trace.sizes[count.node] = size, trace.known_sizes[len(trace.sizes)]
        else:
            raise StageEnd(size, most)
    return trace.sizes[count.node][1]


def places_of(mask: Tensor) -> list[Any]:
    """`np.nonzero` of a host's mask."""
    if mask.node.is_secret or not mask.ndim:
        raise TraceError(
            f"selecting by a mask that is {describe(mask.node)} gives a size that depends on "
            "the data; keep the shape, as in np.where(mask, x, 0)"
        )
    with unpinned():
        count = as_tensor(np.sum(mask != 0, dtype=INT64))
    size = disclosed_size(count, mask.size, "how many elements a mask selects")
    calls = (NumpyCall("nonzero", np.nonzero, ((Hole(0),), {}), "", k) for k in range(mask.ndim))
    return [record("numpy", [mask], (call,), INT64, (size,), mask.node.holders) for call in calls]


def _follows_requirement(scope: Graph) -> bool:
    """In a loop that is being traced. A size is found outside the loop, and would overtake it."""
    if scope.parent is None:
        return False
    nodes = (node for graph in scope.graphs() for node in graph.nodes)
    return any(node.op == "require" for node in nodes) or _follows_requirement(scope.parent)


def _require_repeatable(count: Node) -> None:
    """Each stage starts again from the inputs, so nothing before a size may be random or shown."""
    trace = current()
    is_conditional = trace.scope.floor.parent or trace.open_branch is not None
    if count.scope.parent or is_conditional or _follows_requirement(trace.scope):
        raise TraceError(
            "a size cannot depend on the data within a loop or a branch; keep the shape, as in "
            "np.where(mask, x, 0)"
        )
    found, pending = {count}, [count]
    while pending:
        node = pending.pop()
        inside = (
            [x for graph in node.body.graphs() for x in graph.nodes] if node.op == "loop" else []
        )
        if any(x.is_secret or x.op in DISCLOSING for x in (node, *inside)):
            raise TraceError(
                "a size can depend on the data only through a host's own inputs, not through a "
                "secret or a revealed value; keep the shape, or select after the run"
            )
        pending += {arg for arg in node.args if arg not in found}
        found.update(node.args)
