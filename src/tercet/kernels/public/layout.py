"""Kernels that move elements and compute nothing. Each is a copy between two views."""

from collections.abc import Iterable
from types import EllipsisType
from typing import Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array, Shape
from tercet.kernels.public import checks
from tercet.kernels.public.moving import move, moved


def copy(source: Any, source_start: Any, target: Array, target_start: Any, lengths: Any) -> Array:
    """Copy a box into `target`, keep the rest of it, and return it. The two may overlap."""
    source = checks.array(source, "source")
    if not isinstance(target, np.ndarray) or not target.flags.writeable:
        raise InputError("target must be a writeable NumPy array")
    if isinstance(target, np.ma.MaskedArray):
        raise InputError("target cannot be a masked array")
    checks.alike("dtype", source=source, target=target)
    checks.alike("ndim", source=source, target=target)
    lengths = checks.counts(lengths, "lengths", source.ndim)
    taken = _box(source, "source", source_start, lengths)
    filled = _box(np.asarray(target), "target", target_start, lengths)
    move(filled, moved(taken) if np.may_share_memory(taken, filled) else taken)
    return target


def _box(array: Array, name: str, start: Any, lengths: Shape) -> Array:
    start = checks.counts(start, f"{name}_start", array.ndim)
    if any(at + n > size for at, n, size in zip(start, lengths, array.shape, strict=True)):
        raise InputError(f"a box of {lengths} at {start} leaves the {name}, of shape {array.shape}")
    return _part(array, (slice(at, at + n) for at, n in zip(start, lengths, strict=True)))


def _part(array: Array, slices: Iterable[slice]) -> Array:
    """A view, even of an array that has no axes."""
    index: tuple[slice | EllipsisType, ...] = (*slices, ...)
    return array[index]


def transpose(source: Any, permutation: Any = None) -> Array:
    """Axis d of the result is axis permutation[d] of the source. By default they are reversed."""
    source = checks.array(source, "source")
    if permutation is not None:
        permutation = checks.axes(permutation, "permutation", source.ndim)
        checks.counts(permutation, "permutation", source.ndim)
    return moved(source.transpose(permutation))


def reverse(source: Any, axes: Any) -> Array:
    """Flip each of the axes."""
    source = checks.array(source, "source")
    flipped = checks.axes(axes, "axes", source.ndim)
    steps = (slice(None, None, -1 if axis in flipped else 1) for axis in range(source.ndim))
    return moved(_part(source, steps))


def broadcast(value: Any, shape: Any) -> Array:
    """An array that holds one element everywhere."""
    value = checks.element(value, "value")
    result = checks.allocate(checks.counts(shape, "shape"), value.dtype)
    result[...] = value
    return result


def tile(source: Any, shape: Any) -> Array:
    """result[i] = source[i mod source.shape]. The shape need not be a multiple of the source's."""
    source = checks.array(source, "source")
    result = checks.allocate(checks.counts(shape, "shape", source.ndim), source.dtype)
    if not result.size:
        return result
    if not source.size:
        raise InputError(f"an empty source cannot fill the shape {result.shape}")
    done = [slice(min(pair)) for pair in zip(source.shape, result.shape, strict=True)]
    move(_part(result, done), _part(source, done))
    for axis in reversed(range(source.ndim)):
        # Each step doubles what is done, so it stays a whole number of periods until the last.
        while (filled := done[axis].stop) < result.shape[axis]:
            done[axis] = slice(min(2 * filled, result.shape[axis]))
            lines, before = result[*done], [slice(None)] * axis
            move(lines[*before, filled:], lines[*before, : done[axis].stop - filled])
    return result


def pad(source: Any, value: Any, low: Any, high: Any, interior: Any = None) -> Array:
    """Along each axis, put copies of `value` before, after and between the elements."""
    source = checks.array(source, "source")
    value = checks.element(value, "value", source.dtype)
    amounts = {"low": low, "high": high, "interior": interior}
    if interior is None:
        amounts["interior"] = [0] * source.ndim
    listed = [checks.counts(x, name, source.ndim) for name, x in amounts.items()]
    shape, places = [], []
    for length, before, after, between in zip(source.shape, *listed, strict=True):
        end = before + length + max(length - 1, 0) * between
        shape.append(end + after)
        places.append(slice(before, end, between + 1))
    result = broadcast(value, shape)
    move(_part(result, places), source)
    return result
