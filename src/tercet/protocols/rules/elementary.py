"""Quotients, powers, logarithms and angles."""

from fractions import Fraction

from tercet.expr.maths import reals
from tercet.ir.intervals import Interval
from tercet.ir.types import WIDEST
from tercet.protocols import constants, division, extremes, piecewise, powers, room
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.room import within
from tercet.protocols.rules.registry import Op, rule


@rule("divide", unrounded=True, large=True)
def divide(op: Op, x: Number, y: Number) -> Number:
    return room.finished(division.divide(x, y, op.precision))


@rule("divide_finely", unrounded=True, public=True)
def divide_finely(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    """A small divisor magnifies the rounding of a public operand, as in 1e-9 / sqrt(v)."""
    return divide(op, op.precise(x), op.precise(y))


@rule("root", unrounded=True, large=True)
def root(op: Op, x: Number) -> Number:
    return room.finished(powers.power(x, op.params[0], op.precision))


@rule("whole_power", large=True)
def whole_power(op: Op, x: Number) -> Number:
    return room.finished(powers.whole_power(x, op.params[0], op.precision))


@rule("power", public=True, large=True)
def power(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    if op.exact:
        return powers.integer_power(op.number(x), op.number(y))
    if isinstance(x, Clear) and x.array is not None:  # Even a tiny base has a sizeable logarithm.
        x = constants.with_all_digits(op.trio, x.array)
    return room.finished(powers.real_power(op.precise(x), op.precise(y), op.precision))


@rule("exp", large=True)
def exp(op: Op, x: Number) -> Number:
    return room.finished(powers.exponential(x, op.params[0], op.precision))


@rule("log", unrounded=True, large=True)
def log(op: Op, x: Number) -> Number:
    return room.finished(powers.logarithm(x, op.params[0], op.precision))


def _exponentials(op: Op, x: Number) -> tuple[Number, Number, Number]:
    """Less the largest along the middle axis; their exponentials; and the sum of those."""
    precision = min(op.precision + x.shape[1].bit_length(), powers.FINEST)
    x = room.with_headroom(x, 2, exact=True)
    x = x.exchanged()
    lowered = x - extremes.largest(x)
    lowered = lowered.known_within(lowered.interval.low, 0)
    terms = powers.exponential(lowered, None, precision).rounded(precision + 1)
    terms = terms.replicated()
    total = terms.sum()
    return lowered, terms, total.known_within(1 << total.scale - 1, total.interval.high)


@rule("softmax", elementwise=False, by_rows=True, large=True)
def softmax(op: Op, x: Number) -> Number:
    _, terms, total = _exponentials(op, x)
    inverse = division.divide(Number.public(op.trio, 1), total, op.precision + 1)
    inverse = inverse.rounded(op.precision + 2).known_within(0, 5 << op.precision)
    return room.finished(room.times(terms, inverse, op.precision))


@rule("log_softmax", elementwise=False, by_rows=True, large=True)
def log_softmax(op: Op, x: Number) -> Number:
    lowered, _, total = _exponentials(op, x)
    lowered, log = room.aligned(
        lowered, room.finished(powers.logarithm(total, None, op.precision)), headroom=1
    )
    return lowered - log


@rule("cos", large=True)
def cos(op: Op, x: Number) -> Number:
    """cos(x - params[0] quarter turns). Only the fraction of a turn is ever computed."""
    precision = op.precision + 5
    x = within(x, max(WIDEST - precision, room.least_guard(x) + 2))
    scale = min(max(x.bits, x.scale) + precision, WIDEST)
    turns = x.shares * reals.in_units(reals.in_turns, Fraction(1), scale - x.scale)
    turns -= op.params[0] << scale - 2
    return room.finished(
        piecewise.periodic(reals.cos_of_turns, turns, scale, x.shape, op.precision)
    )


@rule("arctan2", large=True)
def arctan2(op: Op, y: Number, x: Number) -> Number:
    """In the first quadrant it is pi / 4 + arctan((y - x) / (y + x)); the rest are reflections."""
    precision = op.precision + 2
    y, x = (within(z, 78) for z in room.aligned(y, x, exact=True))
    rise, run = extremes.magnitude(y), extremes.magnitude(x)
    divisor = division.Divisor(rise + run, precision)
    limit = 9 << precision - 2
    slope = divisor.into(rise - run, precision).at_scale(precision + 1).known_within(-limit, limit)
    angle = piecewise.evaluate(reals.arctan, slope, Interval(-limit, limit), precision).rounded(
        precision
    )
    pi = reals.in_units(reals.arctan, Fraction(1), precision + 2)
    angle = (angle + Number.public(op.trio, pi >> 2, precision)).only_where(~divisor.parts.is_zero)
    angle = (Number.public(op.trio, pi, precision) - angle).where(x.is_negative(), angle)
    return room.finished((-angle).where(y.is_negative(), angle))
