"""Comparisons, selection and logical ops."""

from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.arithmetic import arithmetic
from tercet.frontend.primitives import as_number, as_tensor, converted, result_type, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.types import BOOL, FLOAT64, WIDEST


def _truth(x: Any) -> Tensor:
    return converted(as_tensor(x), BOOL)


def _compared(op: str, x: Any, y: Any) -> Tensor:
    return secret_op(op, as_number(x, FLOAT64), as_number(y, FLOAT64), dtype=BOOL)


@implements(np.less)
def less(x: Any, y: Any) -> Tensor:
    return _compared("less", x, y)


@implements(np.greater)
def greater(x: Any, y: Any) -> Tensor:
    return less(y, x)


@implements(np.less_equal)
def less_equal(x: Any, y: Any) -> Tensor:
    return logical_not(less(y, x))


@implements(np.greater_equal)
def greater_equal(x: Any, y: Any) -> Tensor:
    return logical_not(less(x, y))


@implements(np.equal)
def equal(x: Any, y: Any) -> Tensor:
    return logical_not(logical_xor(x, y)) if result_type(x, y) == BOOL else _compared("equal", x, y)


@implements(np.not_equal)
def not_equal(x: Any, y: Any) -> Tensor:
    return logical_not(equal(x, y))


@implements(np.logical_not)
def logical_not(x: Any) -> Tensor:
    return secret_op("logical_not", _truth(x), dtype=BOOL)


@implements(np.logical_and)
def logical_and(x: Any, y: Any) -> Tensor:
    return secret_op("logical_and", _truth(x), _truth(y), dtype=BOOL)


@implements(np.logical_xor)
def logical_xor(x: Any, y: Any) -> Tensor:
    return secret_op("logical_xor", _truth(x), _truth(y), dtype=BOOL)


@implements(np.logical_or)
def logical_or(x: Any, y: Any) -> Tensor:
    return logical_not(logical_and(logical_not(x), logical_not(y)))


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Tensor:
    if (dtype := result_type(x, y)) != BOOL:
        x, y = as_number(x, dtype), as_number(y, dtype)
    return secret_op("where", _truth(condition), x, y, dtype=dtype)


def _extreme(op: str, sign: int, x: Any, y: Any) -> Tensor:
    """A public operand may be infinite on the side that never wins, as in np.clip(x, 0, np.inf)."""
    dtype = result_type(x, y)
    for limit, other in (x, y), (y, x):
        array = as_number(limit, dtype).array if dtype.kind == "f" else None
        if array is not None and (loses := sign * array.astype(FLOAT64) < -(2.0**WIDEST)).any():
            return where(loses, other, _extreme(op, sign, np.where(loses, 0.0, array), other))
    return arithmetic(op, x, y)


@implements(np.maximum, np.fmax)
def maximum(x: Any, y: Any) -> Tensor:
    return logical_or(x, y) if result_type(x, y) == BOOL else _extreme("maximum", 1, x, y)


@implements(np.minimum, np.fmin)
def minimum(x: Any, y: Any) -> Tensor:
    return logical_and(x, y) if result_type(x, y) == BOOL else _extreme("minimum", -1, x, y)
