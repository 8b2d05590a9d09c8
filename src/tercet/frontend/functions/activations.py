"""What machine learning needs and NumPy lacks. Each works on plain arrays too."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.frontend.dispatch import dispatched, implements
from tercet.frontend.functions.maths import real
from tercet.frontend.functions.reductions import axes_of, count_of, moved_axes
from tercet.frontend.primitives import as_number, reshaped, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.types import FLOAT64


def relu(x: Any) -> Any:
    """max(x, 0)."""
    return np.maximum(x, 0)


@dispatched
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    x = np.multiply(x, 1.0)
    decay = np.exp(-abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


@dispatched
def log_sigmoid(x: Any) -> Any:
    """log(sigmoid(x)), which stays accurate far below zero."""
    return -np.logaddexp(0, np.multiply(x, -1.0))


@dispatched
def erf(x: Any) -> Any:
    """The error function."""
    x = np.multiply(x, 1.0)
    return np.vectorize(math.erf, otypes=[x.dtype])(x)[()]


@dispatched
def gelu(x: Any) -> Any:
    """x times the normal distribution function of x; not the tanh approximation."""
    return np.multiply(x, 0.5) * (1 + erf(np.multiply(x, math.sqrt(0.5))))


@dispatched
def rsqrt(x: Any) -> Any:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


@dispatched
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """log(softmax(x)), which stays accurate where softmax is tiny."""
    x = np.multiply(x, 1.0)
    lowered = x - x.max(axis, keepdims=True, initial=-np.inf)
    return lowered - np.log(np.exp(lowered).sum(axis, keepdims=True))


@dispatched
def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x), scaled to sum to 1 along an axis."""
    return np.exp(log_softmax(x, axis))


def _normalising(op: str) -> Callable[..., Any]:
    def apply(x: Tensor, axis: Any = -1) -> Any:
        axes = axes_of(x, axis)
        ends = range(-len(axes), 0)
        last = as_number(moved_axes(x, axes, ends), FLOAT64)
        if x.size == 0:
            return x.astype(FLOAT64)
        rows = reshaped(last, (-1, count_of(x, axis), 1))
        result = secret_op(op, rows, dtype=FLOAT64, shape=rows.shape)
        return moved_axes(reshaped(result, last.shape), ends, axes).copy()

    return apply


for _function in sigmoid, log_sigmoid, erf, gelu:
    implements(_function)(real(_function.__name__))
implements(rsqrt)(real("root", Fraction(-1, 2)))
implements(softmax)(_normalising("softmax"))
implements(log_softmax)(_normalising("log_softmax"))
