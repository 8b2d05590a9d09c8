"""Joining arrays and splitting them. These serve secret and clear values alike."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import along, as_tensor, converted, moved, reshaped, result_type
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError


@implements(np.concatenate, anywhere=True)
def concatenate(
    arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    pieces = [as_tensor(x) for x in arrays]
    if axis is None:
        pieces, axis = [reshaped(x, x.size) for x in pieces], 0
    first = pieces[0].shape
    axis = normalize_axis_index(axis, len(first))
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in pieces}) > 1:
        raise TraceError(
            f"the shapes {[x.shape for x in pieces]} cannot be joined along axis {axis}"
        )
    dtype = result_type(*pieces) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(x.dtype, dtype, casting) for x in pieces):
        raise TypeError(f"the rule {casting!r} does not let every array become {dtype}")
    pieces = [converted(x, dtype) for x in [x for x in pieces if x.shape[axis]] or pieces[:1]]
    if len(pieces) == 1:
        return pieces[0].copy()
    if all(x.array is not None for x in pieces):
        return as_tensor(np.concatenate([np.asarray(x) for x in pieces], axis))
    shape = (*first[:axis], sum(x.shape[axis] for x in pieces), *first[axis + 1 :])
    return moved("concatenate", pieces, (math.prod(first[:axis]),), shape)


@implements(np.stack, anywhere=True)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    pieces = [as_tensor(x) for x in arrays]
    if len({x.shape for x in pieces}) > 1:
        raise TraceError(f"the shapes {[x.shape for x in pieces]} cannot be stacked")
    return concatenate(
        [np.expand_dims(x, axis) for x in pieces], axis, dtype=dtype, casting=casting
    )


@implements(np.hstack, anywhere=True)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    pieces: list[Any] = [np.atleast_1d(as_tensor(x)) for x in tup]
    return concatenate(pieces, min(pieces[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack, anywhere=True)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return concatenate([np.atleast_2d(as_tensor(x)) for x in tup], dtype=dtype, casting=casting)


@implements(np.dstack, anywhere=True)
def dstack(tup: Any) -> Tensor:
    return concatenate([np.atleast_3d(as_tensor(x)) for x in tup], 2)


@implements(np.column_stack, anywhere=True)
def column_stack(tup: Any) -> Tensor:
    pieces = map(as_tensor, tup)
    return concatenate([x if x.ndim > 1 else reshaped(x, (x.size, 1)) for x in pieces], 1)


@implements(np.append, anywhere=True)
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


@implements(np.array_split, anywhere=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary, cuts = as_tensor(ary), np.asarray(indices_or_sections)
    axis = normalize_axis_index(axis, ary.ndim)
    if not cuts.ndim:
        if (sections := int(cuts)) <= 0:
            raise ValueError("the number of sections must be positive")
        each, longer = divmod(ary.shape[axis], sections)
        cuts = np.array([k * each + min(k, longer) for k in range(1, sections)])
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]


@implements(np.split, anywhere=True)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError("the sections would not be equal; use np.array_split")
    return pieces


@implements(np.hsplit, anywhere=True)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit, anywhere=True)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    if ary.ndim < 2:
        raise ValueError("the array needs two or more dimensions")
    return split(ary, indices_or_sections)


@implements(np.dsplit, anywhere=True)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 2)


if hasattr(np, "unstack"):  # Since NumPy 2.1.
    implements(np.unstack, anywhere=True)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))
