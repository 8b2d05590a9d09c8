"""Ordinary NumPy on values that a host holds in the clear."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.frontend.primitives import as_tensor, record, require_numeric
from tercet.frontend.tensor import Tensor, Tie, read_only
from tercet.ir import nests
from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, Holders
from tercet.ir.types import Array, Shape

_DATA_SHAPED = (
    "nonzero", "flatnonzero", "argwhere", "extract", "compress", "trim_zeros", "unique",
    "setdiff1d", "setxor1d", "union1d", "intersect1d",
)  # fmt: skip
_IN_PLACE = ("at", "copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal")
_WRITING = ("save", "savez", "savez_compressed", "savetxt")


@dataclass(frozen=True)
class _Sample:
    """What a trial run tells of one result."""

    dtype: np.dtype[Any]
    shape: Shape
    value: Any  # If the operands are constants, the result itself.
    base: int | None  # The operand that NumPy made it a view of.


def call(
    function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any], holders: Holders
) -> Any:
    name = function.__name__
    if name in _IN_PLACE:
        raise TraceError(f"{name} changes its argument in place; write x[index] = value")
    if name in _WRITING:
        raise TraceError(f"{name} would run while tracing; return the value, and save the result")
    operands: list[Tensor] = []

    def hole(leaf: Any) -> Any:
        if isinstance(leaf, np.generic | type) or not hasattr(leaf, "__array__"):
            return leaf
        operands.append(as_tensor(leaf))
        return Hole(len(operands) - 1)

    template = nests.transform(hole, (tuple(args), keywords))
    owner = getattr(function, "__self__", function)
    origin = owner if isinstance(owner, np.ufunc) else function.__module__
    probe = NumpyCall(
        name, function, template, repr(nests.transform(_spelling, (origin, template)))
    )
    is_constant = holders == EVERYONE and all(x.array is not None for x in operands)
    if not is_constant and (name.startswith(_DATA_SHAPED) or (name == "where" and len(args) == 1)):
        raise TraceError(
            f"the size of the result of {name} depends on the data; keep the shape and mask "
            "instead, as in np.where(condition, x, 0)"
        )

    def result(pick: int, sample: _Sample) -> Tensor:
        require_numeric(sample.dtype)
        params = (replace(probe, pick=pick),)
        return record("numpy", operands, params, sample.dtype, sample.shape, holders)

    def again(pick: int, base: Tensor) -> Tensor:
        return as_tensor(nests.leaves(function(*args, **keywords))[pick]).copy()

    samples, results = _tried(probe, operands, is_constant), []
    for pick, sample in enumerate(nests.leaves(samples)):
        made = as_tensor(sample.value) if is_constant else result(pick, sample)
        if sample.base is not None:
            made.tied(
                Tie(operands[sample.base], functools.partial(again, pick), read_only), made.layout
            )
        results.append(made)
    return nests.refill(samples, results)


def _tried(probe: NumpyCall, operands: Sequence[Tensor], is_constant: bool) -> Any:
    """Run the call on stand-ins. An element-wise one needs only one element of each."""
    function, (args, keywords) = probe.function, probe.template
    is_elementwise = (
        isinstance(function, np.ufunc)
        and not (function.signature or keywords or is_constant)
        and all(isinstance(arg, Hole) or np.isscalar(arg) for arg in args)
    )
    stand_ins = [
        np.ones(1, x.dtype) if is_elementwise else _stand_in(x, function) for x in operands
    ]
    args, keywords = probe.arguments(stand_ins)
    if is_constant:
        results = function(*args, **keywords)
    else:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            results = function(*args, **keywords)

    def described(result: Any) -> _Sample:
        array = np.asarray(result)
        shape = np.broadcast_shapes(*(x.shape for x in operands)) if is_elementwise else array.shape
        bases = (k for k, x in enumerate(stand_ins) if np.may_share_memory(array, x))
        return _Sample(array.dtype, shape, array, next(bases, None))

    return nests.transform(described, results)


def _stand_in(x: Tensor, function: Callable[..., Any]) -> Array:
    if x.array is not None:
        return x.array
    if "linalg" in (getattr(function, "__module__", None) or "") and x.ndim >= 2:
        return np.broadcast_to(np.eye(*x.shape[-2:], dtype=x.dtype), x.shape)  # It is not singular.
    # Only 0 is a valid index into every axis. Tercet's own functions of indices are named pick_*.
    is_index = x.dtype.kind in "iu" and function.__name__.startswith(("take", "choose", "pick"))
    return np.broadcast_to(np.array(not is_index, x.dtype), x.shape)


def _spelling(leaf: Any) -> Any:
    """The same on every machine, so that parties can compare it."""
    if callable(leaf) and not isinstance(leaf, np.ufunc | type):
        raise TraceError("a function cannot be passed to NumPy here; call it on the traced values")
    return leaf.__name__ if isinstance(leaf, type | np.ufunc) else leaf
