"""Clear arithmetic that folds factors and summands together. Integers never wrap in it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.frontend.primitives import as_tensor, converted, record, reshaped
from tercet.frontend.tensor import Tensor
from tercet.ir.placements import EVERYONE
from tercet.ir.types import FLOAT64, INT64, UINT64

_LARGEST_INTEGER = 2**62
_TOO_LARGE = "integers must stay that small on their way to an encrypted result; use floats"


def admitted(x: Tensor, bound: float | None = None, advice: str = "") -> Tensor:
    """Its holder checks it against this bound, or against those that follow from its inputs."""
    return record("admit", [x], (bound, advice, False), x.dtype, x.shape, x.node.holders)


def entered(x: Tensor) -> Tensor:
    """A host's floats are rounded at once, so that the parts of `(x - v) * w` all see one w."""
    if x.dtype.kind == "b":
        return converted(x, np.uint8)
    if x.dtype.kind != "f" or x.node.holders == EVERYONE:
        return admitted(x)
    return record("admit", [x], (None, "", True), FLOAT64, x.shape, x.node.holders)


def widened(*values: Tensor) -> list[Any]:
    """In one type: float64 if any is a float, else int64."""
    if any(x.dtype.kind == "f" for x in values):
        return [converted(x, FLOAT64) for x in values]
    checked = (
        admitted(x, _LARGEST_INTEGER, _TOO_LARGE) if x.dtype == UINT64 else x for x in values
    )
    return [converted(x, INT64) for x in checked]


def folded(function: Callable[..., Any], *values: Tensor) -> Tensor:
    """Sums or products. The same of the magnitudes shows whether any integer could have wrapped."""
    operands = widened(*values)
    result: Any = as_tensor(function(*operands))
    if result.dtype.kind == "f":
        return as_tensor(result)
    size: Any = as_tensor(function(*(abs(x.astype(FLOAT64)) for x in operands)))
    size = admitted(size, _LARGEST_INTEGER, _TOO_LARGE)
    return as_tensor(np.where(np.isfinite(size), result, 0))  # Always so; it keeps the check alive.


def sum_of_products(a: Tensor | None, b: Tensor | None, axes: Sequence[int]) -> Tensor:
    """Over some axes, which are kept with length 1. One factor may be left out."""
    if a is None or b is None:
        only = b if a is None else a
        assert only is not None
        return folded(lambda x: x.sum(tuple(axes), keepdims=True), only) if axes else only
    if not axes:
        return folded(np.multiply, a, b)
    left, right, restore = as_matmul(a, b, axes)
    return as_tensor(restore(folded(np.matmul, left, right)))


def as_matmul(a: Any, b: Any, axes: Sequence[int]) -> tuple[Tensor, Tensor, Callable[[Any], Any]]:
    """A sum of products as a batch of matrix products, and the way back from its result."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    batch, rows, columns = (
        [k for k in range(a.ndim) if k not in axes and (a.shape[k] > 1, b.shape[k] > 1) in kinds]
        for kinds in ([(True, True), (False, False)], [(True, False)], [(False, True)])
    )

    def grouped(x: Any, absent: list[int], *groups: Sequence[int]) -> Tensor:
        x = np.broadcast_to(x, [1 if k in absent else n for k, n in enumerate(shape)])
        x = x.transpose([k for group in (*groups, absent) for k in group])
        return reshaped(x, [math.prod(shape[k] for k in group) for group in groups])

    def restore(product: Any) -> Any:
        order = [*batch, *rows, *columns, *axes]
        lengths = [1 if k in axes else shape[k] for k in order]
        return product.reshape(lengths).transpose(np.argsort(order).tolist())

    return grouped(a, columns, batch, rows, axes), grouped(b, rows, batch, axes, columns), restore
