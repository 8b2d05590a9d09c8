"""Linear maps over GF(2). The last axis of an array of wires runs over separate inputs."""

import functools
from typing import Any

import numpy as np

from tercet.ir.types import Array


def bits_of(values: Array) -> Array:
    """The eight planes of a vector of bytes, the lowest first."""
    return (values >> np.arange(8)[:, None] & 1).astype(bool)


def combinations(wanted: Array, known: Array) -> Array:
    """For each wanted truth table, which of the known ones XOR to it. By Gaussian elimination."""
    inputs = known.shape[-1]
    known = known.reshape(-1, inputs)
    count = len(known)
    # Beside each table stands how it was made.
    rows = np.concatenate([known, wanted.reshape(-1, inputs)])
    rows = np.concatenate([rows, np.eye(len(rows), count, dtype=bool)], axis=1)
    for k in range(count):
        if (pivots := np.flatnonzero(rows[k, :inputs])).size:
            rows[k + 1 :] ^= rows[k + 1 :, pivots[:1]] & rows[k]
    assert not rows[count:, :inputs].any()
    return rows[count:, inputs:].reshape(*wanted.shape[:-1], count)


def mapped(matrix: Array, wires: Any) -> Any:
    """`matrix @ wires`: the first term of every result, plus the second of every result, ..."""
    rows = matrix.reshape(-1, matrix.shape[-1])
    wires = wires.reshape(rows.shape[1], -1)
    places = np.full((rows.sum(axis=1).max(), len(rows)), len(wires))
    for column, row in zip(places.T, rows, strict=True):
        column[: row.sum()] = np.flatnonzero(row)
    padded = np.concatenate([wires, np.zeros((1, wires.shape[1]), bool)])  # For shorter sums.
    total = functools.reduce(np.logical_xor, (padded[terms] for terms in places))
    return total.reshape(*matrix.shape[:-1], -1)
