"""Products of matrices and of vectors."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import (
    as_number,
    as_tensor,
    converted,
    reshaped,
    result_type,
    secret_op,
)
from tercet.ir.errors import TraceError
from tercet.ir.types import BOOL, FLOAT64, INT64


@implements(np.matmul, np.linalg.matmul)
def matmul(x: Any, y: Any) -> Any:
    x, y = as_tensor(x), as_tensor(y)
    if (dtype := result_type(x, y)) == BOOL:
        return matmul(converted(x, INT64), converted(y, INT64)) != 0
    if not x.ndim or not y.ndim or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise TraceError(f"the shapes {x.shape} and {y.shape} do not fit a matrix product")
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    rows, length, columns = x.shape[-2:-1], x.shape[-1], y.shape[1:][-1:]
    count, height, breadth = math.prod(batch), math.prod(rows), math.prod(columns)
    if math.prod(y.shape[:-2]) == 1:  # One tall product is faster than a batch.
        count, height = 1, count * height
    else:
        x, y = (
            np.broadcast_to(x, (*batch, *rows, length)),
            np.broadcast_to(y, (*batch, length, *columns)),
        )
    left = reshaped(as_number(x, dtype), (count, height, length))
    right = reshaped(as_number(y, dtype), (count, length, breadth))
    product = secret_op("matmul", left, right, dtype=dtype, shape=(count, height, breadth))
    return reshaped(product, (*batch, *rows, *columns)).copy()


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, a.ndim), normalize_axis_tuple(second, b.ndim)
    if [a.shape[k] for k in first] != [b.shape[k] for k in second]:
        raise TraceError(f"the shapes {a.shape} and {b.shape} differ on the axes to sum over")
    a = np.moveaxis(a, first, range(-len(first), 0))
    b = np.moveaxis(b, second, range(len(second)))
    rows, columns = a.shape[: a.ndim - len(first)], b.shape[len(second) :]
    length = math.prod(b.shape[: len(second)])
    left, right = reshaped(a, (math.prod(rows), length)), reshaped(b, (length, math.prod(columns)))
    return reshaped(matmul(left, right), (*rows, *columns)).copy()


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return matmul(reshaped(a, -1), reshaped(b, -1))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return reshaped(a, -1)[:, None] * reshaped(b, -1)


@implements(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("both arrays must have one dimension")
    return outer(x1, x2)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    rows, columns = (np.moveaxis(x, axis, -1) for x in (x1, x2))
    product = matmul(rows[..., None, :], columns[..., None])
    return reshaped(product, product.shape[:-2]).copy()


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"the shape {a.shape} is not that of square matrices")
    if (n := operator.index(n)) < 0:
        a, n = np.linalg.inv(a), -n
    if n == 0:
        return as_tensor(np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))
    if n == 1 or not a.size:
        return a
    if a.dtype.kind != "f":
        half = matrix_power(a, n // 2)
        return half @ half @ a if n % 2 else half @ half
    stack = reshaped(a, (-1, *a.shape[-2:]))
    power = secret_op("matrix_power", stack, dtype=FLOAT64, shape=stack.shape, params=(n,))
    return reshaped(power, a.shape).copy()
