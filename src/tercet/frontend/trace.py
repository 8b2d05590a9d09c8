"""The logical graph under construction, and the rule that says where each op runs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tercet.ir.errors import TraceError
from tercet.ir.graph import Builder, Node
from tercet.ir.placements import (
    EVERYONE,
    NOBODY,
    Holders,
    Placement,
    Replicated,
    common,
    pinned,
    unpinned,
)

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Trace(Builder):
    def __init__(self, on: Placement) -> None:
        super().__init__()
        self.on = on
        self.replicated = on if isinstance(on, Replicated) else None
        self.parties = dict.fromkeys(on.names)
        self._branches: list[list[Node]] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with unpinned():
                yield
        finally:
            self.program.is_open = False
            _current.reset(token)

    @contextmanager
    def branch(self) -> Iterator[list[Node]]:
        """Collects the values that the block makes, or makes again."""
        self._branches.append(made := list[Node]())
        try:
            yield made
        finally:
            self._branches.pop()

    def add(self, *args: Any, **keywords: Any) -> Node:
        node = super().add(*args, **keywords)
        for made in self._branches:
            made.append(node)
        return node

    def join(self, placement: Placement) -> Holders:
        self.parties.update(dict.fromkeys(placement.names))
        if isinstance(placement, Replicated):
            if self.replicated not in (None, placement):
                raise TraceError("a computation has one replicated placement, and this is a second")
            self.replicated = placement
        return placement.holders

    def place(self, operands: Iterable[Node]) -> Holders:
        """Who will hold the result of an op on these operands. NOBODY means that it is secret."""
        nodes = list(operands)
        holders = functools.reduce(common, (node.holders for node in nodes), EVERYONE)
        if pin := pinned():
            wanted = self.join(pin)
            if common(holders, wanted) != wanted:
                unseen = next(node for node in nodes if common(node.holders, wanted) != wanted)
                raise TraceError(
                    f"{describe(unseen)} cannot be used at {' and '.join(pin.names)}; leave the "
                    f"`with` block, or show it first: x = tc.reveal(x, to={spelled(pin.names)})"
                )
            return wanted
        return holders or self.secret()

    def secret(self) -> Holders:
        if isinstance(pin := pinned(), Replicated):
            self.join(pin)
        if self.replicated is None:
            raise TraceError(
                "this op needs secret sharing; use @tc.computation(on=tc.replicated(a, b, c))"
            )
        return NOBODY


def is_tracing() -> bool:
    return _current.get() is not None


def current() -> Trace:
    if (trace := _current.get()) is None:
        raise TraceError("this works only inside a function that is marked @tc.computation")
    return trace


def describe(node: Node) -> str:
    if node.is_secret:
        return "a secret value"
    if node.holders == EVERYONE:
        return "a value that only a run computes"
    return f"a value of {' and '.join(sorted(node.holders))}"


def spelled(names: tuple[str, ...]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"
