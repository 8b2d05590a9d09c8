"""Negacyclic transforms in place. Nothing is checked."""

from __future__ import annotations

import functools

import numpy as np

from tercet.ir.types import Array
from tercet.lattice.arithmetic import add, multiply, subtract
from tercet.lattice.primes import some_root


@functools.lru_cache(maxsize=64)
def _table(n: int, q: int, sign: int) -> Array:
    root = some_root(n, q)
    root = pow(min(pow(root, k, q) for k in range(1, 2 * n, 2)), sign, q)
    table = np.ones(1, np.uint64)
    while len(table) < n:
        table = np.concatenate([table, multiply(table, pow(root, n // 2 // len(table), q), q)])
    return table


def forward(x: Array, q: int) -> None:
    n = x.shape[-1]
    for m in (1 << k for k in range(n.bit_length() - 1)):
        a, b = np.moveaxis(x.reshape(-1, m, 2, n // 2 // m), 2, 0)
        t = multiply(b, _table(n, q, 1)[m : 2 * m, None], q)
        a[:], b[:] = add(a, t, q), subtract(a, t, q)


def inverse(x: Array, q: int) -> None:
    n = x.shape[-1]
    for m in (n >> k for k in range(1, n.bit_length())):
        a, b = np.moveaxis(x.reshape(-1, m, 2, n // 2 // m), 2, 0)
        a[:], b[:] = add(a, b, q), multiply(subtract(a, b, q), _table(n, q, -1)[m : 2 * m, None], q)
    multiply(x, pow(n, -1, q), q, x)
