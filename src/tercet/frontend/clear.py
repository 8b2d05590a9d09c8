"""Ordinary NumPy on values that a host holds in the clear."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.frontend.primitives import as_tensor, record, require_numeric
from tercet.frontend.tensor import Tensor
from tercet.ir import nests
from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, Holders
from tercet.ir.types import Array

_DATA_SHAPED = (
    "nonzero", "flatnonzero", "argwhere", "extract", "compress", "trim_zeros", "unique",
    "setdiff1d", "setxor1d", "union1d", "intersect1d",
)  # fmt: skip
_IN_PLACE = ("at", "copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal")


def call(
    function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any], holders: Holders
) -> Any:
    name = function.__name__
    if name.startswith(_DATA_SHAPED) or (name == "where" and len(args) == 1):
        raise TraceError(
            f"the size of the result of {name} depends on the data; keep the shape and mask "
            "instead, as in np.where(condition, x, 0)"
        )
    if name in _IN_PLACE:
        raise TraceError(f"{name} changes its argument in place; write x[index] = value")
    operands: list[Tensor] = []

    def hole(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor | np.ndarray):
            return leaf
        operands.append(as_tensor(leaf))
        return Hole(len(operands) - 1)

    template = nests.transform(hole, (tuple(args), keywords))
    owner = getattr(function, "__self__", function)
    settings = repr(
        nests.transform(
            _spelling, (function.__module__ if not isinstance(owner, np.ufunc) else owner, template)
        )
    )
    probe = NumpyCall(name, function, template, settings)
    is_constant = holders == EVERYONE and all(x.array is not None for x in operands)
    if is_constant:
        args, keywords = probe.arguments([x.array for x in operands])
        return nests.transform(as_tensor, function(*args, **keywords))
    results = []
    for pick, (dtype, shape) in enumerate(nests.leaves(sample := _types(probe, operands))):
        require_numeric(dtype)
        params = (NumpyCall(name, function, template, settings, pick),)
        results.append(record("numpy", operands, params, dtype, shape, holders))
    return nests.refill(sample, results)


class _Type:
    """Not a tuple, so that it is a leaf of a nest."""

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = dtype, shape

    def __iter__(self) -> Any:
        return iter((self.dtype, self.shape))


def _types(probe: NumpyCall, operands: Sequence[Tensor]) -> Any:
    """Run the call on stand-ins. An element-wise one needs only one element of each."""
    function = probe.function
    is_elementwise = (
        isinstance(function, np.ufunc) and not function.signature and not probe.template[1]
    )
    is_elementwise &= not any(isinstance(arg, list | tuple) for arg in probe.template[0])
    stand_ins = [
        np.ones(1, x.dtype) if is_elementwise else _stand_in(x, function) for x in operands
    ]
    args, keywords = probe.arguments(stand_ins)
    with warnings.catch_warnings(action="ignore"):
        sample = function(*args, **keywords)

    def described(result: Any) -> _Type:
        shape = (
            np.broadcast_shapes(*(x.shape for x in operands))
            if is_elementwise
            else np.shape(result)
        )
        return _Type(np.asarray(result).dtype, shape)

    return nests.transform(described, sample)


def _stand_in(x: Tensor, function: Callable[..., Any]) -> Array:
    if x.array is not None:
        return x.array
    if "linalg" in (getattr(function, "__module__", None) or "") and x.ndim >= 2:
        return np.broadcast_to(np.eye(*x.shape[-2:], dtype=x.dtype), x.shape)  # It is not singular.
    is_index = x.dtype.kind in "iu" and function.__name__.startswith(("take", "choose", "pick"))
    return np.broadcast_to(np.array(not is_index, x.dtype), x.shape)


def _spelling(leaf: Any) -> Any:
    """The same on every machine, so that parties can compare it."""
    if callable(leaf) and not isinstance(leaf, np.ufunc | type):
        raise TraceError("a function cannot be passed to NumPy here; call it on the traced values")
    return leaf.__name__ if isinstance(leaf, type | np.ufunc) else leaf
