"""Pointwise arithmetic on residues. Nothing is checked."""

from __future__ import annotations

import numpy as np

from tercet.ir.types import Array


def add(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    return np.remainder(a + b, q, out=out)


def subtract(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    return np.remainder(a + (q - b), q, out=out)


def multiply(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    quotient = (a.astype(float) * b / q).astype(np.uint64)
    return reduce((a * b - quotient * q).view(np.int64), q, out)


def reduce(x: Array, q: int, out: Array | None = None) -> Array:
    return np.positive((x % q).view(np.uint64), out=out)


def dot(a: Array, b: Array, q: int, out: Array | None = None) -> Array:
    total = np.zeros((*a.shape[:2], *b.shape[2:]), np.uint64)
    for term in range(a.shape[2]):
        add(total, multiply(a[:, :, term, None], b[:, None, term], q), q, total)
    return np.positive(total, out=out)
