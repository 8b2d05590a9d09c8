"""Norms of vectors and of matrices."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.reductions import along_middle, reduced
from tercet.frontend.primitives import as_number, reshaped
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import FLOAT64


@implements(np.linalg.vector_norm)
def vector_norm(x: Tensor, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    if ord not in (None, 0, 1, 2, np.inf, -np.inf):
        raise TraceError(
            f"the norm of a secret vector has the order 0, 1, 2, inf or -inf, not {ord}"
        )
    if ord == -np.inf:
        return np.min(np.fabs(x), axis, keepdims=keepdims)
    if ord == 0 or not x.size:
        return np.sum(x != 0, axis, FLOAT64, keepdims=keepdims)
    if ord in (1, np.inf):
        fold: Any = np.sum if ord == 1 else np.max
        return fold(np.fabs(x), axis, keepdims=keepdims)
    return reduced(
        as_number(x, FLOAT64), axis, keepdims, lambda a: along_middle("norm", a, FLOAT64)
    )


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Tensor, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("a norm is over one axis or two")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise TraceError(
            f"the norm of a secret matrix has the order 'fro', 1, -1, inf or -inf, not {ord!r}"
        )
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = vector_norm(x, axis=summed, keepdims=True, ord=1)
    result = vector_norm(sums, axis=compared, keepdims=True, ord=np.inf * ord)
    kept = [length for k, length in enumerate(result.shape) if keepdims or k not in axes]
    return reshaped(result, kept).copy()
