"""Record primitive ops. Every NumPy function is written over these few calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, NOBODY, Holders, Replicated, pinned, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import BOOL, FLOAT64, Array, Literal, Shape
from tercet.ir.views import View


def record(
    op: str,
    args: Sequence[Tensor],
    params: tuple[Any, ...],
    dtype: np.dtype[Any],
    shape: Shape,
    holders: Holders,
) -> Tensor:
    trace = current()
    trace.source = user_line()
    if holders == NOBODY:
        dtype = secret_dtype(dtype)
    return Tensor(
        trace.add(op, [x.node for x in args], params, dtype, tuple(map(int, shape)), holders)
    )


def secret_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """All secret floats are the placement's fixed-point type, and are revealed as float64."""
    return FLOAT64 if dtype.kind == "f" else dtype


def require_numeric(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TraceError(
            f"only booleans, integers and floats of up to 64 bits are supported, not {dtype}"
        )


def as_tensor(x: Any) -> Tensor:
    """A public array or number as a traced constant."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, list | tuple) and any(isinstance(item, Tensor) for item in x):
        return as_tensor(np.stack(x))
    array = np.asarray(x)
    require_numeric(array.dtype)
    literal = Literal(array.astype(array.dtype.newbyteorder("=")))
    return record("literal", (), (literal,), literal.array.dtype, array.shape, EVERYONE)


def secret_op(
    op: str, *operands: Any, dtype: Any, shape: Shape | None = None, params: tuple[Any, ...] = ()
) -> Tensor:
    """A primitive of `tercet.protocols.rules`. Without a shape, its operands are broadcast."""
    args = [as_tensor(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in args)) if shape is None else shape
    return record(op, args, params, np.dtype(dtype), shape, current().secret())


def result_type(*operands: Any) -> np.dtype[Any]:
    """NumPy's promotion, in which Python's numbers yield to arrays."""
    return np.result_type(
        *(x if type(x) in (bool, int, float) else as_tensor(x).dtype for x in operands)
    )


def as_number(x: Any, dtype: np.dtype[Any]) -> Tensor:
    """An operand of arithmetic in this dtype. Integers need no conversion to serve as floats."""
    if type(x) is int and dtype.kind == "f" and abs(x) >= 2**63:
        return as_tensor(float(x))
    x = as_tensor(x)
    if x.dtype != BOOL:
        return x
    with unpinned():
        return as_tensor(x.astype(np.uint8))


def moved(op: str, args: Sequence[Tensor], params: tuple[Any, ...], shape: Shape) -> Tensor:
    """A layout op. It reveals nothing and costs no message, so it stays where its operands are."""
    nodes = [x.node for x in args]
    if isinstance(pinned(), Replicated):
        with unpinned():
            holders = current().place(nodes)
    else:
        holders = current().place(nodes)
    return record(op, args, params, args[0].dtype, shape, holders)


def viewed(x: Any, rearrange: Callable[[Array], Array]) -> Tensor:
    """Any NumPy function that only makes a strided view of its argument."""
    x = as_tensor(x)
    view = View.of(x.shape, rearrange)
    if x.array is not None:
        result = as_tensor(rearrange(x.array))
    elif view.is_dense and view.size == x.size:
        result = _with_shape(x, view.shape)
    else:
        result = moved("view", [x], (view, 0, 0), view.shape)

    def derive(base: Any) -> Any:
        return viewed(base, rearrange) if isinstance(base, Tensor) else rearrange(base)

    return result.as_view_of(x, derive, view.is_dense)


def reshaped(x: Any, shape: Any) -> Tensor:
    x = as_tensor(x)
    if x.is_contiguous:
        return viewed(x, lambda array: array.reshape(shape))
    return reshaped(x.copy(), shape).copy()


def _with_shape(x: Tensor, shape: Shape) -> Tensor:
    return x.copy() if shape == x.shape else moved("reshape", [x], (), shape)


def taken(x: Tensor, positions: Any) -> Tensor:
    """The elements at flat positions, which must be valid, and known wherever x is."""
    positions = as_tensor(positions)
    if x.array is not None and positions.array is not None:
        return as_tensor(x.array.reshape(-1)[positions.array])
    return moved("take", [x, as_tensor(positions.astype(np.int64))], (), positions.shape)


def rearranged(function: Callable[..., Array], *operands: Any) -> Tensor:
    """Any NumPy function that only moves and repeats elements, tried on their numbers."""
    tensors = [as_tensor(x) for x in operands]
    ends = np.cumsum([x.size for x in tensors])
    numbered = [
        np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(tensors, ends, strict=True)
    ]
    pool = np.concatenate(
        [np.ravel(x) for x in tensors], dtype=result_type(*operands), casting="unsafe"
    )
    return taken(as_tensor(pool), function(*numbered))
