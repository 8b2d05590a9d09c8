"""Ops that make, move or pick elements."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tercet.frontend.privacy import constant, narrow
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.onnx.ops.registry import op
from tercet.onnx.values import Value, is_joint, is_secret

op("Identity")(lambda x: x)
op("Size", unread=["x"])(lambda x: np.int64(x.size))
op("Transpose")(lambda x, *, perm=None: np.transpose(x, perm))
op("Concat")(lambda *parts, axis: np.concatenate(parts, axis))
op("Tile", static=["repeats"])(lambda x, repeats: np.tile(x, repeats))
op("Unsqueeze", static=["axes"])(lambda x, axes: np.expand_dims(x, axes))
op("Squeeze", static=["axes"])(lambda x, axes=None: np.squeeze(x, tuple(axes) if axes else None))


@op("Shape", unread=["x"])
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(x.shape[start:end], np.int64)


@op("Dropout", static=["training_mode"], unread=["ratio"], results=2)
def dropout(x: Value, ratio: Value = None, training_mode: bool = False, *, seed: int = 0) -> Value:
    if training_mode:
        raise TraceError("it is in training mode; export the model for inference")
    return x, np.broadcast_to(True, x.shape)


@op("ConstantOfShape", static=["shape"])
def constant_of_shape(shape: list[int], *, value: Value = None) -> Value:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@op("Range", static=["start", "limit", "delta"])
def evenly_spaced(start: float, limit: float, delta: float, *, stash_type: int = 1) -> Value:
    return np.arange(start, limit, delta)


@op("Reshape", static=["shape"])
def reshape(x: Value, shape: list[int], *, allowzero: int = 0) -> Value:
    return x.reshape([n if n or allowzero else x.shape[k] for k, n in enumerate(shape)])


@op("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Expand", static=["shape"])
def expand(x: Value, shape: list[int]) -> Value:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))


@op("Slice", static=["starts", "ends", "axes", "steps"])
def sliced(
    x: Value, starts: list[int], ends: list[int], axes: Any = None, steps: Any = None
) -> Value:
    key = [slice(None)] * x.ndim
    for k, axis in enumerate(axes or range(len(starts))):
        start = max(starts[k], -x.shape[axis])  # Going backwards, Python would find nothing.
        key[axis] = slice(start, ends[k], steps[k] if steps else 1)
    return x[tuple(key)]


@op("Split", static=["split"], results=None)
def split_up(
    x: Value, split: Any = None, *, axis: int = 0, num_outputs: int = 0, output_count: int
) -> Value:
    sizes = split or [-(-x.shape[axis] // output_count)] * output_count
    return np.split(x, np.cumsum(sizes[:-1], dtype=int).tolist(), axis)


@op("Pad", static=["pads", "axes"], only={"mode": ["constant", "edge", "reflect", "wrap"]})
def pad(
    x: Value, pads: list[int], value: Value = None, axes: Any = None, *, mode: Any = "constant"
) -> Value:
    widths, count = np.zeros((x.ndim, 2), int), len(pads) // 2
    widths[list(axes or range(count))] = np.reshape(pads, (2, count)).T
    added, removed = np.maximum(widths, 0).tolist(), np.maximum(-widths, 0).tolist()

    def cropped(y: Value) -> Value:
        return y[tuple(slice(a, n - b) for (a, b), n in zip(removed, y.shape, strict=True))]

    if mode != "constant":
        return np.pad(cropped(x), added, mode)
    padded = np.pad(x, added)
    if value is not None:
        padded = np.where(np.pad(np.ones(x.shape, bool), added), padded, value.reshape(()))
    return cropped(padded)


@op("Trilu", static=["k"])
def triangle(x: Value, k: Any = 0, *, upper: int = 1) -> Value:
    return (np.triu if upper else np.tril)(x, int(np.ravel(k or 0)[0]))


def _as_index(indices: Value, x: Value, axis: int) -> Value:
    """An index that its owner checks takes no more bits than the axis needs."""
    is_shared = is_joint(indices, x) and not is_secret(indices)
    return narrow(indices, max(x.shape[axis], 1)) if is_shared else indices


def _traced_like(x: Value, other: Value) -> Value:
    """NumPy looks only at some arguments to find who implements a call."""
    return constant(x) if isinstance(other, Tensor) and not isinstance(x, Tensor) else x


@op("Gather")
def gather(x: Value, indices: Value = None, *, axis: int = 0, position: int = 0) -> Value:
    if indices is None:
        return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (position,)]
    return np.take(_traced_like(x, indices), _as_index(indices, x, axis), axis)


@op("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    key = [slice(n) for n in indices.shape]
    key[axis] = slice(None)
    return np.take_along_axis(x[tuple(key)], _as_index(indices, x, axis), axis)
