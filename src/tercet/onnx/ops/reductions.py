"""Ops along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.onnx.ops.elementwise import divide
from tercet.onnx.ops.registry import op
from tercet.onnx.values import Value, is_float, require_no_cut

Axes = tuple[int, ...]


def euclidean(x: Value, axis: Any, keepdims: bool = True) -> Value:
    return np.linalg.vector_norm(x, axis=axis, keepdims=keepdims)


def _length(x: Value, axis: Axes, keepdims: bool) -> Value:
    require_no_cut(x)
    return euclidean(x, axis, keepdims)


def _mean(x: Value, axis: Axes, keepdims: Any) -> Value:
    if is_float(x):
        return np.mean(x, axis, keepdims=keepdims)
    count = np.int64(math.prod(x.shape[k] for k in axis))
    total = np.sum(x, axis, keepdims=keepdims)
    return divide(total, count.astype(total.dtype))


def _log_sum_exp(x: Value, axis: Axes, keepdims: Any) -> Value:
    require_no_cut(x)
    top = _REDUCTIONS["Max"](x, axis=axis, keepdims=True)
    top = np.where(np.isinf(top), 0, top)
    total = np.log(np.sum(np.exp(x - top), axis, keepdims=keepdims))
    return total + top.reshape(total.shape)


def _extreme(of_numbers: Any, of_booleans: Any, of_nothing: float) -> Callable[..., Value]:
    def reduce(x: Value, **how: Any) -> Value:
        if x.dtype == bool:
            return of_booleans(x, **how)
        if x.size == 0:
            ends = np.iinfo(x.dtype) if x.dtype.kind != "f" else None
            start = of_nothing if ends is None else ends.min if of_nothing < 0 else ends.max
            return of_numbers(np.zeros(x.shape, x.dtype), initial=start, **how)
        return of_numbers(x, **how)

    return reduce


_REDUCTIONS: dict[str, Callable[..., Value]] = {
    "L1": lambda x, **how: np.sum(abs(x), **how),
    "L2": _length,
    "LogSumExp": _log_sum_exp,
    "Max": _extreme(np.max, np.any, -np.inf),
    "Mean": _mean,
    "Min": _extreme(np.min, np.all, np.inf),
    "Prod": np.prod,
    "Sum": np.sum,
    "SumSquare": lambda x, **how: np.sum(np.square(x), **how),
}


def _reducing(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def run(
        x: Value, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        axes = tuple(np.ravel(axes).tolist()) if axes not in (None, []) else ()
        if not axes and not noop_with_empty_axes:
            axes = tuple(range(x.ndim))
        return reduce(x, axis=axes, keepdims=bool(keepdims)).astype(x.dtype, copy=False)

    return run


def _locating(find: Callable[..., Value]) -> Callable[..., Value]:
    def run(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        found = find(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found

    return run


for _name, _reduce in _REDUCTIONS.items():
    op(f"Reduce{_name}", static=["axes"])(_reducing(_reduce))
op("ArgMax")(_locating(np.argmax))
op("ArgMin")(_locating(np.argmin))
op("GlobalAveragePool")(lambda x: np.mean(x, tuple(range(2, x.ndim)), keepdims=True))
op("GlobalMaxPool")(lambda x: np.max(x, tuple(range(2, x.ndim)), keepdims=True))


@op("CumSum", static=["axis"])
def running_sum(x: Value, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Value:
    axis = np.ravel(axis).item()
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:  # Subtracting each element again would lose a small sum before a large element.
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    sums = np.cumsum(rows, 0)[:: -1 if reverse else 1]
    return np.moveaxis(sums, 0, axis).astype(x.dtype, copy=False)
