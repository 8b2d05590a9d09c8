"""Where a value is, and how a model's constants keep their meaning in fixed point."""

from typing import Any

import numpy as np

from tercet.frontend.dispatch import dispatched
from tercet.frontend.privacy import narrow
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ir.placements import NOBODY
from tercet.ir.types import Fixed

Value = Any  # A plain array or a traced one.


def is_secret(x: Value) -> bool:
    return isinstance(x, Tensor) and x.node.is_secret


def is_joint(*values: Value) -> bool:
    """Whether an op on these would run on secrets."""
    nodes = [x.node for x in values if isinstance(x, Tensor)]
    return bool(nodes) and current().place(nodes) == NOBODY


def fixed() -> Fixed:
    placement = current().secure
    assert placement, "only a joint op asks"
    return placement.dtype


def reach() -> float:
    """The magnitude up to which no secret is refused."""
    return 2.0 ** fixed().integral


def is_float(x: Value) -> bool:
    return bool(x.dtype.kind == "f")


def widened(x: Value) -> Value:
    """In float16, a square or a sum inside an op overflows long before its result does."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def require_no_cut(x: Value, *others: Value) -> None:
    """For an op that works in floats and gives x's dtype. Cutting 728.9999 would give 728."""
    if not is_float(x) and is_joint(x, *others):
        raise TraceError("a root, logarithm or float power of a secret integer cannot be exact")


def secret_first(a: Value, b: Value) -> list[Value]:
    """Or else the larger."""
    return sorted([a, b], key=lambda x: (not is_secret(x), -x.size))


def scaled(x: Value, factor: Value) -> Value:
    """x times a factor. One that a host knows gets the fractional bits that the ring has spare."""
    factor = factor if isinstance(factor, Tensor) else np.asarray(factor)
    if not isinstance(factor, Tensor) or is_secret(factor) or not is_joint(x, factor):
        return x * factor
    spare = fixed().ring - 6 - 2 * (fixed().integral + fixed().fractional)
    if not (spare and is_float(factor)):
        return x * factor
    return x * (bounded(factor).astype(np.float64) * 2.0**spare) * 2.0**-spare


def visible(epsilon: Value, beside: Value) -> Value:
    """An epsilon that is not rounded to 0, since it is there to keep a divisor from 0."""
    epsilon = epsilon if isinstance(epsilon, Tensor) else np.asarray(epsilon)
    if epsilon.size > 1 or is_secret(epsilon) or not is_float(epsilon):
        return epsilon
    if not is_joint(epsilon, beside):
        return epsilon
    unit = 2.0 ** -fixed().fractional
    return np.where(abs(epsilon) < unit, np.sign(epsilon) * np.float64(unit), epsilon)


@dispatched
def _clipped(x: Value, bound: float) -> Value:
    return np.clip(x.astype(np.float64), -bound, bound)


def limit_for(x: Value, limit: Value) -> tuple[Value, Value]:
    """Operands that compare as these do, even if the limit is infinite or the largest float."""
    if is_secret(limit) or limit.size > 1 or not (is_float(limit) and is_joint(x, limit)):
        return x, limit
    bound = 4 * reach()  # Beyond all that the guard lets pass.
    return bounded(x), narrow(_clipped(visible(limit, x), bound), bound)


def bounded(x: Value) -> Value:
    return narrow(x, reach())
