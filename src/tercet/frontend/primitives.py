"""Record primitive ops. Every NumPy function is written over these few calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import as_strided

from tercet.frontend.containers import Container
from tercet.frontend.tensor import Tensor, Tie, read_only
from tercet.frontend.trace import current
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, NOBODY, Holders, Secure, pinned, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import BOOL, FLOAT64, Array, Literal, Shape
from tercet.ir.views import View, dense_strides

_MOST_RUNS = 16


def record(
    op: str,
    args: Sequence[Tensor],
    params: tuple[Any, ...],
    dtype: np.dtype[Any],
    shape: Shape,
    holders: Holders,
) -> Tensor:
    trace = current()
    trace.source = user_line()
    if holders == NOBODY:
        dtype = secret_dtype(dtype)
    return Tensor(
        trace.add(op, [x.node for x in args], params, dtype, tuple(map(int, shape)), holders)
    )


def secret_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """All secret floats are the placement's fixed-point type, and are revealed as float64."""
    return FLOAT64 if dtype.kind == "f" else dtype


def require_numeric(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TraceError(
            f"only booleans, integers and floats of up to 64 bits are supported, not {dtype}"
        )


def as_tensor(x: Any) -> Tensor:
    """A public array or number as a traced constant."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, Container):
        return as_tensor(x.as_array())
    if isinstance(x, list | tuple) and any(isinstance(leaf, Tensor) for leaf in nests.leaves(x)):
        return as_tensor(np.stack([as_tensor(item) for item in x]))
    if np.ma.is_masked(x):
        raise TraceError("this array has masked elements; fill or drop them first")
    array = np.asarray(x)
    require_numeric(array.dtype)
    literal = Literal(array.astype(array.dtype.newbyteorder("=")))
    return record("literal", (), (literal,), literal.array.dtype, array.shape, EVERYONE)


def secret_op(
    op: str, *operands: Any, dtype: Any, shape: Shape | None = None, params: tuple[Any, ...] = ()
) -> Tensor:
    """A primitive of `tercet.protocols.rules`. Without a shape, its operands are broadcast."""
    args = [as_tensor(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in args)) if shape is None else shape
    return record(op, args, params, np.dtype(dtype), shape, current().secret())


def result_type(*operands: Any) -> np.dtype[Any]:
    """NumPy's promotion, in which Python's numbers yield to arrays."""
    return np.result_type(
        *(x if type(x) in (bool, int, float) else as_tensor(x).dtype for x in operands)
    )


def as_number(x: Any, dtype: np.dtype[Any]) -> Tensor:
    """An operand of arithmetic in this dtype. Integers need no conversion to serve as floats."""
    if type(x) is int and dtype.kind == "f" and abs(x) >= 2**63:
        return as_tensor(float(x))
    tensor = as_tensor(x)
    return converted(tensor, np.uint8) if tensor.dtype == BOOL else tensor


def converted(x: Any, dtype: Any) -> Tensor:
    """In this dtype, wherever it is now. As in NumPy, a Python integer must fit."""
    if not any(isinstance(leaf, Tensor) for leaf in nests.leaves(x)):
        return as_tensor(np.asarray(x, dtype))
    with unpinned():
        return as_tensor(as_tensor(x).astype(dtype, copy=False))


def moved(op: str, args: Sequence[Tensor], params: tuple[Any, ...], shape: Shape) -> Tensor:
    """A layout op. It reveals nothing and costs no message, so it stays where its operands are."""
    nodes = [x.node for x in args]
    if isinstance(pinned(), Secure):
        with unpinned():
            holders = current().place(nodes)
    else:
        holders = current().place(nodes)
    return record(op, args, params, args[0].dtype, shape, holders)


def viewed(
    x: Any,
    rearrange: Callable[[Array], Array],
    store: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Tensor:
    """Any NumPy function that only makes a strided view of its argument. See `Tie` for `store`."""
    x = as_tensor(x)
    if not x.shape:  # Of an array of rank 0, NumPy may give a scalar, which has no place in it.
        shape = np.shape(rearrange(np.zeros((), bool)))
        view = View(shape, (0,) * len(shape))
        return _view(x, view, view, store)
    return _view(x, View.of(x.shape, rearrange), x.layout.then(rearrange), store)


def reshaped(x: Any, shape: Any) -> Tensor:
    """A view where NumPy's is one, and otherwise a copy."""
    x = as_tensor(x)
    shape = np.broadcast_to(False, x.shape).reshape(shape).shape
    if (layout := x.layout.reshaped(shape)) is None:
        return _selected(x, View.of(shape))
    return _view(x, View.of(shape), layout, None)


def _view(
    x: Tensor, view: View, layout: View, store: Callable[[Tensor, Tensor], Tensor] | None
) -> Tensor:
    tie = Tie(x, lambda base: _selected(base, view), store or functools.partial(_put_back, view))
    return _selected(x, view).tied(tie, layout)


def _selected(x: Tensor, view: View) -> Tensor:
    if x.array is not None:
        flat, strides = x.array.reshape(-1), [step * x.dtype.itemsize for step in view.strides]
        return as_tensor(as_strided(flat[view.offset :], view.shape, strides))
    if view.size == x.size and (view.is_dense or not view.size):
        return _with_shape(x, view.shape)
    return moved("view", [x], (view, 0, 0), view.shape)


def _put_back(view: View, base: Tensor, value: Tensor) -> Tensor:
    """Undo a view that shows each element once, by reading its axes in the base's order."""
    order = sorted(range(value.ndim), key=lambda axis: -abs(view.strides[axis]))
    backwards = tuple(axis for axis, stride in enumerate(view.strides) if stride < 0)

    def in_order(array: Array) -> Array:
        return np.transpose(np.flip(array, backwards) if backwards else array, order)

    if view.size != base.size or (view.size > 1 and not view.then(in_order).is_dense):
        read_only(base, value)
    return reshaped(viewed(value, in_order), base.shape)


def _with_shape(x: Tensor, shape: Shape) -> Tensor:
    return x.copy() if shape == x.shape else moved("reshape", [x], (), shape)


def taken(x: Tensor, positions: Any) -> Tensor:
    """The elements at flat positions, which must be valid, and known wherever x is."""
    positions = as_tensor(positions)
    if x.array is not None and positions.array is not None:
        return as_tensor(x.array.reshape(-1)[positions.array])
    return moved("take", [x, converted(positions, np.int64)], (), positions.shape)


def rearranged(function: Callable[..., Array], *operands: Any) -> Tensor:
    """Any NumPy function that only moves and repeats elements, tried on their numbers."""
    tensors = [as_tensor(x) for x in operands]
    ends = np.cumsum([x.size for x in tensors])
    numbered = [
        np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(tensors, ends, strict=True)
    ]
    pool = np.concatenate(
        [reshaped(x, x.size) for x in tensors], dtype=result_type(*operands), casting="unsafe"
    )
    return taken(as_tensor(pool), function(*numbered))


def with_axis(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, many functions work on the flattened array."""
    a = as_tensor(a)
    return (reshaped(a, a.size), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


def along(x: Tensor, axis: int, part: slice) -> Tensor:
    """A slice of one axis."""
    return x[(slice(None),) * axis + (part,)]


def picked(x: Tensor, indices: Array, axis: int) -> Tensor:
    """A copy of the slices at valid, non-negative indices, given as a vector.

    A few evenly spaced runs are joined as views, which needs no table of every element's place.
    """
    pieces, first = [along(x, axis, slice(0))], 0
    steps = np.diff(indices)
    changes = np.append(np.flatnonzero(np.diff(steps)) + 1, len(steps))
    while first < len(indices):
        if len(pieces) > _MOST_RUNS:
            return taken(x, flat_positions(x.shape, (slice(None),) * axis + (indices,)))
        last = (
            int(changes[np.searchsorted(changes, first, "right")]) if first < len(steps) else first
        )
        start, step, count = (
            int(indices[first]),
            int(steps[first]) if last > first else 0,
            last - first + 1,
        )
        run = along(x, axis, slice(start, None, step) if step else slice(start, start + 1))
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        pieces.append(as_tensor(np.broadcast_to(along(run, axis, slice(count)), shape)))
        first = last + 1
    return as_tensor(np.concatenate(pieces, axis))


def flat_positions(shape: Shape, key: Any) -> Array:
    """The places of the elements that a key selects, without numbering those that it does not."""
    axes = zip(np.indices(shape, sparse=True), dense_strides(shape), strict=True)
    terms = (np.broadcast_to(index * stride, shape)[key] for index, stride in axes)
    return np.asarray(sum(terms, np.broadcast_to(np.int64(0), shape)[key]))
