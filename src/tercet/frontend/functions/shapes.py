"""Functions that only move elements. They serve secret and clear values alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_tensor, moved, reshaped, result_type, viewed
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.placements import unpinned


def _as_view(function: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda x, *args, **keywords: viewed(x, lambda array: function(array, *args, **keywords))


for _function in (
    np.transpose,
    np.swapaxes,
    np.moveaxis,
    np.broadcast_to,
    np.expand_dims,
    np.squeeze,
):
    implements(_function, anywhere=True)(_as_view(_function))

implements(np.shape, anywhere=True)(lambda a: a.shape)
implements(np.ndim, anywhere=True)(lambda a: a.ndim)
implements(np.size, anywhere=True)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
implements(np.copy, anywhere=True)(lambda a: a.copy())


@implements(np.reshape, anywhere=True)
def reshape(a: Tensor, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return reshaped(a.T, tuple(np.atleast_1d(shape)[::-1])).T
    if order != "C":
        raise TraceError("a traced array has no memory order; use order='C' or 'F'")
    return reshaped(a, shape)


@implements(np.ravel, anywhere=True)
def ravel(a: Tensor, order: str = "C") -> Any:
    return reshape(a, a.size, order)


@implements(np.concatenate, anywhere=True)
def concatenate(
    arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    pieces = [as_tensor(x) for x in arrays]
    if axis is None:
        pieces, axis = [reshaped(x, x.size) for x in pieces], 0
    first = pieces[0].shape
    axis = normalize_axis_index(axis, len(first))
    if any(
        x.ndim != len(first) or np.any(np.delete(x.shape, axis) != np.delete(first, axis))
        for x in pieces
    ):
        raise TraceError(
            f"the shapes {[x.shape for x in pieces]} cannot be joined along axis {axis}"
        )
    dtype = np.dtype(dtype or result_type(*pieces))
    with unpinned():
        pieces = [as_tensor(x if x.dtype == dtype else x.astype(dtype)) for x in pieces]
    if len(pieces) == 1:
        return pieces[0].copy()
    if all(x.array is not None for x in pieces):
        return as_tensor(np.concatenate([np.asarray(x) for x in pieces], axis))
    shape = (*first[:axis], sum(x.shape[axis] for x in pieces), *first[axis + 1 :])
    return moved("concatenate", pieces, (math.prod(first[:axis]),), shape)


@implements(np.stack, anywhere=True)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    pieces = [as_tensor(x) for x in arrays]
    if len({x.shape for x in pieces}) > 1:
        raise TraceError(f"the shapes {[x.shape for x in pieces]} cannot be stacked")
    return concatenate([np.expand_dims(x, axis) for x in pieces], axis, dtype=dtype)
