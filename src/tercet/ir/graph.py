"""The graph that serves both levels: the user's logical program and the parties' host program."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, NOBODY, Holders
from tercet.ir.source import NOWHERE, Source
from tercet.ir.types import BOOL, RING, WIDEST, Shape


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One value, and the op that makes it. Numbers rise in program order."""

    op: str
    args: tuple[Node, ...]
    params: tuple[Any, ...]
    dtype: np.dtype[Any]
    shape: Shape
    holders: Holders
    source: Source
    scope: Graph
    number: int
    size: int
    width: int = WIDEST  # Of a RING value: how many of its low bits the program needs.

    @property
    def is_secret(self) -> bool:
        return self.holders == NOBODY

    @property
    def is_ring(self) -> bool:
        return self.dtype is RING

    @property
    def body(self) -> Graph:
        """The graph that a `loop` repeats or a `call` runs."""
        graph: Graph = self.params[0]
        return graph

    def __repr__(self) -> str:
        return f"%{self.number}"


@dataclass(eq=False, repr=False)
class Graph:
    """A program, a function or a loop body. Only a loop body has a parent, and may read it.

    A `loop` node has the params (body, count) and the args (initial carries..., values read from
    outside...). Its body has the parameters (index, carries...) and the results (carries...,
    values to stack...). A `result` node picks one result of a loop or call.

    A conditional body runs only while its first carry is true, so nothing is hoisted out of it.
    """

    parent: Graph | None = None
    nodes: list[Node] = field(default_factory=list)
    parameters: list[Node] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)
    is_open: bool = True
    is_conditional: bool = False

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.root: Graph = self.parent.root if self.parent else self
        self.floor: Graph = self.parent.floor if self.parent and not self.is_conditional else self

    @property
    def condition(self) -> Node | None:
        return self.parameters[1] if self.is_conditional else None

    def captured(self) -> list[Node]:
        """The outer values that this body reads."""
        read = itertools.chain(*(node.args for node in self.nodes), self.results)
        return list(dict.fromkeys(node for node in read if node.scope is not self))

    def graphs(self) -> list[Graph]:
        """This graph and all that it runs, each once, a body before its first user."""
        found: dict[Graph, None] = {}
        for node in self.nodes:
            if node.op in ("loop", "call") and node.body not in found:
                found.update(dict.fromkeys(node.body.graphs()))
        return [*found, self]


class Builder:
    """Adds nodes to a graph. Equal nodes are merged, and loop-invariant ones are hoisted."""

    def __init__(self) -> None:
        self.program = self.scope = Graph()
        self.source = NOWHERE
        self._known: dict[tuple[Any, ...], Node] = {}
        self._numbers = itertools.count()

    def add(
        self,
        op: str,
        args: Sequence[Node],
        params: tuple[Any, ...],
        dtype: np.dtype[Any],
        shape: Shape,
        holders: Holders,
        *,
        fresh_in: Graph | None = None,
    ) -> Node:
        """Make a node. One that is `fresh_in` a scope is never merged and never hoisted."""
        args = tuple(args)
        scope = self.scope.floor
        for arg in args:
            if arg.scope is not scope:
                self.require_visible(arg)
                scope = arg.scope if arg.scope.depth > scope.depth else scope
        key = (op, args, params, dtype, shape, holders, scope)
        if fresh_in is None and (known := self._known.get(key)) is not None:
            return known
        scope, number = fresh_in or scope, next(self._numbers)
        node = Node(
            op, args, params, dtype, shape, holders, self.source, scope, number, math.prod(shape)
        )
        scope.nodes.append(node)
        if fresh_in is None:
            self._known[key] = node
        return node

    def require_visible(self, node: Node) -> None:
        if not node.scope.is_open or node.scope.root is not self.scope.root:
            raise TraceError(
                f"this value was made at {node.source}, in a loop or computation that has ended; "
                "return it from there instead"
            )

    @contextmanager
    def inside(self, graph: Graph) -> Iterator[Graph]:
        """Build the body of a loop or function."""
        outer, self.scope = self.scope, graph
        try:
            yield graph
        finally:
            graph.is_open, self.scope = False, outer

    def parameter(self, dtype: np.dtype[Any], shape: Shape, holders: Holders) -> Node:
        node = self.add("parameter", (), (), dtype, shape, holders, fresh_in=self.scope)
        self.scope.parameters.append(node)
        return node

    def loop(
        self, body: Graph, count: int, initial: Sequence[Node], after: Sequence[Node] = ()
    ) -> Node:
        """Repeat a finished body."""
        args = (*initial, *body.captured(), *after)
        return self.add("loop", args, (body, count), BOOL, (), EVERYONE, fresh_in=self.scope)

    def call(self, body: Graph, args: Sequence[Node]) -> Node:
        return self.add("call", args, (body, 1), BOOL, (), EVERYONE, fresh_in=self.scope)

    def results(self, run: Node) -> list[Node]:
        """Those of a call; or a loop's last carries, then the values that it stacked."""
        body, count = run.params
        carries, results = body.parameters[1:] if run.op == "loop" else body.results, []
        for k, x in enumerate(body.results):
            shape = (count * x.size,) if x.is_ring else (count, *x.shape)
            if k < len(carries):
                x, shape = carries[k], carries[k].shape
            results.append(self.add("result", (run,), (k,), x.dtype, shape, x.holders))
        return results
