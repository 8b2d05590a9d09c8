"""Sorting, shuffling, and picking by an index that may be secret."""

import math
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.reductions import moved_axes
from tercet.frontend.keys import is_known_with
from tercet.frontend.primitives import (
    as_number,
    as_tensor,
    reshaped,
    secret_dtype,
    secret_op,
    with_axis,
)
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current, is_tracing
from tercet.ir.errors import TraceError
from tercet.ir.source import user_line
from tercet.ir.types import INT64


def _by_rows(op: str, a: Tensor, axis: int | None, dtype: Any = None) -> Any:
    a, axis = with_axis(a, axis)
    last = as_number(moved_axes(a, axis, -1), a.dtype)
    rows = reshaped(last, (math.prod(last.shape[:-1]), last.shape[-1]))
    result = secret_op(op, rows, dtype=dtype or rows.dtype, shape=rows.shape)
    return moved_axes(reshaped(result, last.shape), -1, axis).astype(dtype or a.dtype)


@implements(np.sort)
def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _by_rows("sort", a, axis)


@implements(np.argsort)
def argsort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _by_rows("argsort", a if a.ndim else reshaped(a, 1), axis, INT64)


def shuffle(x: Any, axis: int = 0) -> Any:
    """A secret copy of x, in a random order along one axis that no party knows."""
    if not is_tracing():
        return np.random.default_rng().permutation(np.asarray(x), axis)
    trace, first = current(), moved_axes(x, axis, 0)
    trace.source = user_line()
    dtype, holders = secret_dtype(first.dtype), trace.secret()
    node = trace.add("shuffle", [first.node], (), dtype, first.shape, holders, fresh_in=trace.scope)
    return moved_axes(Tensor(node), 0, axis).copy()


def _picked(x: Tensor, index: Tensor) -> Any:
    """From (batch, length, inner) at (batch, count)."""
    if index.dtype.kind not in "iu" or (x.shape[1] == 0 and index.size):
        raise TraceError("an index is an integer, into an axis that is not empty")
    values, shape = as_number(x, x.dtype), (*index.shape, x.shape[2])
    if 0 in shape:
        return as_tensor(np.zeros(shape, x.dtype))
    return secret_op("pick", values, index, dtype=values.dtype, shape=shape).astype(
        secret_dtype(x.dtype)
    )


@implements(np.take, anywhere=True)
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    (a, axis), index = with_axis(a, axis), as_tensor(indices)
    if index.dtype.kind == "f" and index.size:
        raise TypeError("an index is an integer, not a float")
    if is_known_with((index,), a):
        return a[(slice(None),) * axis + (index.astype(INT64, copy=False),)].copy()
    first = moved_axes(a, axis, 0)
    rows = reshaped(first, (1, first.shape[0], math.prod(first.shape[1:])))
    result = reshaped(
        _picked(rows, reshaped(index, (1, index.size))), index.shape + first.shape[1:]
    )
    return moved_axes(result, range(index.ndim), range(axis, axis + index.ndim)).copy()


@implements(np.take_along_axis, anywhere=True)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    (arr, axis), index = with_axis(arr, axis), as_tensor(indices)
    if index.ndim != arr.ndim:
        raise TraceError("take_along_axis needs indices of the array's rank")
    if is_known_with((index,), arr):
        key: list[Any] = list(np.indices(arr.shape, sparse=True))
        key[axis] = index
        return arr[tuple(key)]
    rows, wanted = (moved_axes(z, axis, -1) for z in (arr, index))
    batch = np.broadcast_shapes(rows.shape[:-1], wanted.shape[:-1])
    rows, wanted = (as_tensor(np.broadcast_to(z, (*batch, z.shape[-1]))) for z in (rows, wanted))
    count = math.prod(batch)
    result = _picked(
        reshaped(rows, (count, rows.shape[-1], 1)), reshaped(wanted, (count, wanted.shape[-1]))
    )
    return moved_axes(reshaped(result, wanted.shape), -1, axis).copy()
