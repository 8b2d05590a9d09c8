"""Clear values in the host graph: at one host, mirrored among several, or public."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.disclosures import Check
from tercet.ir.graph import Node
from tercet.ir.intervals import Interval
from tercet.ir.placements import EVERYONE, Holders
from tercet.ir.types import BOOL, FLOAT64, Array, Shape
from tercet.protocols.circuit import Circuit, Message


@dataclass(frozen=True)
class Clear:
    """`bounds` is what follows from the declared bounds. It is checked when the value is shared."""

    node: Node
    bounds: Interval[Fraction] | None = None
    input_name: str = ""  # If this is an input, or some of its elements.
    advice: str = ""  # What to do if a check of it fails, where that is not the usual.
    whole: Clear | None = None  # If this is one of the chunks in which that is shared.

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def array(self) -> Array | None:
        """The value, if it is known at compile time."""
        return self.node.params[0].array if self.node.op == "literal" else None

    @property
    def leading_zeros(self) -> int | None:
        """The most that any element has after the point, if the bounds keep it away from 0."""
        smallest = max(self.bounds.low, -self.bounds.high) if self.bounds else 0
        return math.ceil(1 / smallest).bit_length() if smallest > 0 else None


def integer_range(dtype: np.dtype[Any]) -> Interval[int]:
    return (
        Interval(0, 1)
        if dtype == BOOL
        else Interval(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    )


def holders_in_order(circuit: Circuit, holders: Holders) -> list[str]:
    return [name for name in circuit.parties if holders == EVERYONE or name in holders]


def told(
    circuit: Circuit, x: Node, holders: Holders, form: str, after: tuple[Node, ...] = ()
) -> Node:
    """Have a holder send a clear value to those of `holders` who lack it."""
    if x.holders == EVERYONE:
        return x
    sender = holders_in_order(circuit, x.holders)[0]
    for name in holders_in_order(circuit, holders):
        if name not in x.holders:
            x = circuit.send(x, Message(sender, name, form), after)
    return x


def floats_within(limits: Interval[Fraction]) -> tuple[float, float]:
    """The least and the greatest. The nearest may lie outside, as 2^63 does for 2^63 - 1."""
    low, high = float(limits.low), float(limits.high)
    return (
        low if low >= limits.low else math.nextafter(low, math.inf),
        high if high <= limits.high else math.nextafter(high, -math.inf),
    )


def require_within(
    circuit: Circuit, x: Clear, limits: Interval[Fraction], scale: int | None = None
) -> None:
    """Have the holders check a value in the clear. With a scale, it must not all round to 0."""
    node = x.node
    low: float
    if node.dtype.kind == "f":
        low, high = floats_within(limits)
    else:
        whole = integer_range(node.dtype)
        low, high = max(math.ceil(limits.low), whole.low), min(math.floor(limits.high), whole.high)
        if (low, high) == (whole.low, whole.high):
            return
    _add_check(circuit, node, (low, high, scale), _range_check(circuit, x, low, high))


def any_outside(circuit: Circuit, x: Clear, limits: Interval[Fraction]) -> tuple[Clear, Check]:
    """Whether `require_within` would refuse these floats, as a bit that their holders know."""
    low, high = floats_within(limits)
    call = NumpyCall.of("outside", functools.partial(_outside, low, high), 1, f"({low}, {high})")
    bit = circuit.add("numpy", [x.node], (call,), BOOL, (), x.node.holders)
    return Clear(bit), _range_check(circuit, x, low, high)


def _outside(low: float, high: float, values: Array) -> np.bool:
    return ~np.all((values >= np.float64(low)) & (values <= np.float64(high)))


def _range_check(circuit: Circuit, x: Clear, low: float, high: float) -> Check:
    owners = tuple(holders_in_order(circuit, x.node.holders))
    if x.input_name:
        subject = f"the input {x.input_name!r} of {owners[0]}"
        name, _, part = x.input_name.removesuffix("]").partition("[")  # Of a table or a model.
        bound = f"{{{part!r}: ...}}" if part else "..."
        declared = f'"{name}": tc.Input({owners[0]}, bound={bound})'
        advice = f"declare a bound that holds, as in inputs={{{declared}}}"
    else:
        subject = f"a value that {owners[0]} computed"
        advice = "state its bound with tc.narrow(value, bound), or widen its inputs' bounds"
    condition = (
        f"lie within the bound {high:.10g}"
        if low == -high
        else f"lie within the bounds {low:.10g} to {high:.10g}"
    )
    return Check(owners, subject, condition, x.advice or advice, circuit.source)


def refuse(circuit: Circuit, failed: Node, message: str) -> None:
    """Have the holders of clear booleans stop the run if one is set."""
    owners = tuple(holders_in_order(circuit, failed.holders))
    _add_check(circuit, failed, (0, 0, None), Check(owners, "", message, "", circuit.source))


def _add_check(circuit: Circuit, x: Node, limits: tuple[Any, ...], check: Check) -> None:
    scope = max(x.scope, circuit.scope.floor, key=lambda graph: graph.depth)
    made_before = len(scope.nodes)
    circuit.add("check", [x], (*limits, check), BOOL, x.shape, x.holders)
    if len(scope.nodes) > made_before:
        circuit.clear_checks.append(check)


def require_inputs_visible(circuit: Circuit, x: Node, scale: int) -> None:
    """Refuse an input that would all round to 0, if x is some arrangement of its elements.

    A slice may well be all but zero, and the elements outside it need not be finite or within any
    bound. So the test is on one number, which stands for the whole input.
    """
    pending, seen = [x], {x}
    while pending:
        node = pending.pop()
        if node.op == "input" and node.size:
            call = NumpyCall("peak", _peak, ((Hole(0), 2.0**-scale), {}), f"scale={scale}")
            peak = circuit.add("numpy", [node], (call,), FLOAT64, (), node.holders)
            check = _range_check(circuit, Clear(peak, input_name=node.params[0]), -1.0, 1.0)
            check = check._replace(condition="not be so small that all of it is shared as zero")
            _add_check(circuit, peak, (-1.0, 1.0, scale), check)
        elif node.op in ("view", "reshape", "take", "concatenate"):
            pending += [arg for arg in node.args if arg.dtype.kind == "f" and arg not in seen]
            seen.update(node.args)


def _peak(values: Array, unit: float) -> float:
    """The largest magnitude, up to one unit. Nearly always the first few elements settle it."""
    for part in values.flat[:1024], values:
        if (peak := float(np.fmax.reduce(np.abs(part), None, initial=0))) >= unit:
            return unit
    return peak
