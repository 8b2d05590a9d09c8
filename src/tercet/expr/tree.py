"""Immutable element-wise expression trees."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tercet.expr.ops import OPS
from tercet.ir.types import BOOL, UINT64


class Expr:
    """One node of a tree. Trees of equal structure are equal, and are computed once."""

    __slots__ = ("_hash", "args", "dtype", "op", "value")

    def __init__(
        self, op: str, args: tuple[Expr, ...], dtype: np.dtype[Any], value: Any = None
    ) -> None:
        self.op, self.args, self.dtype, self.value = op, args, dtype, value
        self._hash = hash((op, args, dtype, value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr) or self._hash != other._hash:
            return False
        # Each pair is compared once: plain recursion is exponential in shared subtrees.
        pending, seen = [(self, other)], set()
        while pending:
            a, b = pending.pop()
            if a is not b and (id(a), id(b)) not in seen:
                if (a.op, a.dtype, a.value, len(a.args)) != (b.op, b.dtype, b.value, len(b.args)):
                    return False
                seen.add((id(a), id(b)))
                pending += zip(a.args, b.args, strict=True)
        return True

    def __add__(self, other: Expr | float) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Expr | float) -> Expr:
        return apply("subtract", self, other)

    def __mul__(self, other: Expr | float) -> Expr:
        return apply("multiply", self, other)

    def __and__(self, other: Expr | int) -> Expr:
        return apply("bitwise_and", self, other)

    def __or__(self, other: Expr | int) -> Expr:
        return apply("bitwise_or", self, other)

    def __xor__(self, other: Expr | int) -> Expr:
        return apply("bitwise_xor", self, other)

    def __lshift__(self, other: Expr | int) -> Expr:
        return apply("shl", self, other)

    def __rshift__(self, other: Expr | int) -> Expr:
        return apply("shr", self, other)

    def __lt__(self, other: Expr | float) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: Expr | float) -> Expr:
        return apply("less_equal", self, other)


def bit_pattern(value: float, dtype: np.dtype[Any]) -> int:
    """Leaves hold bit patterns, so that 0.0 differs from -0.0 and NaN equals itself."""
    if dtype == UINT64:
        return int(value)
    return int.from_bytes(np.array(value, dtype).tobytes(), "little")


def constant(value: float, dtype: np.dtype[Any] = UINT64) -> Expr:
    """A number that is compiled into the code."""
    return Expr("constant", (), dtype, bit_pattern(value, dtype))


def argument(value: float, dtype: np.dtype[Any] = UINT64) -> Expr:
    """A number that is passed at each call, so that the code serves any other too."""
    return Expr("argument", (), dtype, bit_pattern(value, dtype))


def apply(op: str, first: Expr, *rest: Expr | float) -> Expr:
    """An op of `OPS`. A bare number takes the type of the first operand."""
    args = (first, *(x if isinstance(x, Expr) else constant(x, first.dtype) for x in rest))
    return Expr(op, args, BOOL if OPS[op].is_test else first.dtype)


def select(a: Expr, b: Expr | float, condition: Expr) -> Expr:
    return apply("select", a, b, condition)


def cast(x: Expr, dtype: np.dtype[Any]) -> Expr:
    """Convert as C does. A float must lie within an integer type's range."""
    if x.dtype == dtype:
        return x
    return apply("not_equal", x, 0) if dtype == BOOL else Expr("cast", (x,), dtype)


def bitcast(x: Expr, dtype: np.dtype[Any]) -> Expr:
    return x if x.dtype == dtype else Expr("bitcast", (x,), dtype)


def in_order(roots: Iterable[Expr]) -> list[Expr]:
    """Each distinct node of the trees, operands first."""
    done: dict[Expr, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(done)
