"""Averages, spreads and correlations."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.reductions import axes_of, count_of, reduced
from tercet.frontend.primitives import as_number, as_tensor, converted, reshaped, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import FLOAT64


def _freedom(count: int, ddof: Any) -> Fraction:
    if not count or count <= ddof:
        raise TraceError(f"{count} elements less ddof={ddof} leave no degree of freedom")
    return count - Fraction(float(ddof))


def _require_float(dtype: Any) -> None:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TraceError(f"this statistic of a secret is a float, not {np.dtype(dtype)}")


def _spread(op: str) -> Any:
    def spread(
        a: Tensor,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Tensor:
        _require_float(dtype)
        if ddof and correction is not None:
            raise ValueError("ddof and correction are one setting")
        params = (_freedom(count_of(a, axis), ddof if correction is None else correction),)

        def reduce(x: Tensor) -> Tensor:
            return secret_op(op, x, dtype=FLOAT64, shape=(len(x), 1, x.shape[2]), params=params)

        return reduced(as_number(a, FLOAT64), axis, keepdims, reduce)

    return spread


implements(np.var)(_spread("variance"))
implements(np.std)(_spread("standard_deviation"))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    a = as_tensor(a)
    if weights is None:
        result, total = np.mean(a, axis, keepdims=keepdims), as_tensor(float(count_of(a, axis)))
    else:
        result, total = _weighted(a, _laid_along(as_number(weights, FLOAT64), a, axis), axis)
        kept = [n for k, n in enumerate(result.shape) if keepdims or k not in axes_of(a, axis)]
        result, total = (reshaped(x, kept) for x in np.broadcast_arrays(result, total))
    return (result.copy(), np.full_like(result, total)) if returned else result.copy()


def _laid_along(weights: Tensor, a: Tensor, axis: Any) -> Tensor:
    """Weights have the shape of `a`, or of the axes that they average."""
    if weights.shape == a.shape:
        return weights
    axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(f"weights of shape {weights.shape} do not fit {a.shape} and axis={axis}")
    shape = [length if k in axes else 1 for k, length in enumerate(a.shape)]
    return reshaped(np.transpose(weights, np.argsort(axes).tolist()), shape)


def _weighted(a: Tensor, weights: Tensor, axis: Any) -> tuple[Any, Any]:
    """The average and the sum of the weights, with all axes kept."""
    axes = axes_of(a, axis)
    shape = [1 if k in axes else length for k, length in enumerate(a.shape)]

    def rows(x: Any) -> Tensor:
        last = as_number(np.moveaxis(x, axes, range(-len(axes), 0)), FLOAT64)
        return reshaped(last, (math.prod(last.shape[: a.ndim - len(axes)]), count_of(a, axis), 1))

    def weighted_sum(factors: Tensor) -> Tensor:
        dims = (math.prod(shape), 1, 1)
        sums = secret_op("weighted_sum", rows(a), rows(factors), dtype=FLOAT64, shape=dims)
        return reshaped(sums, shape)

    if weights.array is not None:
        total = np.sum(weights.array, axis, FLOAT64, keepdims=True)
        if not np.all(total):
            raise TraceError("the weights sum to zero")
        return weighted_sum(as_tensor(weights.array / total)), as_tensor(total)
    shared = secret_op("convert", weights, dtype=FLOAT64)  # Both sums must see one rounding.
    total = np.sum(shared, axis, keepdims=True)
    return weighted_sum(shared) / total, total


def _variables(x: Any, y: Any, rowvar: bool) -> Tensor:
    """As (variables, observations, 1)."""
    arrays = [as_tensor(z) for z in (x, y) if z is not None]
    if any(z.ndim > 2 for z in arrays):
        raise ValueError("the arrays must have at most two dimensions")
    # NumPy takes a lone row of y as one variable, even when variables are columns.
    rows = [
        as_tensor(np.atleast_2d(z)) if rowvar or z.ndim < 2 or (k and len(z) == 1) else z.T
        for k, z in enumerate(arrays)
    ]
    return as_tensor(np.concatenate([converted(z, FLOAT64) for z in rows])[..., None])


def _of_pairs(op: str, variables: Tensor, *params: Any) -> Tensor:
    count = len(variables)
    matrix = secret_op(op, variables, dtype=FLOAT64, shape=(1, count, count), params=params)
    return reshaped(matrix, () if count == 1 else (count, count)).copy()


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    _require_float(dtype)
    variables = _variables(m, y, rowvar)
    freedom = _freedom(variables.shape[1], int(not bias) if ddof is None else ddof)
    return _of_pairs("covariances", variables, freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    _require_float(dtype)
    variables = _variables(x, y, rowvar)
    _freedom(variables.shape[1], 1)
    return np.clip(_of_pairs("correlations", variables), -1, 1)
