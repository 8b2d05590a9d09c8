"""Products, counts and closeness, and the ufunc methods that other functions already cover."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.reductions import reduced
from tercet.frontend.primitives import as_number, as_tensor, converted, reshaped, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.types import BOOL, FLOAT64, UINT64


def _product(x: Tensor, dtype: Any, running: bool) -> Tensor:
    """Along the middle axis of rank 3."""
    x = x if dtype is None else converted(x, dtype)
    dtype = np.prod(np.zeros(0, x.dtype), dtype=dtype).dtype
    shape = x.shape if running else (len(x), 1, x.shape[2])
    if not x.size:
        return as_tensor(np.ones(shape, dtype))
    exact = UINT64 if dtype == BOOL else dtype
    product = secret_op("product", as_number(x, exact), dtype=exact, shape=shape, params=(running,))
    return converted(product, dtype)


@implements(np.prod)
def prod(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduced(a, axis, keepdims, lambda x: _product(x, dtype, False))


@implements(np.cumprod)
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    shape = (a.size,) if axis is None or not a.ndim else a.shape
    axis = normalize_axis_index(axis or 0, len(shape))
    dims = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    return reshaped(_product(reshaped(a, dims), dtype, True), shape).copy()


@implements(np.count_nonzero)
def count_nonzero(a: Tensor, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(a.astype(BOOL), axis, keepdims=keepdims)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = converted(a, FLOAT64), converted(b, FLOAT64)
    return abs(a - b) <= atol + rtol * abs(b)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a1, a2 = as_tensor(a1), as_tensor(a2)
    return np.all(a1 == a2) if a1.shape == a2.shape else as_tensor(False)


def _parity(a: Tensor, axis: Any, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) % 2 == 1


def _down_first_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    """Unlike the functions, the methods of a ufunc default to axis 0."""

    def method(array: Tensor, axis: Any = 0, dtype: Any = None, **keywords: Any) -> Any:
        keywords |= {} if dtype is None else {"dtype": dtype}
        return function(array, None if axis == 0 and not array.ndim else axis, **keywords)

    return method


def _on_all_pairs(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, b: ufunc(reshaped(a, np.shape(a) + (1,) * np.ndim(b)), as_tensor(b))


_METHODS: dict[Any, Callable[..., Any]] = {
    np.add.reduce: np.sum,
    np.multiply.reduce: np.prod,
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.fmax.reduce: np.max,
    np.fmin.reduce: np.min,
    np.logical_and.reduce: np.all,
    np.logical_or.reduce: np.any,
    np.logical_xor.reduce: _parity,
    np.add.accumulate: np.cumsum,
    np.multiply.accumulate: np.cumprod,
}
for _method, _function in _METHODS.items():
    implements(_method)(_down_first_axis(_function))

for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and not _ufunc.signature:
        implements(_ufunc.outer)(_on_all_pairs(_ufunc))
