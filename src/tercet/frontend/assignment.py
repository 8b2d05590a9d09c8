"""Assigning by index. A value never changes in the graph, so each assignment builds a new one."""

import math
from typing import Any

import numpy as np

from tercet.frontend import clear, keys, windows
from tercet.frontend.keys import ALL, Key
from tercet.frontend.primitives import (
    along,
    as_tensor,
    converted,
    flat_positions,
    picked,
    reshaped,
    taken,
)
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ir.placements import unpinned
from tercet.ir.types import Array, Shape
from tercet.ir.views import View


def set_item(x: Tensor, key: Any, value: Any) -> None:
    try:
        x.become(with_item(x, keys.settled(key), converted(value, x.dtype)))
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        raise TraceError(
            f"this assignment does not fit {x.dtype}{list(x.shape)}: {error}"
        ) from error


def with_item(x: Tensor, key: Key, value: Tensor) -> Tensor:
    """x with x[key] = value."""
    if traced := keys.traced(key):
        if any(part.dtype.kind == "b" for part in traced):
            return _with_mask(x, key, value)
        return _with_traced(x, key, value)
    if keys.is_basic(key):
        old = x[keys.as_view(key)]
        # `x[key] += y` has changed x through the view by the time that it assigns.
        return x if old.node is value.node else _with_slices(x, key, _fitted(value, old.shape))
    if lone := keys.lone_vector(key, x.shape):
        slices, axis, indices = lone
        old = x[slices]
        value = _fitted(value, (*old.shape[:axis], len(indices), *old.shape[axis + 1 :]))
        sources = pick_sources(x.shape[axis : axis + 1], indices, indices.shape)
        return with_item(
            x, slices, picked(as_tensor(np.concatenate([old, value], axis)), sources, axis)
        )
    positions = flat_positions(x.shape, key)
    return taken(_pool(x, value), pick_sources(x.shape, positions, value.shape))


def _fitted(value: Tensor, shape: Shape) -> Tensor:
    """Broadcast as assignment does, which also drops leading axes of length 1."""
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value[0]
    if np.broadcast_shapes(value.shape, shape) != shape:
        raise ValueError(f"a value of shape {value.shape} cannot fill {shape}")
    return as_tensor(np.broadcast_to(value, shape))


def _with_slices(x: Tensor, key: Key, value: Tensor) -> Tensor:
    ranges = [range(length) for length in x.shape]
    for part, axis in zip(key, keys.axes_of(key, x.ndim), strict=True):
        if isinstance(part, slice):
            ranges[axis] = ranges[axis][part]
        elif part is not None and part is not ...:
            ranges[axis] = range(index := ranges[axis][part], index + 1)
    return _with_block(x, ranges, reshaped(value, tuple(map(len, ranges)))) if value.size else x


def _with_block(x: Tensor, ranges: list[range], block: Tensor, axis: int = 0) -> Tensor:
    """Replace the elements in these ranges, one axis at a time from `axis` on."""
    if axis == x.ndim:
        return block
    places = ranges[axis]
    if places.step < 0:
        places, block = places[::-1], along(block, axis, slice(None, None, -1))
    first, last, step = places[0], places[-1], places.step
    block = _with_block(along(x, axis, slice(first, last + 1, step)), ranges, block, axis + 1)
    if step > 1 and len(places) > 1:
        block = _interleaved(along(x, axis, slice(first, last)), block, axis, step)
    pieces = [along(x, axis, slice(first)), block, along(x, axis, slice(last + 1, None))]
    return as_tensor(np.concatenate(pieces, axis))


def _interleaved(old: Tensor, new: Tensor, axis: int, step: int) -> Tensor:
    """`new` with the step - 1 elements of `old` that lie between each of its own and the next."""
    groups = reshaped(old, (*old.shape[:axis], -1, step, *old.shape[axis + 1 :]))
    heads: Any = np.expand_dims(along(new, axis, slice(-1)), axis + 1)
    woven = np.concatenate([heads, along(groups, axis + 1, slice(1, None))], axis + 1)
    pieces = [reshaped(woven, old.shape), along(new, axis, slice(-1, None))]
    return as_tensor(np.concatenate(pieces, axis))


def _with_mask(x: Tensor, key: Key, value: Tensor) -> Tensor:
    """A traced mask selects a number of elements that depends on the data, so all get one value."""
    *before, mask = key
    axis = len(before)
    if not isinstance(mask, Tensor) or any(not isinstance(p, slice) or p != ALL for p in before):
        raise TraceError("a traced mask can follow only whole axes; use np.where(mask, value, x)")
    if x.shape[axis : axis + mask.ndim] != mask.shape:
        raise IndexError(f"the mask has the shape {mask.shape}")
    lead, rest = x.shape[:axis], x.shape[axis + mask.ndim :]
    if value.ndim > len(rest) and value.shape[-len(rest) - 1] != 1:
        raise TraceError(
            "the number of elements that a traced mask selects depends on the data; keep the "
            "shape, as in np.where(mask, value, x)"
        )
    value = reshaped(_fitted(value, (*lead, 1, *rest)), (*lead, *[1] * mask.ndim, *rest))
    return as_tensor(np.where(reshaped(mask, mask.shape + (1,) * len(rest)), value, x))


def _with_traced(x: Tensor, key: Key, value: Tensor) -> Tensor:
    if not keys.is_known_with(key, pool := _pool(x, value)):
        return _with_secret(x, key, value)
    with unpinned():
        holders = current().place(part.node for part in keys.traced(key))
        if keys.is_basic(key):
            view, offset = windows.located(x.shape, key)
            positions = clear.call(pick_window, (view, offset), {}, holders)
        else:
            positions = positions_of(x.shape, key)
        return taken(pool, clear.call(pick_sources, (x.shape, positions, value.shape), {}, holders))


def _with_secret(x: Tensor, key: Key, value: Tensor) -> Tensor:
    """Mark the one place with a secret mask. `take` checks each index against its axis."""
    if len(key) > x.ndim or not all(isinstance(part, Tensor) and not part.ndim for part in key):
        raise TraceError(
            "assigning at a secret index takes one scalar for each leading axis; use "
            "np.where(np.arange(n) == index, value, x)"
        )
    mask: Any = True
    for axis, index in enumerate(key):
        places = as_tensor(np.arange(x.shape[axis]))
        mask = mask & reshaped(places == np.take(places, index), (-1, *[1] * (len(key) - axis - 1)))
    return _with_mask(x, (mask,), _fitted(value, x.shape[len(key) :]))


def positions_of(shape: Shape, key: Key) -> Tensor:
    """The flat positions that a traced key selects, computed by those who know the key."""
    if keys.traced(tuple(part for part in key if isinstance(part, slice))):
        raise TraceError("slice by a loop's index and index by an array in two steps")
    with unpinned():
        holders = current().place(part.node for part in keys.traced(key))
        return as_tensor(clear.call(pick_positions, (shape, key), {}, holders))


def _pool(x: Tensor, value: Tensor) -> Tensor:
    return as_tensor(np.concatenate([x, value], axis=None))


def pick_positions(shape: Shape, key: Key) -> Array:
    return flat_positions(shape, key)


def pick_window(view: View, offset: Array) -> Array:
    return np.asarray(view.positions() + offset)


def pick_sources(shape: Shape, positions: Array, value_shape: Shape) -> Array:
    """For each element, its place among the old elements followed by the new ones."""
    sources = np.arange(size := math.prod(shape))
    sources[positions] = size + np.arange(math.prod(value_shape)).reshape(value_shape)
    return sources.reshape(shape)
