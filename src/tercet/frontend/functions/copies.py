"""Repeating, shifting, adding and dropping elements. These serve secret and clear values alike."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tercet.frontend.dispatch import OnlyInTheClear, implements
from tercet.frontend.functions.joining import concatenate
from tercet.frontend.primitives import along, as_tensor, converted, picked, reshaped, with_axis
from tercet.frontend.tensor import Tensor


def _resized(x: Tensor, axis: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


@implements(np.tile, anywhere=True)
def tile(A: Any, reps: Any) -> Tensor:
    x, counts = as_tensor(A), np.atleast_1d(np.asarray(reps)).tolist()
    rank = max(x.ndim, len(counts))
    counts, lengths = ([1] * (rank - len(sizes)) + list(sizes) for sizes in (counts, x.shape))
    pairs = list(zip(counts, lengths, strict=True))
    spaced = reshaped(x, [n for length in lengths for n in (1, length)])
    copies: Any = np.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshaped(copies, [math.prod(pair) for pair in pairs]).copy()


@implements(np.repeat, anywhere=True)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    x, axis = with_axis(np.atleast_1d(a), axis)
    if (counts := np.asarray(repeats)).size != 1:
        return picked(x, np.repeat(np.arange(x.shape[axis]), repeats), axis)
    spaced, count = as_tensor(np.expand_dims(x, axis + 1)), int(counts.item())
    copies: Any = np.broadcast_to(spaced, _resized(spaced, axis + 1, count))
    return reshaped(copies, _resized(x, axis, x.shape[axis] * count)).copy()


@implements(np.roll, anywhere=True)
def roll(a: Tensor, shift: Any, axis: Any = None) -> Tensor:
    if isinstance(shift, Tensor) and shift.array is None:
        raise OnlyInTheClear("np.roll needs a constant shift; write x[(np.arange(n) - shift) % n]")
    if axis is None:
        return reshaped(roll(reshaped(a, a.size), shift, 0), a.shape).copy()
    for places, each in np.broadcast(np.asarray(shift), axis):
        each = normalize_axis_index(each, a.ndim)
        cut = -int(places) % max(a.shape[each], 1)
        a = concatenate([along(a, each, slice(cut, None)), along(a, each, slice(cut))], each)
    return a.copy()


@implements(np.pad, anywhere=True)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tensor:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise OnlyInTheClear(f"np.pad of a secret does not support the mode {mode!r}")
    x = as_tensor(array)
    if isinstance(pad_width, dict):
        named = {normalize_axis_index(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(named.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
    if widths.dtype.kind != "i" or np.any(widths < 0):
        raise ValueError("the widths must be integers, and not negative")
    fills: Any = np.broadcast_to(converted(constant_values, x.dtype), (x.ndim, 2))
    for axis, ends in enumerate(widths):
        if mode == "constant":
            before, after = (
                np.broadcast_to(fill, _resized(x, axis, width))
                for fill, width in zip(fills[axis], ends, strict=True)
            )
            x = concatenate([before, x, after], axis)
        else:
            x = picked(x, np.pad(np.arange(x.shape[axis]), ends, mode), axis)
    return x.copy()


@implements(np.delete, anywhere=True)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    x, axis = with_axis(arr, axis)
    return picked(x, np.delete(np.arange(x.shape[axis]), _public_places(obj)), axis)


@implements(np.insert, anywhere=True)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    (x, axis), places = with_axis(arr, axis), _public_places(obj)
    new, length = converted(values, x.dtype), x.shape[axis]
    count = len(np.insert(np.zeros(length, bool), places, True)) - length
    if count == 1:  # One place takes any number of slices.
        new = reshaped(new, (1,) * (x.ndim - new.ndim) + new.shape)
        if not isinstance(places, slice) and not np.ndim(places):
            new = new.transpose(np.insert(np.arange(1, new.ndim), axis, 0))
        count = new.shape[axis]
    sources = np.insert(np.arange(length), places, length + np.arange(count))
    pool = concatenate([x, np.broadcast_to(new, _resized(x, axis, count))], axis)
    return picked(pool, sources, axis)


def _public_places(places: Any) -> Any:
    if isinstance(places, Tensor) and places.array is None:
        raise OnlyInTheClear("the places to insert at or delete must be constants")
    return places.array if isinstance(places, Tensor) else places


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    if n < 0:
        raise ValueError("the order must not be negative")
    if n == 0:
        return as_tensor(a)
    x, axis = with_axis(a, axis)
    pieces = [as_tensor(piece) for piece in (prepend, x, append) if piece is not None]
    x = concatenate(
        [p if p.ndim else np.broadcast_to(p, _resized(x, axis, 1)) for p in pieces], axis
    )
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x
