"""Quantised values, which are exact integers between their scales."""

from typing import Any

import numpy as np

from tercet.onnx.ops.elementwise import divide
from tercet.onnx.ops.layers import by_channel
from tercet.onnx.ops.registry import DTYPES, op
from tercet.onnx.ops.windows import PADDINGS, convolve
from tercet.onnx.values import Value, is_joint, scaled

_INTEGERS = [0, 2, 3, 4, 5]


def _spread(values: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point for the whole of x, for each slice, or for each block."""
    if block_size:
        return np.take(values, np.arange(x.shape[axis]) // block_size, axis)
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim == 1 else values


def _centred(x: Value, zero_point: Value, axis: int, block_size: int = 0) -> Value:
    wide = x.astype(np.int32 if x.dtype.itemsize < 4 else np.int64)
    return wide if zero_point is None else wide - _spread(zero_point, x, axis, block_size)


def _saturated(x: Value, zero_point: Value, dtype: np.dtype[Any]) -> Value:
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x) + zero_point, limits.min, limits.max).astype(dtype)


@op("QuantizeLinear", only={"output_dtype": _INTEGERS})
def quantise(
    x: Value,
    scale: Value,
    zero_point: Value = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    steps = divide(x.astype(scale.dtype, copy=False), _spread(scale, x, axis, block_size))
    if zero_point is None:
        return _saturated(steps, 0, DTYPES[output_dtype or 2])
    return _saturated(steps, _spread(zero_point, x, axis, block_size), zero_point.dtype)


@op("DequantizeLinear")
def dequantise(
    x: Value,
    scale: Value,
    zero_point: Value = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    steps = _centred(x, zero_point, axis, block_size).astype(scale.dtype)
    return scaled(steps, _spread(scale, x, axis, block_size))


@op("DynamicQuantizeLinear", results=3)
def quantise_to_fit(x: Value) -> Value:
    low, high = np.minimum(np.min(x), 0), np.maximum(np.max(x), 0)
    width = np.where(high == low, 255, high - low)
    if is_joint(x):  # A small scale has few digits in fixed point.
        steps, start = x * (inverse := 255 / width), -low * inverse
    else:
        steps, start = x / (width / 255), -low / (width / 255)
    zero_point = _saturated(start, 0, np.dtype(np.uint8))
    return _saturated(steps, zero_point, zero_point.dtype), width / 255, zero_point


@op("MatMulInteger")
def integer_product(a: Value, b: Value, a_zero: Value = None, b_zero: Value = None) -> Value:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


def _requantised(sums: Value, factor: Value, zero_point: Value) -> Value:
    return _saturated(scaled(sums.astype(np.float64), factor), zero_point, zero_point.dtype)


@op("QLinearMatMul")
def quantised_product(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    factor = _spread(a_scale, a, -2).astype(np.float64) * _spread(b_scale, b, -1) / y_scale
    return _requantised(integer_product(a, b, a_zero, b_zero), factor, y_zero)


@op("ConvInteger", only=PADDINGS)
def integer_convolution(
    x: Value, w: Value, x_zero: Value = None, w_zero: Value = None, **window: Any
) -> Value:
    return convolve(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **window)


@op("QLinearConv", only=PADDINGS)
def quantised_convolution(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    b: Value = None,
    **window: Any,
) -> Value:
    sums = integer_convolution(x, w, x_zero, w_zero, **window).astype(np.int64)
    factor = by_channel(x_scale.astype(np.float64) * w_scale / y_scale, sums)
    return _requantised(sums if b is None else sums + by_channel(b, sums), factor, y_zero)
