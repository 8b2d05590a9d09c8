"""Reductions over axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_number, as_tensor, converted, reshaped, secret_op
from tercet.frontend.privacy import require
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import BOOL, FLOAT64, INT64


def axes_of(x: Tensor, axis: Any) -> list[int]:
    if axis is None or (x.ndim == 0 and axis in (0, -1)):  # NumPy lets a scalar have those two.
        return list(range(x.ndim))
    return sorted(normalize_axis_tuple(axis, x.ndim))


def count_of(x: Tensor, axis: Any) -> int:
    """How many elements go into each result."""
    return math.prod(x.shape[k] for k in axes_of(x, axis))


def moved_axes(x: Any, source: Any, destination: Any) -> Tensor:
    """np.moveaxis, whose own annotations admit only arrays."""
    tensor: Any = as_tensor(x)
    return as_tensor(np.moveaxis(tensor, source, destination))


def reduced(x: Any, axis: Any, keepdims: bool, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """Bring x to the shape (outer, length, inner), for a primitive that reduces the middle axis."""
    x = as_tensor(x)
    axes = axes_of(x, axis)
    kept = [k for k in range(x.ndim) if k not in axes]
    before = [k for k in kept if not axes or k < axes[0]]
    after = kept[len(before) :]
    dims = tuple(math.prod(x.shape[k] for k in group) for group in (before, axes, after))
    result = reduce(reshaped(np.transpose(x, before + axes + after), dims))
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k in kept]
    return reshaped(result, shape).copy()


def along_middle(op: str, x: Tensor, dtype: Any) -> Tensor:
    return secret_op(op, x, dtype=dtype, shape=(x.shape[0], 1, x.shape[2]))


def _mask(a: Tensor, where: Any) -> Any:
    mask: Any = as_tensor(where)
    if mask.dtype != BOOL:
        raise TypeError(f"where= takes booleans, not {mask.dtype}")
    return np.broadcast_to(mask, a.shape)


def _filled(a: Tensor, where: Any, filler: Any) -> Tensor:
    """With `filler` for the elements that are left out, whose failures therefore do not count."""
    if where is True:
        return a
    return as_tensor(np.where(_mask(a, where), a, converted(filler, a.dtype)))


def _scalar(initial: Any, dtype: Any) -> Tensor:
    if (value := converted(initial, dtype)).shape:
        raise ValueError(f"initial= is one number, not of shape {value.shape}")
    return value


@implements(np.sum)
def total(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = _filled(as_tensor(a) if dtype is None else a.astype(dtype), where, 0)
    dtype = np.sum(np.zeros(0, a.dtype), dtype=dtype).dtype
    sums = reduced(as_number(a, dtype), axis, keepdims, lambda x: along_middle("sum", x, dtype))
    return sums if initial is None else sums + _scalar(initial, dtype)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    if (count := count_of(a := as_tensor(a), axis)) == 0:
        raise TraceError("the mean of no elements is not defined")
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TraceError("the mean of a secret is a float")
    sums = total(a, axis, FLOAT64, keepdims=keepdims, where=where)
    return sums / (count if where is True else np.sum(_mask(a, where), axis, keepdims=keepdims))


def _extreme(op: str, gives_position: bool = False) -> Callable[..., Any]:
    def reduce(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
        if count_of(a, axis) == 0:
            raise TraceError(f"the {op} of no elements is not defined")
        values = as_number(a, a.dtype)
        dtype = INT64 if gives_position else values.dtype
        result = reduced(values, axis, keepdims, lambda x: along_middle(op, x, dtype))
        return result if gives_position else result.astype(a.dtype)

    return reduce


def _extreme_from(op: str, opposite: str, of_two: np.ufunc) -> Callable[..., Any]:
    def reduce(
        a: Tensor,
        axis: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if initial is None:
            if where is not True:
                raise ValueError("where= needs initial=, for when it leaves no element")
            return _extreme(op)(a, axis, keepdims=keepdims)
        filler = initial = _scalar(initial, a.dtype)
        if count_of(a, axis) == 0:
            return np.full_like(total(a, axis, keepdims=keepdims), initial, a.dtype)
        if where is not True and initial.array is not None and np.isinf(initial.array):
            message = f"a secret cannot be infinite; give np.{op} a finite initial="
            require(np.any(_mask(a, where), axis), message)
            filler = _extreme(opposite)(a := _filled(a, where, 0), axis, keepdims=True)
        return of_two(_extreme(op)(_filled(a, where, filler), axis, keepdims=keepdims), initial)

    return reduce


implements(np.max, np.amax)(_extreme_from("max", "min", np.maximum))
implements(np.min, np.amin)(_extreme_from("min", "max", np.minimum))
implements(np.argmax)(_extreme("argmax", gives_position=True))
implements(np.argmin)(_extreme("argmin", gives_position=True))


@implements(np.any)
def any_of(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return total(a.astype(bool), axis, keepdims=keepdims, where=where) != 0


@implements(np.all)
def all_of(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return total(~a.astype(bool), axis, keepdims=keepdims, where=where) == 0


@implements(np.cumsum)
def cumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    a = a if dtype is None else a.astype(dtype)
    dtype = np.sum(np.zeros(0, a.dtype), dtype=dtype).dtype
    shape = (a.size,) if axis is None else a.shape
    (axis,) = normalize_axis_tuple(axis or 0, len(shape))
    dims = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    sums = secret_op("cumsum", reshaped(as_number(a, dtype), dims), dtype=dtype, shape=dims)
    return reshaped(sums, shape).copy()
