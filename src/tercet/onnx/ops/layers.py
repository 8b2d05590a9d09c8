"""Products of matrices, softmax, and normalisation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.frontend.functions.activations import log_softmax, rsqrt, softmax
from tercet.onnx.ops.layout import flatten
from tercet.onnx.ops.reductions import euclidean
from tercet.onnx.ops.registry import op
from tercet.onnx.values import Value, scaled, visible

op("MatMul")(lambda a, b: a @ b)
op("Einsum")(lambda *operands, equation: np.einsum(equation.replace(" ", ""), *operands))


@op("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value = None,
    *,
    alpha: Value = None,
    beta: Value = None,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    b = b if alpha is None else b * alpha.astype(np.float64)  # Their owner does this for nothing.
    product = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    return product if c is None else product + (c if beta is None else c * beta)


def _along_axis(function: Callable[[Value, int], Value]) -> Callable[..., Value]:
    def run(x: Value, *, axis: int | None = None, opset: int) -> Value:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        return function(flatten(x, axis=1 if axis is None else axis), 1).reshape(x.shape)

    return run


op("Softmax")(_along_axis(softmax))
op("LogSoftmax")(_along_axis(log_softmax))


def by_channel(values: Value, x: Value) -> Value:
    return values.reshape(-1, *[1] * (x.ndim - 2))


@op("BatchNormalization", only={"training_mode": [0], "spatial": [1]})
def batch_normalisation(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: Any = 1e-5,
    momentum: Any = None,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    factor = scale * rsqrt(variance.astype(np.float64) + visible(epsilon, variance))
    return scaled(x, by_channel(factor, x)) + by_channel(bias - mean * factor, x)


def _inverse_size(x: Value, axes: tuple[int, ...], epsilon: Any) -> Value:
    return rsqrt(np.mean(np.square(x), axes, keepdims=True) + visible(epsilon, x))


def _standardised(x: Value, first: int, epsilon: Any) -> tuple[Value, Value, Value]:
    """Over the axes from `first` on. Also gives the mean and the inverse deviation."""
    axes = tuple(range(x.ndim))[first:]
    mean = np.mean(x, axes, keepdims=True)
    inverse = _inverse_size(centred := x - mean, axes, epsilon)
    return centred * inverse, mean, inverse


@op("LayerNormalization", results=3)
def layer_normalisation(
    x: Value,
    scale: Value,
    bias: Value = None,
    *,
    axis: int = -1,
    epsilon: Any = 1e-5,
    stash_type: int = 1,
) -> Value:
    standard, mean, inverse = _standardised(x, axis, epsilon)
    return standard * scale if bias is None else standard * scale + bias, mean, inverse


@op("RMSNormalization")
def root_mean_square_normalisation(
    x: Value, scale: Value, *, axis: int = -1, epsilon: Any = 1e-5, stash_type: int = 1
) -> Value:
    return x * _inverse_size(x, tuple(range(x.ndim))[axis:], epsilon) * scale


@op("InstanceNormalization")
def instance_normalisation(x: Value, scale: Value, bias: Value, *, epsilon: Any = 1e-5) -> Value:
    return _standardised(x, 2, epsilon)[0] * by_channel(scale, x) + by_channel(bias, x)


def divided_by_size(x: Value, size: Value) -> Value:
    """Zeros stay zeros."""
    return x / np.where(size == 0, 1, size)


@op("LpNormalization", only={"p": [1, 2]})
def unit_length(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    return divided_by_size(x, euclidean(x, axis) if p == 2 else np.sum(abs(x), axis, keepdims=True))
