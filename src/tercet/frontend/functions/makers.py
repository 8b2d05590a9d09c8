"""New arrays modelled on others, and the diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.joining import concatenate
from tercet.frontend.primitives import as_tensor, converted, reshaped
from tercet.frontend.tensor import Tensor


@implements(np.full_like, anywhere=True)
def full_like(
    a: Tensor,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    """Shapes and dtypes are public, so the result is known to all who know the value."""
    fill = converted(fill_value, a.dtype if dtype is None else dtype)
    result = as_tensor(np.broadcast_to(fill, a.shape if shape is None else shape)).copy()
    result.is_scalar = False
    return result


def _filled_with(value: int) -> Any:
    def make(
        a: Tensor, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Tensor:
        return full_like(a, value, dtype, shape=shape)

    return make


implements(np.zeros_like, np.empty_like, anywhere=True)(_filled_with(0))
implements(np.ones_like, anywhere=True)(_filled_with(1))


@implements(np.diag, anywhere=True)
def diag(v: Tensor, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("the array must have one or two dimensions")
    return np.diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat, anywhere=True)
def diagflat(v: Tensor, k: int = 0) -> Tensor:
    """In a flat matrix, a row's worth of zeros follows each element of a diagonal."""
    side = v.size + abs(k)
    spaced = concatenate([reshaped(v, (v.size, 1)), np.zeros((v.size, side), v.dtype)], 1)
    before, after = (np.zeros(n, v.dtype) for n in (k if k >= 0 else -k * side, max(k, 0) * side))
    return reshaped(concatenate([before, spaced, after], None)[: side * side], (side, side)).copy()


@implements(np.fill_diagonal, anywhere=True)
def fill_diagonal(a: Tensor, val: Any) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("the array must be a matrix, or have axes of one length")
    values, places = converted(val, a.dtype), np.arange(min(a.shape))
    if values.size:
        a[(places,) * a.ndim] = reshaped(values, -1)[places % values.size]


@implements(np.trace)
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def matrix_trace(x: Tensor, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.tril)
def tril(m: Tensor, k: int = 0) -> Any:
    return m * np.tril(np.ones(m.shape[-2:], bool), k)  # A public factor costs no message.


@implements(np.triu)
def triu(m: Tensor, k: int = 0) -> Any:
    return m * np.triu(np.ones(m.shape[-2:], bool), k)
