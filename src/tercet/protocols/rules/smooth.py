"""Smooth functions that level off, or turn into a line, at both ends."""

import math

from tercet.expr.maths import reals
from tercet.protocols import piecewise
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule

_LOG_2 = 0.6931471805599453


@rule("sigmoid", large=True)
def sigmoid(op: Op, x: Number) -> Number:
    # At the limit it is half a unit from 0 or 1, so no rounding can carry it past them.
    limit = (op.trio.fixed.fractional + 1) * _LOG_2
    result = piecewise.saturating(reals.sigmoid, x, limit, 0, 1)
    return result.known_within(0, 2**result.scale)


@rule("log_sigmoid", large=True)
def log_sigmoid(op: Op, x: Number) -> Number:
    limit = (op.trio.fixed.fractional + 1) * _LOG_2
    return piecewise.saturating(reals.log_sigmoid, x, limit, x, 0)


@rule("tanh", large=True)
def tanh(op: Op, x: Number) -> Number:
    limit = (op.trio.fixed.fractional + 2) * _LOG_2 / 2
    result = piecewise.saturating(reals.tanh, x, limit, -1, 1)
    return result.known_within(-(2**result.scale), 2**result.scale)


@rule("erf", large=True)
def erf(op: Op, x: Number) -> Number:
    limit = math.sqrt(max((op.trio.fixed.fractional - 2) * _LOG_2, 1))
    result = piecewise.saturating(reals.erf, x, limit, -1, 1)
    return result.known_within(-(2**result.scale), 2**result.scale)


@rule("gelu", large=True)
def gelu(op: Op, x: Number) -> Number:
    return piecewise.saturating(
        reals.gelu, x, math.sqrt(2 * op.trio.fixed.fractional * _LOG_2), 0, x
    )
