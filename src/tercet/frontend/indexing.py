"""Reading and assigning by index. An index may be public, a loop's, a host's own, or secret."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tercet.frontend import clear
from tercet.frontend.primitives import as_tensor, moved, rearranged, taken, viewed
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current, describe
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import EVERYONE, common, unpinned
from tercet.ir.types import Shape
from tercet.ir.views import View, dense_strides

Key = tuple[Any, ...]


def get_item(x: Tensor, key: Any) -> Tensor:
    key = _settled(key)
    try:
        if not (traced := _traced(key)):
            if all(_is_basic(part) for part in key):
                view = viewed(x, lambda array: array[key if _has_ellipsis(key) else (*key, ...)])
                return view if view.ndim else view.copy()  # NumPy gives a scalar, not a view.
            return rearranged(lambda numbers: numbers[key], x)
        if any(part.dtype.kind == "b" for part in traced):
            raise TraceError(
                f"selecting by a mask that is {describe(traced[0].node)} gives a size that depends "
                "on the data; keep the shape, as in np.where(mask, x, 0)"
            )
        if not all(_is_known_with(part, x) for part in traced):
            return _by_secret(x, key)
        if all(part.ndim == 0 for part in traced) and all(
            _is_basic(p) or isinstance(p, Tensor) for p in key
        ):
            return _moving_view(x, key)
        return taken(x, _positions(x.shape, key))
    except (IndexError, ValueError, TypeError) as error:
        raise TraceError(f"this index does not fit the shape {x.shape}: {error}") from error


def with_item(x: Tensor, key: Any, value: Any) -> Tensor:
    """A copy of x with x[key] = value."""
    key, value = _settled(key), as_tensor(as_tensor(value).astype(x.dtype))
    traced = _traced(key)
    try:
        if (
            all(
                part is ... or (isinstance(part, slice) and part == slice(None))
                for part in key
                if not traced
            )
            and not traced
        ):
            View.of(x.shape, lambda array: array[(*key,)][...])
            return as_tensor(np.broadcast_to(value, x.shape)).copy()
        if len(key) == 1 and traced and traced[0].dtype.kind == "b" and value.size == 1:
            mask = key[0].reshape(key[0].shape + (1,) * (x.ndim - key[0].ndim))
            return as_tensor(np.where(mask, value.reshape(()), x))
        if not traced:
            return rearranged(lambda old, new: _assigned(old, key, new), x, value)
        if not all(_is_known_with(part, x) and _is_known_with(part, value) for part in traced):
            raise TraceError(
                "assigning at a secret index is not supported; "
                "use np.where(np.arange(n) == index, value, x)"
            )
        positions = _positions(x.shape, key)
        with unpinned():
            numbers = clear.call(
                _assigned_positions, (x.shape, positions, value.shape), {}, positions.node.holders
            )
        return taken(as_tensor(np.concatenate([np.ravel(x), np.ravel(value)])), numbers)
    except (IndexError, ValueError, TypeError) as error:
        raise TraceError(f"this assignment does not fit the shape {x.shape}: {error}") from error


def _assigned(old: Any, key: Any, new: Any) -> Any:
    old[key] = new
    return old


def _assigned_positions(shape: Shape, positions: Any, value_shape: Shape) -> Any:
    size = int(np.prod(shape))
    new = size + np.arange(np.prod(value_shape, dtype=int)).reshape(value_shape)
    return _assigned(np.arange(size), positions % max(size, 1), new).reshape(shape)


def _settled(key: Any) -> Key:
    """As a tuple, with tensors whose values are known replaced by them."""

    def known(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(*map(known, (part.start, part.stop, part.step)))
        if isinstance(part, list) and any(isinstance(item, Tensor) for item in part):
            part = as_tensor(part)
        return part.array[()] if isinstance(part, Tensor) and part.array is not None else part

    return tuple(map(known, key if isinstance(key, tuple) else (key,)))


def _traced(key: Key) -> list[Tensor]:
    parts = [(p.start, p.stop, p.step) if isinstance(p, slice) else p for p in key]
    return [leaf for leaf in nests.leaves(parts) if isinstance(leaf, Tensor)]


def _is_basic(part: Any) -> bool:
    return (
        part is None
        or part is ...
        or (isinstance(part, slice | int | np.integer) and not isinstance(part, bool))
    )


def _has_ellipsis(key: Key) -> bool:
    return any(part is ... for part in key)


def _is_known_with(index: Tensor, x: Tensor) -> bool:
    """Whether everyone who works on x may see this index."""
    holders, trace = index.node.holders, current()
    if x.node.is_secret and trace.replicated:
        return holders == EVERYONE or holders >= frozenset(trace.replicated.names)
    return bool(common(holders, x.node.holders))


def _axes(key: Key, rank: int) -> list[int]:
    """The axis that each part of a key starts at."""
    used = [0 if part is None or part is ... else 1 for part in key]
    steps = [rank - sum(used) if part is ... else n for part, n in zip(key, used, strict=True)]
    return [sum(steps[:k]) for k in range(len(key))]


def _by_secret(x: Tensor, key: Key) -> Tensor:
    hidden = [k for k, part in enumerate(key) if isinstance(part, Tensor)]
    rest = [part for part in key if not isinstance(part, Tensor)]
    if len(hidden) == len(key) > 1:  # One index for each leading axis: make them one.
        flat = _flat_index(list(key), x.shape)
        return as_tensor(np.take(x.reshape((-1, *x.shape[len(key) :])), flat, axis=0))
    if (
        len(hidden) != 1
        or _traced(tuple(rest))
        or not all(isinstance(p, slice) or p is ... for p in rest)
    ):
        raise TraceError(
            "a secret index can be combined only with plain slices; index in two steps"
        )
    sliced = x[tuple(slice(None) if k in hidden else part for k, part in enumerate(key))]
    return as_tensor(np.take(sliced, key[hidden[0]], axis=_axes(key, x.ndim)[hidden[0]]))


def _flat_index(indices: list[Tensor], shape: Shape) -> Any:
    """Each index goes through `take`, which checks it against its own axis."""
    strides = dense_strides(shape[: len(indices)])
    ranges = (
        as_tensor(np.arange(length) * stride)
        for length, stride in zip(shape, strides, strict=False)
    )
    return sum(np.take(steps, index) for steps, index in zip(ranges, indices, strict=True))


def _moving_view(x: Tensor, key: Key) -> Tensor:
    """A view of fixed shape, at a place that only a run computes."""
    fixed, starts, limits = list(key), [], []
    for k, (part, axis) in enumerate(zip(key, _axes(key, x.ndim), strict=True)):
        if isinstance(part, Tensor):
            start, extent, fixed[k] = part, 1, 0
        elif _traced((part,)):
            start, extent = part.start, _extent(part)
            fixed[k] = slice(0, extent, part.step)
        else:
            continue
        if extent > x.shape[axis] or as_tensor(start).dtype.kind not in "iu":
            raise IndexError("it is too long, or not an integer")
        starts.append(start)
        limits.append(
            (x.shape[axis], extent, dense_strides(x.shape)[axis], isinstance(part, Tensor))
        )
    view = View.of(
        x.shape, lambda array: array[tuple(fixed) if _has_ellipsis(key) else (*fixed, ...)]
    )
    with unpinned():
        offset = clear.call(
            pick_offset, (starts, limits), {}, current().place(s.node for s in starts)
        )
    result = moved("view", [x, offset], (view, 1, max(x.size - 1 - view.reach[1], 0)), view.shape)
    if not view.shape:
        return result
    return result.as_view_of(x, lambda base: get_item(as_tensor(base), key), view.is_dense)


def pick_offset(starts: list[Any], limits: list[tuple[int, int, int, bool]]) -> np.int64:
    offset = 0
    for start, (length, extent, stride, is_element) in zip(starts, limits, strict=True):
        first = (
            int(start) + length if start < 0 and (is_element or start + extent < 0) else int(start)
        )
        if not 0 <= first <= length - extent:
            raise IndexError(
                f"{extent} from index {start} is out of bounds for an axis of {length}; a slice "
                "by a loop's index must have its full length on every pass"
            )
        offset += first * stride
    return np.int64(offset)


def _extent(part: slice) -> int:
    if isinstance(part.start, Tensor) and isinstance(part.stop, Tensor):
        difference = _affine(part.stop.node)
        difference.subtract(_affine(part.start.node))
        extent = difference.pop(None, 0)
        if (
            not any(difference.values())
            and not isinstance(part.step, Tensor)
            and (part.step or 1) > 0
        ):
            return max(extent, 0)
    raise TraceError(
        "a slice must have the same length on every pass, as x[i * size : (i + 1) * size] has"
    )


def _affine(node: Node | int) -> Counter[Node | None]:
    """An integer as a sum of multiples of opaque values, and a constant under the key None."""
    if not isinstance(node, Node):
        return Counter({None: int(node)})
    if node.op == "literal" and node.size == 1:
        return _affine(node.params[0].array.item())
    if (
        node.op == "numpy"
        and node.dtype.kind == "i"
        and node.params[0].name in ("add", "subtract", "multiply")
    ):
        name, (x, y) = node.params[0].name, map(_affine, node.params[0].arguments(node.args)[0])
        if name != "multiply":
            (x.update if name == "add" else x.subtract)(y)
            return x
        for form, factor in (x, y), (y, x):
            if factor.keys() <= {None}:
                return Counter({term: times * factor[None] for term, times in form.items()})
    return Counter({node: 1})


def _positions(shape: Shape, key: Key) -> Tensor:
    """The flat positions that a key selects, computed by those who know the key."""
    numbers = as_tensor(np.arange(np.prod(shape, dtype=int)).reshape(shape))
    with unpinned():
        if all(part.ndim == 0 for part in _traced(key)) and all(
            _is_basic(p) or isinstance(p, Tensor) for p in key
        ):
            return _moving_view(numbers, key)
        if any(isinstance(part, slice) and _traced((part,)) for part in key):
            raise TraceError("slice by a loop's index and index by an array in two steps")
        return as_tensor(
            clear.call(pick, (numbers, key), {}, current().place(x.node for x in _traced(key)))
        )


def pick(array: Any, key: Key) -> Any:
    return array[key]
