"""Loops that are traced once and stay loops, with the signatures of JAX's."""

import numbers
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tercet.frontend.containers import Container, count_in, unpacked
from tercet.frontend.primitives import as_tensor, converted, secret_dtype
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current, is_tracing
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.graph import Graph
from tercet.ir.placements import EVERYONE, Holders, common, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import INT64

Step = Callable[[Any, Any], tuple[Any, Any]]  # From (index, carry) to (carry, what to stack).


def fori_loop(
    lower: int,
    upper: int,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: Any = None,
) -> Any:
    """`for i in range(lower, upper): value = body_fun(i, value)`. The index can slice."""
    lower, upper = _whole(lower), _whole(upper)
    if upper <= lower:
        return init_val

    def step(index: Any, carry: Any) -> tuple[Any, Any]:
        with unpinned():
            index = index + lower if lower else index
        return body_fun(index, carry), ()

    return repeat(upper - lower, step, init_val)[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: Any = 1,
) -> tuple[Any, Any]:
    """`for x in xs: carry, y = f(carry, x)`. Returns the last carry, and the ys stacked."""
    convert: Any = as_tensor if is_tracing() else np.asarray
    xs = _each(convert, unpacked(xs))
    lengths = {x.shape[0] if x.ndim else None for x in present(xs)}
    lengths |= set() if length is None else {_whole(length)}
    if len(lengths) != 1 or (count := lengths.pop()) is None or count < 0:
        raise TraceError("scan needs xs whose first axes have one length, or a length")

    def step(index: Any, carry: Any) -> tuple[Any, Any]:
        with unpinned():
            index = count - 1 - index if reverse else index
            x = _each(
                lambda leaf: (
                    leaf[index].copy() if count else np.zeros_like(leaf, shape=leaf.shape[1:])
                ),
                xs,
            )
        result = f(carry, x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TraceError("the function of a scan returns a pair: (carry, y)")
        return result[0], result[1]

    with current().excused(count == 0) if is_tracing() else nullcontext():
        carry, ys = repeat(max(count, 1), step, init)
    if count == 0:
        return init, _each(lambda y: np.zeros((0, *y.shape[1:]), y.dtype), ys)
    return carry, _each(lambda y: y[::-1].copy(), ys) if reverse else ys


def _whole(bound: Any) -> int:
    if not isinstance(bound, numbers.Integral):
        raise TraceError(f"a loop's bounds are public integers, not {bound!r}")
    return int(bound)


def _each(function: Callable[[Any], Any], nest: Any) -> Any:
    return nests.transform(lambda leaf: None if leaf is None else function(leaf), nest)


def present(nest: Any) -> list[Any]:
    return [leaf for leaf in nests.leaves(nest) if leaf is not None]


def refilled(nest: Any, values: Any) -> Any:
    remaining = iter(values)
    return _each(lambda _: next(remaining), nest)


def repeat(count: int, step: Step, initial: Any, *, alone: Holders = EVERYONE) -> tuple[Any, Any]:
    """A loop that one host runs `alone` ends early, once the first leaf of its carry is false."""
    if not is_tracing():
        rows = []
        for number in range(count):
            initial, row = step(number, initial)
            rows.append(present(row))
        return initial, refilled(row, map(np.stack, zip(*rows, strict=True)))
    trace, source = current(), user_line()
    first, types = _start(initial, alone)
    while True:  # A carry that starts public may come back secret; then trace again with that.
        with trace.inside(body := Graph(trace.scope, is_conditional=alone != EVERYONE)):
            trace.source = source
            index = Tensor(trace.parameter(INT64, (), EVERYONE))
            carries = [
                Tensor(trace.parameter(d, x.shape, at))
                for x, (d, at) in zip(first, types, strict=True)
            ]
            carry, row = step(index, refilled(initial, carries))
            if count_in(carry) < count_in(initial):  # The body treats a table as an array.
                initial = unpacked(initial)
                first, types = _start(initial, alone)
                continue
            last = matching(carry, initial, first, "a loop's carry before and after a pass")
            joined = [
                _joined(dtype, holders, x) for (dtype, holders), x in zip(types, last, strict=True)
            ]
            if is_stable := joined == types:
                dtypes = [dtype for dtype, _ in types]
                results = [
                    *map(converted, last, dtypes, strict=True),
                    *map(as_tensor, present(row)),
                ]
                body.results = [x.node for x in results]
                for node in body.results:
                    trace.require_visible(node)
        if is_stable:
            break
        types = joined
    starts = [x.node for x in map(converted, first, dtypes, strict=True)]
    trace.source = source
    values = [Tensor(node) for node in trace.results(trace.loop(body, count, starts))]
    return refilled(initial, values), refilled(row, values[len(first) :])


def _start(initial: Any, alone: Holders) -> tuple[list[Tensor], list[tuple[Any, Holders]]]:
    first = [as_tensor(leaf) for leaf in present(initial)]
    return first, [(x.dtype, common(x.node.holders, alone)) for x in first]


def matching(nest: Any, like: Any, first: list[Tensor], what: str) -> list[Tensor]:
    """The leaves of a nest, in the order of those of another, which are `first`."""
    last = [as_tensor(leaf) for leaf in present(_ordered(nest, like, what))]
    before, after = ([x.shape for x in tensors] for tensors in (first, last))
    if before != after:
        raise TraceError(f"{what} must have the same shapes, not {before} and {after}")
    return last


def _ordered(nest: Any, like: Any, what: str) -> Any:
    if isinstance(like, dict) and isinstance(nest, dict) and like.keys() == nest.keys():
        return [_ordered(nest[key], value, what) for key, value in like.items()]
    if isinstance(like, tuple | list) and isinstance(nest, tuple | list) and len(like) == len(nest):
        return [_ordered(a, b, what) for a, b in zip(nest, like, strict=True)]
    if isinstance(like, dict | tuple | list) or isinstance(nest, dict | tuple | list):
        raise TraceError(f"{what} must be nested alike")
    if isinstance(like, Container) and not like.is_like(nest):
        raise TraceError(f"{what} must be tables with the same columns, or arrays")
    return nest if isinstance(like, Container) else unpacked(nest)


def _joined(dtype: np.dtype[Any], holders: Holders, x: Tensor) -> tuple[np.dtype[Any], Holders]:
    dtype = np.result_type(dtype, x.dtype)
    holders = common(holders, x.node.holders) or current().secret()
    return dtype if holders else secret_dtype(dtype), holders
