"""Convolution and pooling."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tercet.frontend.privacy import share
from tercet.ir.types import Array
from tercet.onnx.ops.layers import by_channel
from tercet.onnx.ops.registry import op
from tercet.onnx.values import Value, is_joint

PADDINGS = {"auto_pad": ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]}


class _Axis(NamedTuple):
    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    windows: int

    @property
    def places(self) -> Array:
        """For each offset in the kernel, the element that each window has there."""
        starts = np.arange(self.windows) * self.stride - self.before
        return np.add.outer(np.arange(self.kernel) * self.dilation, starts)


def _axes(
    x: Value, kernel: Any, auto_pad: str, pads: Any, strides: Any, dilations: Any, ceil: int = 0
) -> list[_Axis]:
    axes, rank = [], len(kernel)
    for k, (length, size) in enumerate(zip(x.shape[2:], kernel, strict=True)):
        stride, dilation = strides[k] if strides else 1, dilations[k] if dilations else 1
        span = (size - 1) * dilation + 1
        before, after = (pads[k], pads[rank + k]) if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            total = max((-(-length // stride) - 1) * stride + span - length, 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        count, rest = divmod(length + before + after - span, stride)
        count += 1 + bool(ceil and rest and auto_pad == "NOTSET")
        count -= bool(ceil and (count - 1) * stride >= length + before)
        if count < 1:
            raise ValueError(f"a window of {span} does not fit an axis of {length}")
        axes.append(_Axis(length, size, stride, dilation, before, after, count))
    return axes


def _windows(x: Value, axes: list[_Axis]) -> Value:
    """(batch, channels, *windows, *kernel), with zeros beyond the edges."""
    widths = [(a.before, max(int(a.places.max()) + 1 - a.length, 0)) for a in axes]
    if np.any(widths):
        x = np.pad(x, [(0, 0), (0, 0), *widths])
    spans = tuple((a.kernel - 1) * a.dilation + 1 for a in axes)
    windows: Value = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    starts = (slice(0, a.windows * a.stride, a.stride) for a in axes)
    return windows[(..., *starts, *(slice(None, None, a.dilation) for a in axes))]


@op("Conv", only=PADDINGS)
def convolve(
    x: Value,
    w: Value,
    b: Value = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Value:
    if x.shape[1] != w.shape[1] * group:
        raise ValueError(f"it takes {w.shape[1] * group} channels, not {x.shape[1]}")
    axes, rank = _axes(x, w.shape[2:], auto_pad, pads, strides, dilations), x.ndim - 2
    if is_joint(x, w) and not isinstance(x, np.ndarray):
        x = share(x)  # Before the windows repeat each element.
    order = (1, *range(2 + rank, 2 + 2 * rank), 0, *range(2, 2 + rank))
    columns = _windows(x, axes).transpose(order).reshape(group, math.prod(w.shape[1:]), -1)
    product = w.reshape(group, len(w) // group, -1) @ columns
    y = product.reshape(len(w), len(x), *(a.windows for a in axes)).swapaxes(0, 1)
    return y if b is None else y + by_channel(b, y)


@op("AveragePool", only=PADDINGS)
def average_pool(
    x: Value,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Value:
    axes = _axes(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    counts = []
    for a in axes:
        first, end = (-a.before, a.length + a.after) if count_include_pad else (0, a.length)
        counts.append(np.sum((a.places >= first) & (a.places < end), 0))
    sums = np.sum(_windows(x, axes), tuple(range(-len(axes), 0)))
    return sums / functools.reduce(np.multiply.outer, counts).astype(np.float32)


@op("MaxPool", only=PADDINGS)
def max_pool(
    x: Value,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
) -> Value:
    """One axis after another, which takes fewer comparisons. No ring holds -infinity, so a place
    beyond an edge repeats an element of its own window."""
    axes = _axes(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    for axis, a in enumerate(axes, 2):
        is_inside = (a.places >= 0) & (a.places < a.length)
        if not is_inside.any(0).all():
            raise ValueError("a window holds nothing but padding")
        places = np.where(is_inside, a.places, a.places[is_inside.argmax(0), np.arange(a.windows)])
        x = functools.reduce(np.maximum, [np.take(x, row, axis) for row in places])
    return x
