"""Smooth functions that level off, or turn into a line, at both ends."""

from __future__ import annotations

from tercet.protocols import piecewise, reals
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule

_LOG_2 = 0.6931471805599453


@rule("sigmoid", large=True)
def sigmoid(op: Op, x: Number) -> Number:
    # At the limit it is half a unit from 0 or 1, so no rounding can carry it past them.
    limit = (op.trio.fixed.fractional + 1) * _LOG_2
    result = piecewise.saturating(reals.sigmoid, x, limit, 0, 1)
    return result.known_within(0, 2**result.scale)
