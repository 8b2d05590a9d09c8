"""A loop is lowered once, so each carry needs one scale and one interval for all passes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tercet.compiler import bounds
from tercet.ir.graph import Node
from tercet.ir.intervals import around_zero
from tercet.protocols import room
from tercet.protocols.bits import Bits
from tercet.protocols.clear import (
    Clear,
    integer_range,
)
from tercet.protocols.control import Value
from tercet.protocols.numbers import Number
from tercet.protocols.rules.arithmetic import guard_bits


class Carry(NamedTuple):
    start: Value  # The first value, with the interval for all passes.
    guard_bits: int = 0

    def renewed(self, value: Value) -> Value:
        """The value for the next pass, in the form of the first."""
        start = self.start
        if not (isinstance(value, Number) and isinstance(start, Number)):
            return value
        value = room.finished(value)
        value = room.with_headroom(value, start.scale - value.scale, exact=True)
        value = value.at_scale(start.scale)
        if not value.interval <= start.interval:
            advice = "give a loop's carry another bound by returning tc.narrow(value, bound)"
            value = value.guarded(self.guard_bits, advice)
        return value


def carry_of(start: Value, dtype: np.dtype[Any], last: Node) -> Carry:
    """`last` is what the body returns for it. A `narrow` there replaces the type's bound."""
    if isinstance(start, Clear):
        return Carry(Clear(start.node, bounds.of_dtype(dtype)))
    if isinstance(start, Bits):
        return Carry(start)
    fixed, is_float = start.trio.fixed, dtype.kind == "f"
    scale = fixed.fractional if is_float else 0
    start = room.with_headroom(room.finished(start), max(scale - start.scale, 0) + 3)
    start = replace(start.at_scale(scale), owner_check=None)
    if last.op == "narrow":
        bits = min(guard_bits(last.params[0], scale), room.LOOSEST_GUARD)
    elif is_float:
        bits = max(fixed.integral + scale, (start.interval.magnitude - 1).bit_length())
    else:
        return Carry(replace(start, interval=integer_range(dtype)), 64)
    interval = start.interval | around_zero(3 << bits)
    interval = interval if is_float else interval.clipped(integer_range(dtype))
    return Carry(replace(start, interval=interval), bits)
