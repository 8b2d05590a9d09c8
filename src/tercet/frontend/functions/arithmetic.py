"""Element-wise arithmetic, and conversion between dtypes."""

from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_number, as_tensor, result_type, secret_dtype, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE
from tercet.ir.types import BOOL, FLOAT64


def arithmetic(op: str, *operands: Any, dtype: np.dtype[Any] | None = None) -> Tensor:
    dtype = dtype or result_type(*operands)
    return secret_op(op, *(as_number(x, dtype) for x in operands), dtype=dtype)


@implements(np.add)
def add(x: Any, y: Any) -> Any:
    return np.logical_or(x, y) if result_type(x, y) == BOOL else arithmetic("add", x, y)


@implements(np.subtract)
def subtract(x: Any, y: Any) -> Tensor:
    if result_type(x, y) == BOOL:
        raise TraceError("booleans cannot be subtracted; use ^, or convert with astype(int)")
    return arithmetic("subtract", x, y)


@implements(np.negative)
def negative(x: Tensor) -> Tensor:
    if x.dtype == BOOL:
        raise TraceError("a boolean cannot be negated with -; use ~")
    return arithmetic("negative", x)


@implements(np.positive)
def positive(x: Tensor) -> Tensor:
    return x.copy()


@implements(np.multiply)
def multiply(x: Any, y: Any) -> Any:
    if (dtype := result_type(x, y)) == BOOL:
        return np.logical_and(x, y)
    for mask, value in (x, y), (y, x):  # Choosing is cheaper than converting and multiplying.
        if isinstance(mask, Tensor) and mask.dtype == BOOL and mask.node.is_secret:
            return secret_op("mask", mask, as_number(value, dtype), dtype=dtype)
    return arithmetic("multiply", x, y)


@implements(np.divide)
def divide(x: Any, y: Any) -> Tensor:
    divisor = as_number(y, FLOAT64)
    if divisor.array is not None and np.all(divisor.array != 0):
        return arithmetic("multiply", x, 1 / divisor.array.astype(FLOAT64), dtype=FLOAT64)
    operands = as_number(x, FLOAT64), divisor
    op = "divide_finely" if any(map(_is_public_fraction, operands)) else "divide"
    return arithmetic(op, *operands, dtype=FLOAT64)


def _is_public_fraction(x: Tensor) -> bool:
    if x.dtype.kind != "f" or x.node.holders != EVERYONE:
        return False
    return x.array is None or bool(np.any(np.trunc(x.array) != x.array))


@implements(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    dtype = secret_dtype(np.dtype(dtype))
    if dtype.kind not in "biuf":
        raise TraceError(f"a secret cannot become {dtype}")
    if dtype == x.dtype:
        return x.copy()
    if dtype == BOOL:
        return x != 0
    whole = as_tensor(np.trunc(x)) if x.dtype.kind == "f" and dtype.kind != "f" else x
    return secret_op("convert", whole, dtype=dtype)
