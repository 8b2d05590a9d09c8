"""How values are distributed: their range, quantiles and histogram."""

import math
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.reductions import axes_of, count_of
from tercet.frontend.primitives import as_number, as_tensor, converted, reshaped
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import FLOAT64, Array


def _constant(x: Any, name: str) -> Array:
    if (array := as_tensor(x).array) is None:
        raise TraceError(f"{name} must be public, and known when the computation is compiled")
    return array


@implements(np.ptp)
def ptp(a: Tensor, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.quantile)
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    a, levels = as_tensor(a), _constant(q, "q").astype(FLOAT64)
    if method != "linear":
        raise TraceError(f"the quantiles of a secret have the method 'linear', not {method!r}")
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    if not (count := count_of(a, axis)):
        raise TraceError("the quantiles of no elements are not defined")
    axes = axes_of(a, axis)
    shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    columns = as_number(np.moveaxis(a, axes, range(len(axes))), FLOAT64)
    ordered = np.sort(reshaped(columns, (count, math.prod(shape))), 0).astype(FLOAT64)
    below, fraction = np.divmod(levels.ravel() * (count - 1), 1)
    low, high = (ordered[k.astype(int)] for k in (below, np.minimum(below + 1, count - 1)))
    return reshaped(low + (high - low) * fraction[:, None], (*levels.shape, *shape)).copy()


@implements(np.percentile)
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return quantile(a, _constant(q, "q") / 100, axis, method=method, keepdims=keepdims)


@implements(np.median)
def median(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(a, 0.5, axis, keepdims=keepdims)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Tensor]:
    if isinstance(bins, str) or (not np.ndim(bins) and range is None):
        raise TraceError(
            "the edges would depend on secrets; give bins=[edges], or range=(low, high)"
        )
    limits = None if range is None else tuple(_constant(range, "range"))
    edges = np.histogram_bin_edges(np.empty(0), _constant(bins, "bins")[()], limits)
    values = reshaped(a, -1)
    # The last bin includes its upper edge.
    is_below = np.concatenate([values < edges[:-1, None], values <= edges[-1:, None]])
    is_inside = is_below[1:] ^ is_below[:-1]
    if weights is None:
        counts = np.sum(is_inside, 1)
    elif np.shape(weights) == np.shape(a):
        weights = reshaped(weights, -1)
        counts = converted(np.sum(is_inside * weights, 1), weights.dtype)
    else:
        raise ValueError("the weights must have the shape of the array")
    if density:
        counts = counts / np.diff(edges) / np.sum(counts)
    return counts, as_tensor(edges)
