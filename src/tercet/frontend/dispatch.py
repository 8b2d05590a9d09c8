"""Route each NumPy call: to NumPy itself where one host can run it, else to its secret form."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.frontend import clear, origins
from tercet.frontend.containers import unpacked
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir import nests
from tercet.ir.errors import TraceError


@dataclass(frozen=True)
class Implementation:
    function: Callable[..., Any]
    anywhere: bool  # It serves clear operands too, as layout functions do.


class OnlyInTheClear(TraceError):
    """These arguments are supported on one host's own values, where NumPy itself takes them."""


IMPLEMENTATIONS: dict[Callable[..., Any], Implementation] = {}
_signature = functools.cache(inspect.signature)


def implements[Function: Callable[..., Any]](
    *functions: Callable[..., Any], anywhere: bool = False
) -> Callable[[Function], Function]:
    """Register the secret form of NumPy functions. It takes just the arguments that it supports."""

    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, Implementation(implementation, anywhere)))
        return implementation

    return register


def dispatched[Function: Callable[..., Any]](reference: Function) -> Function:
    """Make a function on plain arrays work on traced ones, as NumPy's own do."""

    @functools.wraps(reference)
    def function(*args: Any, **keywords: Any) -> Any:
        args, keywords = unpacked((args, keywords))
        if any(isinstance(leaf, Tensor) for leaf in nests.leaves((args, keywords))):
            return dispatch(function, args, keywords)
        return reference(*args, **keywords)

    return function  # type: ignore[return-value]


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    prefix = "tc" if module.startswith("tercet") else module.replace("numpy", "np")
    return f"{prefix}.{function.__name__}"


def dispatch(function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    args, keywords = unpacked((args, keywords))
    out, mask = keywords.pop("out", None), True
    if isinstance(function, np.ufunc):
        mask = keywords.pop("where", True)
    if mask is not True and out is None:
        raise TraceError(f"{name_of(function)} with where= needs out=, for the other elements")
    try:
        result = _routed(function, args, keywords)
        broadcasts = isinstance(function, np.ufunc) and not function.signature
        return result if out is None else _stored(result, out, mask, broadcasts)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:  # NumPy's own complaints.
        raise TraceError(f"{name_of(function)}: {error}") from error


def _routed(function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    found = IMPLEMENTATIONS.get(function)
    refusal: TraceError | None = None
    if found and found.anywhere:
        try:
            return _called(function, found, args, keywords)
        except OnlyInTheClear as error:
            refusal = error
    tensors = [x for x in nests.leaves((args, keywords)) if isinstance(x, Tensor)]
    if holders := current().place(x.node for x in tensors):
        return clear.call(function, args, keywords, holders)
    if found is None or refusal:
        raise refusal or TraceError(
            f"{name_of(function)} is not supported on secrets; apply it to one host's own "
            "values, or to a result after tc.reveal"
        )
    return _called(function, found, args, keywords)


def _called(function: Any, found: Implementation, args: Any, keywords: Any) -> Any:
    try:
        _signature(found.function).bind(*args, **keywords)
    except TypeError as error:
        raise OnlyInTheClear(
            f"{name_of(function)} does not take these arguments here: {error}"
        ) from None
    return origins.traced(function, found.function, args, keywords)


def _stored(result: Any, out: Any, mask: Any, broadcasts: bool) -> Any:
    (target, *others) = out if isinstance(out, tuple) else (out,)
    if others or not isinstance(result, Tensor):
        raise TraceError("out= takes one result; assign several with a, b = ...")
    if not isinstance(target, Tensor):
        raise TraceError(
            "a plain NumPy array cannot take a traced value in place; write a = a + b, not a += b"
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TraceError(
            f"{result.dtype} cannot be stored in place in {target.dtype}; write a = a + b"
        )
    if result.ndim > target.ndim or not (broadcasts or result.shape == target.shape):
        raise ValueError(f"a result of shape {result.shape} does not fit in {target.shape}")
    target[...] = result if mask is True else np.where(mask, result.astype(target.dtype), target)
    return target
