"""Branches, and loops whose length depends on data, with the signatures of JAX's.

Only one host may know which way a run goes, so they are real jumps only on that host's values.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tercet.frontend.containers import count_in, unpacked
from tercet.frontend.loops import matching, present, refilled, repeat
from tercet.frontend.primitives import as_tensor, converted, moved
from tercet.frontend.privacy import share
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import DISCLOSING, current, is_tracing
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import EVERYONE, NOBODY, Host, pinned

_UNENDING = 2**62


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`.

    A host that can run both sides alone runs just the one. Otherwise both are computed, and
    `np.where` chooses, so that nobody learns anything from it. The other side's guards then pass.
    """
    pred = unpacked(pred)
    if not isinstance(pred, Tensor) or pred.array is not None:
        return (true_fun if pred else false_fun)(*operands)
    flag, sides = _flag(pred), None

    def side(function: Callable[..., Any], is_other: Any = False) -> Any:
        with current().branch() as made, current().excused(is_other):
            # Copies, so that neither side can change the other's.
            result = function(*nests.transform(_copied, operands))
        if any(node.op in DISCLOSING for node in made):
            raise TraceError("a branch cannot reveal or keep; do that to the result of tc.cond")
        return result

    if host := _sole_host([flag]):
        with suppress(TraceError):  # A true mistake is raised again below.
            sides = [
                _only_if(taken, host, lambda function=function: side(function))  # type: ignore[misc]
                for taken, function in ((flag, true_fun), (~flag, false_fun))
            ]
    chosen, other = sides or (side(true_fun, ~flag), side(false_fun, flag))
    chosen = unpacked(chosen) if count_in(other) < count_in(chosen) else chosen
    first = [as_tensor(leaf) for leaf in present(chosen)]
    second = matching(other, chosen, first, "the two sides of tc.cond")
    return refilled(chosen, (_selected(flag, a, b) for a, b in zip(first, second, strict=True)))


def _selected(flag: Tensor, a: Tensor, b: Tensor) -> Any:
    """A host's value is shared within its side, so it need only be in range if that is taken."""
    if current().place(x.node for x in (flag, a, b)) == NOBODY:
        a, b = (x if x.array is not None else share(x) for x in (a, b))
    return np.where(flag, a, b)


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """`while cond_fun(value): value = body_fun(value)`, on the clear values of one host."""
    if not is_tracing():
        while cond_fun(init_val):
            init_val = body_fun(init_val)
        return init_val
    flag = _flag(cond_fun(init_val))
    if (host := _sole_host([flag, *map(as_tensor, present(init_val))])) is None:
        raise TraceError(
            "the length of this loop would show in the messages, so it needs the values of one "
            "host, or a `with host:` block; on secrets, use tc.fori_loop with a fixed count"
        )

    def step(_: Any, carry: Any) -> tuple[Any, Any]:
        with _alone(host):
            value = _held(body_fun(carry[1]))
            return (_flag(cond_fun(value)), value), ()

    return repeat(_UNENDING, step, (flag, init_val), alone=host.holders)[0][1]


def _only_if(flag: Tensor, host: Host, compute: Callable[[], Any]) -> Any:
    """A loop of at most one pass. If it is skipped, its results hold rubbish."""

    def step(_: Any, carry: Any) -> tuple[Any, Any]:
        with _alone(host):
            return carry, _held(compute())

    rows = repeat(1, step, flag, alone=host.holders)[1]
    return refilled(rows, (row[0] for row in present(rows)))


@contextmanager
def _alone(host: Host) -> Iterator[None]:
    with host, current().branch() as made:
        yield
    if stray := next((x for x in made if not _is_own(x, host)), None):
        raise TraceError(
            f"only {host.name} knows whether this line runs, so it cannot involve a secret or "
            "another host; use tc.fori_loop with a fixed count",
            stray.source,
        )


def _held(nest: Any) -> Any:
    """The values as the pinned host's own, so that no other party waits for them."""
    values = map(as_tensor, present(nest))
    return refilled(nest, (moved("reshape", [x], (), x.shape) for x in values))


def _is_own(node: Node, host: Host) -> bool:
    return node.op not in DISCLOSING and node.holders in (EVERYONE, host.holders)


def _sole_host(values: Sequence[Tensor]) -> Host | None:
    trace = current()
    holders = trace.place(x.node for x in values)
    if holders == EVERYONE:
        return trace.on if isinstance(trace.on, Host) and not pinned() else None
    return Host(*holders) if len(holders) == 1 else None


def _flag(value: Any) -> Tensor:
    if (flag := as_tensor(value)).shape:
        raise TraceError(
            f"a condition is one value, not of shape {flag.shape}; reduce it with np.any or np.all"
        )
    return converted(flag, bool)


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, Tensor | np.ndarray) else leaf
