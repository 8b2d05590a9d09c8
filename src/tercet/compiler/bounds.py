"""The bounds of a clear value that follow from the bounds of its operands.

Nothing relies on them unchecked: a value is checked against its bounds when it is shared.
"""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.ir.calls import NumpyCall
from tercet.ir.graph import Node
from tercet.ir.intervals import Interval, around_zero
from tercet.ir.types import Array
from tercet.protocols.clear import Clear, integer_range

Bounds = Interval[Fraction]

_ZERO, _UNIT = around_zero(Fraction(0)), around_zero(Fraction(1))
_CHANCE = Interval(Fraction(0), Fraction(1))


def of_array(values: Array) -> Bounds | None:
    if values.size == 0:
        return _ZERO
    if not np.isfinite(values).all():
        return None
    return Interval(Fraction(values.min().item()), Fraction(values.max().item()))


def of_dtype(dtype: np.dtype[Any]) -> Bounds | None:
    if dtype.kind not in "biu":
        return None
    whole = integer_range(dtype)
    return Interval(Fraction(whole.low), Fraction(whole.high))


def hull(bounds: Sequence[Bounds | None]) -> Bounds | None:
    known = [each for each in bounds if each]
    return functools.reduce(operator.or_, known) if len(known) == len(bounds) else None


def _divide(x: Bounds, y: Bounds) -> Bounds | None:
    return None if y >= _ZERO else x * Interval(1 / y.high, 1 / y.low)


def _maximum(x: Bounds, y: Bounds) -> Bounds:
    return Interval(max(x.low, y.low), max(x.high, y.high))


def _whole(x: Bounds) -> Bounds:
    return Interval(Fraction(math.floor(x.low)), Fraction(math.ceil(x.high)))


def _power(x: Bounds, y: Bounds) -> Bounds | None:
    if x <= _UNIT and y.low >= 0:
        return _UNIT
    return around_zero(x.magnitude ** int(y.low)) if y.low == y.high and y.low in range(9) else None


_ELEMENTWISE: dict[str, Callable[..., Bounds | None]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "divide": _divide,
    "power": _power,
    "square": Interval.squared,
    "absolute": lambda x: Interval(Fraction(0), x.magnitude),
    "maximum": _maximum,
    "minimum": lambda x, y: -_maximum(-x, -y),
    "clip": lambda x, low, high: -_maximum(-_maximum(x, low), -high),
    "where": lambda _, x, y: x | y,
    "remainder": lambda _, y: y | _ZERO,
    "floor_divide": lambda x, y: (quotient := _divide(x, y)) and _whole(quotient),
    **dict.fromkeys(["floor", "ceil", "trunc", "rint"], _whole),
}
_OF_FIRST: dict[str, Callable[[Bounds, int], Bounds]] = {  # With the elements to a result.
    "sum": lambda x, count: x.times(Fraction(count)),
    "var": lambda x, _: Interval(Fraction(0), 2 * x.magnitude**2),
    "std": lambda x, _: Interval(Fraction(0), 2 * x.magnitude),
    **dict.fromkeys(["mean", "max", "min", "median", "sort", "astype"], lambda x, _: x),
}
_ALWAYS = {
    **dict.fromkeys(["sin", "cos", "tanh", "erf", "sign"], _UNIT),
    **dict.fromkeys(["sigmoid", "softmax"], _CHANCE),
}


def of_call(node: Node, operands: Sequence[Clear]) -> Bounds | None:
    bounds, limits = _unrounded(node, operands), of_dtype(node.dtype)
    if bounds is None or bounds.magnitude > 2**200:
        return limits
    if limits:  # NumPy's integers wrap.
        return _whole(bounds) if bounds <= limits and node.dtype.kind != "b" else limits
    return widened(bounds, node.dtype)


def widened(bounds: Bounds, dtype: np.dtype[Any]) -> Bounds:
    """With room for floating-point error."""
    if dtype.kind != "f":
        return bounds
    slack = Fraction(2**-30 if dtype.itemsize == 8 else 2**-8)
    low, high = bounds.low - abs(bounds.low) * slack, bounds.high + abs(bounds.high) * slack
    return Interval(Fraction(float(low)), Fraction(float(high)))


def _unrounded(node: Node, operands: Sequence[Clear]) -> Bounds | None:
    call: NumpyCall = node.params[0]
    args, keywords = call.arguments(operands)
    if call.name in _ALWAYS:
        return _ALWAYS[call.name]
    if not args or keywords.keys() - {"axis", "keepdims", "ddof", "dtype"}:
        return None
    known = [
        x.bounds
        if isinstance(x, Clear)
        else of_array(np.array(x, float))
        if isinstance(x, numbers.Real | np.bool)
        else None
        for x in args
    ]
    if call.name in _OF_FIRST and (first := known[0]) and isinstance(args[0], Clear):
        return _OF_FIRST[call.name](first, args[0].node.size // max(node.size, 1))
    if call.name in ("matmul", "dot") and known[0] and known[1]:
        return (known[0] * known[1]).times(Fraction((getattr(args[0], "shape", ()) or (1,))[-1]))
    if call.name in _ELEMENTWISE and all(known) and not keywords:
        return _ELEMENTWISE[call.name](*known)
    return None
