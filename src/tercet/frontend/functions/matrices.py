"""Linear systems, inverses and Cholesky factors."""

import math
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_number, reshaped, secret_op, taken
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import FLOAT64


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), as_number(b, FLOAT64)
    order = a.shape[-1]
    if not b.ndim or b.shape[-min(b.ndim, 2)] != order:
        raise TraceError(f"the shapes {a.shape} and {b.shape} do not make a linear system")
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0].copy()
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *b.shape[-2:])
    # Right-hand sides that share a matrix become its columns, so that it is inverted once.
    own = (1,) * (len(batch) + 2 - a.ndim) + a.shape[:-2]
    shared = [axis for axis in range(len(batch)) if own[axis] != batch[axis]]
    last = range(-len(shared), 0)
    sides: Any = np.moveaxis(np.broadcast_to(b, shape), shared, last)
    columns = math.prod(sides.shape[len(batch) - len(shared) + 1 :])
    stacked = reshaped(sides, (math.prod(own), order, columns))
    solution: Any = reshaped(_applied("solve", _batched(a), stacked), sides.shape)
    return np.moveaxis(solution, last, shared).copy()


@implements(np.linalg.inv)
def inverse(a: Any) -> Any:
    a = _square(a)
    return reshaped(_applied("inverse", _batched(a)), a.shape).copy()


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = _square(a)
    if upper:
        return np.swapaxes(cholesky(np.swapaxes(a, -1, -2)), -1, -2).copy()
    # The lower triangle, mirrored. A host's upper triangle is not even shared.
    positions = np.arange(a.size).reshape(a.shape)
    symmetric = taken(a, np.maximum(positions, positions.swapaxes(-1, -2)))
    return reshaped(_applied("cholesky", _batched(symmetric)), a.shape).copy()


def _square(a: Any) -> Tensor:
    x = as_number(a, FLOAT64)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise TraceError(f"this takes a square matrix, or a stack of them, not the shape {x.shape}")
    return x


def _batched(a: Tensor) -> Tensor:
    return reshaped(a, (math.prod(a.shape[:-2]), *a.shape[-2:]))


def _applied(op: str, *operands: Tensor) -> Any:
    """Each result has the shape of its last operand."""
    shape = operands[-1].shape
    if not math.prod(shape):
        return secret_op("convert", np.zeros(shape), dtype=FLOAT64)
    return secret_op(op, *operands, dtype=FLOAT64, shape=shape)
