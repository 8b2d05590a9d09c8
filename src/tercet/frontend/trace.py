"""The logical graph under construction, and the rule that says where each op runs."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tercet.ir.errors import TraceError
from tercet.ir.graph import Builder, Node
from tercet.ir.placements import (
    EVERYONE,
    NOBODY,
    Encrypted,
    Holders,
    Placement,
    Replicated,
    Secure,
    common,
    pinned,
    unpinned,
)
from tercet.ir.source import Source

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
DISCLOSING = ("reveal", "keep", "decrypt")
_LINEAR = {
    "convert", "add", "subtract", "negative", "multiply", "mask", "divide", "divide_finely",
    "matmul", "sum", "weighted_sum", "reshape", "view", "take", "concatenate",
    "parameter", "result",
}  # fmt: skip


class Trace(Builder):
    def __init__(self, on: Placement, known_sizes: Sequence[int] | None = None) -> None:
        super().__init__()
        self.on, self.known_sizes = on, known_sizes
        self.sizes: dict[Node, tuple[Node, int]] = {}  # For each count, its disclosure and value.
        self.secure = on if isinstance(on, Secure) else None
        self.parties = dict.fromkeys(on.names)
        self._branches: list[list[Node]] = []
        self.excuses: list[Any] = []  # If one of these flags is set, the present line is not meant.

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

    @contextmanager
    def excused(self, flag: Any) -> Iterator[None]:
        """For code that runs even when its result is not used, and must then require nothing."""
        outer = self.excuses
        self.excuses = outer if flag is False else [*outer, flag]
        try:
            yield
        finally:
            self.excuses = outer

    @property
    def open_branch(self) -> list[Node] | None:
        return self._branches[-1] if self._branches else None

    def add(self, op: str, *args: Any, **keywords: Any) -> Node:
        if op in DISCLOSING and self.scope.parent:  # Hoisted, it would precede the loop's checks.
            keywords.setdefault("fresh_in", self.scope)
        node = super().add(op, *args, **keywords)
        if node.is_secret and isinstance(self.secure, Encrypted) and node.op not in _LINEAR:
            raise not_linear(f"the op {node.op!r}")
        for made in self._branches:
            made.append(node)
        return node

    def join(self, placement: Placement) -> Holders:
        self.parties.update(dict.fromkeys(placement.names))
        if isinstance(placement, Secure):
            if self.secure not in (None, placement):
                raise TraceError("a computation has one placement for secrets; this is a second")
            self.secure = placement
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
        if isinstance(pin := pinned(), Secure):
            self.join(pin)
        if self.secure is None:
            raise TraceError(
                "this op needs secret sharing; use @tc.computation(on=tc.replicated(a, b, c))"
            )
        return NOBODY

    def shared_among(self, use: str) -> Replicated:
        """The placement of a secret, for a use that encryption cannot serve."""
        if not isinstance(self.secure, Replicated):
            raise not_linear(use)
        return self.secure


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


def not_linear(what: str, source: Source | None = None) -> TraceError:
    return TraceError(
        f"{what} cannot be done under encryption, which offers sums, and products with the "
        "evaluator's or public values; reveal the linear part to the owner and finish there, or "
        "use tc.replicated(a, b, c) with a third party",
        source,
    )


def spelled(names: tuple[str, ...]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"
