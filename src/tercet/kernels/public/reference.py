"""What each public kernel computes, in plain NumPy. These check nothing and are not fast."""

import functools
from typing import Any

import numpy as np

from tercet.ir.types import Array, Shape


def copy(
    source: Array, source_start: Shape, target: Array, target_start: Shape, lengths: Shape
) -> Array:
    before = source.copy()
    for index in np.ndindex(*lengths):
        target[*np.add(target_start, index)] = before[*np.add(source_start, index)]
    return target


def transpose(source: Array, permutation: Shape | None = None) -> Array:
    return source.transpose(permutation).copy()


def reverse(source: Array, axes: Shape) -> Array:
    return np.array(np.flip(source, axes))


def broadcast(value: Array, shape: Shape) -> Array:
    return np.full(shape, np.reshape(value, ()))


def tile(source: Array, shape: Shape) -> Array:
    for axis, length in enumerate(shape):
        source = source.take(np.arange(length), axis, mode="wrap")
    return source


def pad(source: Array, value: float, low: Shape, high: Shape, interior: Shape) -> Array:
    for axis, length in enumerate(source.shape):
        between = np.repeat(np.arange(1, length), interior[axis]).tolist()
        source = np.insert(source, [0] * low[axis] + between + [length] * high[axis], value, axis)
    return source


def select(condition: Array, left: Array, right: Array) -> Array:
    return np.where(condition != 0, left, right)


def convert(source: Array, dtype: Any) -> Array:
    if source.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        with np.errstate(over="ignore", invalid="ignore"):
            return source.astype(dtype)
    limits, values = np.iinfo(dtype), np.nan_to_num(source.astype(float)).ravel().tolist()
    held = [min(max(int(x), limits.min), limits.max) for x in values]
    return np.array(held, dtype).reshape(source.shape)


def multiply_add(addend: Array, left: Array, right: Array) -> Array:
    return np.asarray(addend + left * right)


def _reduce(absorb: Any, source: Array, initial: float, axis: int) -> Array:
    terms = np.moveaxis(source, axis, 0)[..., None]
    total: Array = functools.reduce(absorb, terms, np.full(terms.shape[1:], initial, source.dtype))
    return total[..., 0]


reduce_sum = functools.partial(_reduce, np.add)
reduce_min = functools.partial(_reduce, lambda total, term: np.where(term < total, term, total))
reduce_max = functools.partial(_reduce, lambda total, term: np.where(term > total, term, total))


def matmul(left: Array, right: Array, bias: Array | None = None) -> Array:
    sums: Array = np.einsum("ik,kj->ij", left, right)
    return sums if bias is None else sums + bias[:, None]


def quantised_matmul(
    left: Array,
    right: Array,
    bias: Array | None = None,
    mantissa: Any = None,
    exponent: Any = None,
    dtype: Any = None,
) -> Array:
    sums = matmul(left.astype(np.int64), right.astype(np.int64), bias)
    if mantissa is None:
        return sums.astype(np.int32)
    mantissa, exponent = (np.array(x, np.int64).reshape(-1, 1) for x in (mantissa, exponent))
    scaled: Array = (sums * mantissa + (1 << 30 - exponent)) >> 31 - exponent
    limits = np.iinfo(dtype or left.dtype)
    return scaled.clip(limits.min, limits.max).astype(limits.dtype)
