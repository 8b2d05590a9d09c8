"""Into and out of the replicated placement: sharing a clear value, and revealing a secret."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.ir.graph import Node
from tercet.ir.intervals import Interval, around_zero, signed_bits
from tercet.ir.placements import common
from tercet.ir.types import BOOL, WIDEST
from tercet.protocols import constants
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Local
from tercet.protocols.clear import (
    Clear,
    any_outside,
    integer_range,
    require_inputs_visible,
    require_within,
)
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive, Boolean, Shares
from tercet.protocols.trio import Trio


def share(trio: Trio, x: Clear, scale: int | None = None) -> Number | Bits:
    """Encode and check a clear value. Its holder's copy is a part like any other."""
    circuit, node = trio.circuit, x.node
    if node.dtype == BOOL:
        flags = circuit.derive("encode", [node], (0, 1), node.size)
        return Bits(_brought_in(Boolean, trio, flags.planes([0])), node.shape)
    if (array := x.array) is not None:
        return constants.encoded(trio, array, scale)
    scale, limits = _checked(trio, x, scale)
    interval = Interval(math.floor(limits.low * 2**scale), math.ceil(limits.high * 2**scale))
    units = circuit.derive("encode", [node], (scale, signed_bits(interval)), node.size)

    def owner_check(bound: Fraction) -> None:
        advice = "the ring cannot hold more in this op; scale it down, or use a wider tc.fixed(...)"
        require_within(circuit, replace(x.whole or x, advice=advice), around_zero(bound))

    return Number(_brought_in(Additive, trio, units), node.shape, scale, interval, owner_check)


def _checked(trio: Trio, x: Clear, scale: int | None) -> tuple[int, Interval[Fraction]]:
    """Its scale and limits. A chunk is checked with its whole, so a refusal does not locate it."""
    x = x.whole or x
    circuit, node, fixed = trio.circuit, x.node, trio.fixed
    if node.dtype.kind == "f":
        scale = fixed.fractional if scale is None else scale
        limits = x.bounds or around_zero(Fraction(2**fixed.integral))
        limits = limits.clipped(around_zero(Fraction(2) ** (WIDEST - 4 - scale)))
    else:
        scale, whole = 0, integer_range(node.dtype)
        limits = Interval(Fraction(whole.low), Fraction(whole.high))
        limits = x.bounds.clipped(limits) if x.bounds else limits
    is_input = node.op == "input"
    if trio.taken is not None and node.dtype.kind == "f" and not x.input_name:
        # Its holder need not know whether this side of a branch counts, so it shares its finding.
        outside, check = any_outside(circuit, x, limits)
        failed = share(trio, outside)
        assert isinstance(failed, Bits)
        failed.refuse(trio.check(check.subject, check.condition, check.advice))
    else:
        require_within(circuit, x, limits, scale if is_input else None)
    if node.dtype.kind == "f" and not is_input:
        require_inputs_visible(circuit, node, scale)
    return scale, limits


def _brought_in[Kind: Shares](kind: type[Kind], trio: Trio, x: Local) -> Kind:
    """An owner outside the three sends x - s02 - s12 to P0 and P1, who each lack one mask."""
    if x.size == 0 or common(x.holders, trio.all):
        return kind(trio, x.size, [x])
    circuit, owner = trio.circuit, frozenset([min(x.holders)])
    rest, first = circuit.hide(x, trio.at02 | owner, [], kind.minus)
    rest, second = circuit.hide(rest, trio.at12 | owner, trio.names[:2], kind.minus)
    return kind(trio, x.size, [rest, first, second])


def reveal(x: Number | Bits, receivers: Sequence[str], dtype: np.dtype[Any]) -> Node:
    """The clear value at each receiver, once every guard so far has passed."""
    circuit, decoded = x.trio.circuit, []
    for name in receivers:
        if isinstance(x, Bits):
            units, params = opened(x.without_padding(), name, "reveal").unpack(x.size), (0, 2)
        else:
            units, params = opened(x.shares, name, "reveal"), (x.scale, signed_bits(x.interval))
        waits = x.trio.verdicts.settle()  # The receiver may hold every part already.
        args, holder = [units.node, *waits], frozenset([name])
        decoded.append(circuit.add("decode", args, params, dtype, x.shape, holder))
    return circuit.add("either", decoded, (), dtype, x.shape, frozenset(receivers))


def opened(x: Shares, receiver: str, form: str) -> Local:
    """Send the receiver the sum of the parts that it lacks, which the value itself implies.

    Where it takes two senders, they mask their summands with a value that only they know. An
    outside receiver always gets two such summands, since it holds no part to hide the others.
    """
    trio, after = x.trio, x.trio.verdicts.settle()
    if receiver not in trio.all:
        x = x.dealt()
    first, second = [name for name in trio.names if name != receiver][:2]
    held = x.total(*(at for at in x.parts if receiver in at))
    missing = [at for at in x.parts if receiver not in at]
    if not missing:
        return held
    for sender in first, second:
        if receiver in trio.all and all(sender in at for at in missing):
            return held.combine(x.plus, x.total(*missing).send(receiver, form, sender, after))
    mask = trio.circuit.draw(frozenset([first, second]), x.size)
    one = x.total(*(at for at in missing if first in at)).combine(x.minus, mask)
    other = x.total(*(at for at in missing if first not in at)).combine(x.plus, mask)
    one = one.send(receiver, "masked", first, after)
    return held.combine(x.plus, one).combine(x.plus, other.send(receiver, form, second, after))
