"""Comparisons, selection, and ops on booleans."""

from tercet.protocols import room
from tercet.protocols.bits import Bits
from tercet.protocols.clear import Clear
from tercet.protocols.control import Secret
from tercet.protocols.extremes import larger
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


def _comparable(op: Op, x: Number | Clear, y: Number | Clear) -> list[Number]:
    return room.aligned(op.number(x, y), op.number(y, x), headroom=1, exact=True)


@rule("less", public=True, large=True)
def less(op: Op, x: Number | Clear, y: Number | Clear) -> Bits:
    x, y = _comparable(op, x, y)
    return (x - y).is_negative()


@rule("equal", public=True, large=True)
def equal(op: Op, x: Number | Clear, y: Number | Clear) -> Bits:
    x, y = _comparable(op, x, y)
    return (x - y).is_zero()


@rule("maximum", large=True)
def maximum(op: Op, x: Number, y: Number) -> Number:
    return larger(*_comparable(op, x, y))


@rule("minimum", large=True)
def minimum(op: Op, x: Number, y: Number) -> Number:
    x, y = _comparable(op, x, y)
    return -larger(-x, -y)


@rule("where")
def where(op: Op, condition: Bits, x: Secret, y: Secret) -> Secret:
    if isinstance(x, Number) and isinstance(y, Number):
        if not room.can_align(x, y):  # A guard must not see the elements that are discarded.
            x, y = x.only_where(condition), y.only_where(~condition)
        x, y = room.aligned(x, y, exact=True)
        return x.where(condition, y)
    assert isinstance(x, Bits) and isinstance(y, Bits)
    return condition.choose(x, y)


@rule("logical_and")
def logical_and(op: Op, x: Bits, y: Bits) -> Bits:
    return x & y


@rule("logical_xor")
def logical_xor(op: Op, x: Bits, y: Bits) -> Bits:
    return x ^ y


@rule("logical_not")
def logical_not(op: Op, x: Bits) -> Bits:
    return ~x


@rule("require", elementwise=False)
def require(op: Op, failed: Bits) -> Bits:
    """It joins the guards' digests, so the verdict shows no more than that something failed."""
    failed.refuse(op.trio.check("", op.params[0]))
    return failed


@rule("convert", unrounded=True)
def convert(op: Op, x: Secret) -> Secret:
    """Share a value, or change its dtype where that keeps the value."""
    return Number.from_bits(x) if isinstance(x, Bits) and op.dtype.kind != "b" else x


@rule("mask")
def mask(op: Op, condition: Bits, x: Number) -> Number:
    """A product with a boolean. Unlike `where`, it excuses no failure."""
    return x.only_where(condition)
