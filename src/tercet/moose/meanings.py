"""What those operators compute that are not just one NumPy call."""

from typing import Any

import numpy as np

import tercet as tc
from tercet.ir.types import Literal


def constant(value: Any) -> Any:
    """Strings and shapes stay plain Python. Like the rest of a program, all are public."""
    return tc.constant(value.array) if isinstance(value, Literal) else value


def dot(x: Any, y: Any) -> Any:
    if not {x.ndim, y.ndim} <= {1, 2}:
        raise tc.TraceError(f"Dot takes vectors and matrices, not shapes {x.shape} and {y.shape}")
    return x @ y


def maximum(*operands: Any) -> Any:
    """As one reduction, whose comparisons form a tree."""
    return np.max(np.stack(np.broadcast_arrays(*operands)), axis=0)


def at_least_2d(x: Any, to_column_vector: bool) -> Any:
    if x.ndim > 2:
        raise tc.TraceError(f"AtLeast2D takes a rank of up to 2, not the shape {x.shape}")
    return x if x.ndim == 2 else x.reshape((-1, 1) if to_column_vector else (1, -1))


def index_axis(x: Any, axis: int, index: int) -> Any:
    return np.moveaxis(x, axis, 0)[index]


def sliced(x: Any, slice: tuple[slice, ...]) -> Any:
    # Moose prints only a slice's first axis, so to fill in the others would hide a loss.
    if len(slice) != (rank := 1 if isinstance(x, tuple) else x.ndim):
        raise tc.TraceError(f"Slice needs a slice for each of {rank} axes, and has {len(slice)}")
    key = tuple(np.s_[part.start or None : part.stop : part.step] for part in slice)
    return x[key[0]] if isinstance(x, tuple) else x[key]


def select(mask: Any, x: Any, axis: int) -> Any:
    if mask.ndim != 1 or axis >= x.ndim:
        raise tc.TraceError(f"Select takes a vector as its index, and an axis of {x.shape}")
    return x[(np.s_[:],) * axis + (mask,)]
