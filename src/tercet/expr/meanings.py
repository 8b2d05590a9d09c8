"""The references of the ops that NumPy lacks or defines otherwise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.ir.types import FLOAT64, Array


def in_double(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda *args: np.asarray(function(*(x.astype(FLOAT64) for x in args)), args[0].dtype)


def _each(function: Callable[..., Any], *args: Array) -> Array:
    return np.asarray(np.vectorize(function, otypes=[args[0].dtype])(*args))


def _unsigned(x: Array) -> Array:
    return x.astype(f"u{x.dtype.itemsize}")


def signum(x: Array) -> Array:
    return np.asarray((x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


def sqrt(x: Array) -> Array:
    return np.sqrt(x) if x.dtype.kind == "f" else _each(lambda n: math.isqrt(max(n, 0)), x)


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def sigmoid(x: Array) -> Array:
    decay = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, decay, 1) / (1 + decay))


def gelu_erf(x: Array) -> Array:
    """By erfc, since 1 + erf cancels below zero."""
    return np.asarray(np.maximum(x, -40) * 0.5 * _each(math.erfc, x * -math.sqrt(0.5)))


def round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def popcount(x: Array) -> Array:
    return np.asarray(np.bitwise_count(_unsigned(x)), x.dtype)


def leading_zeros(x: Array) -> Array:
    return _each(lambda n: 8 * x.itemsize - int(n).bit_length(), _unsigned(x)).astype(x.dtype)


def divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    remainder: Array = np.fmod(a, b)
    return np.asarray((a - remainder) // b)


def power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        # No library's pow rounds these three as well as their own instructions do.
        exact = [b == 2, b == -1, (b == 0.5) & (a > 0)], [a * a, 1 / a, np.sqrt(a)]
        return np.select(*exact, in_double(np.float_power)(a, b))
    exponents: Array = np.maximum(b, 0)
    return np.where(b < 0, 0, a**exponents)


def shift_in_zeros(x: Array, places: Array) -> Array:
    return np.asarray(_unsigned(x) >> _unsigned(places)).astype(x.dtype)


def select(a: Array, b: Array, condition: Array) -> Array:
    return np.where(condition, a, b)


def clamp(x: Array, low: Array, high: Array) -> Array:
    raised = np.where(x < low, low, x)
    return np.where(raised > high, high, raised)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.maximum(np.nan_to_num(x.astype(FLOAT64)), low)
    return np.asarray(np.where(x >= high + 1, dtype.type(high), x.astype(dtype)))
