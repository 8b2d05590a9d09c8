"""The calls that say who may see a value, how large it may be, and what must be true of it."""

import itertools
import math
import numbers
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.frontend.containers import Container, unpacked
from tercet.frontend.encrypted.formulas import decrypted
from tercet.frontend.primitives import as_tensor, converted, record, secret_op
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current, is_tracing
from tercet.ir import nests
from tercet.ir.errors import RangeError, TraceError
from tercet.ir.placements import Encrypted, Host, Mirrored, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import BOOL, RING


def constant(x: Any) -> Any:
    """A public array as a traced one, which a loop's index can slice and a secret can be put in."""
    return as_tensor(x).copy() if is_tracing() else x


def share(x: Any) -> Any:
    """Make a value secret at once, so that nothing that follows runs at its owner."""

    def shared(leaf: Any) -> Tensor:
        leaf = as_tensor(leaf)
        return leaf.copy() if leaf.node.is_secret else secret_op("convert", leaf, dtype=leaf.dtype)

    return nests.transform(shared, x) if is_tracing() else x


def reveal(x: Any, to: Host | Mirrored | Iterable[Host]) -> Any:
    """Show a value, or a nest of values, to a host or to several."""
    groups = list(to) if isinstance(to, list | tuple | set | frozenset) else [to]
    if not groups or not all(isinstance(group, Host | Mirrored) for group in groups):
        raise TraceError(
            f"tc.reveal needs to= a host from tc.hosts(...), or a list of them, not {to!r}"
        )
    if not is_tracing():
        return x
    ordered = sorted((group for group in groups if isinstance(group, Host | Mirrored)), key=repr)
    receivers = frozenset[str]().union(*map(current().join, ordered))

    def revealed(leaf: Any) -> Any:
        if isinstance(leaf, Container):
            return leaf.revealed(revealed)
        leaf, placement = as_tensor(leaf), current().secure
        if leaf.node.is_secret and isinstance(placement, Encrypted):
            if placement.owner.name not in receivers:
                raise TraceError(
                    f"only {placement.owner.name} can decrypt this; reveal it to "
                    f"{placement.owner.name}, alone or with others"
                )
            leaf = plain = decrypted(leaf, placement)
            if receivers == plain.node.holders:
                return plain
            leaf = _rounded(plain, placement.dtype.fractional)
        return record("reveal", [leaf], (), leaf.dtype, leaf.shape, receivers)

    return nests.transform(revealed, x, Container)


def _rounded(x: Tensor, fractional: int) -> Tensor:
    """For receivers other than its owner, since a full-length product can be factored."""
    if x.dtype.kind != "f":
        return x
    with unpinned():  # Adding 0 clears the sign of a zero, which is that of the dropped bits.
        return as_tensor(np.rint(x * 2.0**fractional) * 2.0**-fractional + 0.0)


@dataclass(frozen=True)
class Keeping:
    """A secret on its way out of a computation. All that can be done with it is to return it."""

    value: Tensor
    parts: list[Tensor]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TraceError(
            "the result of tc.keep can only be returned; compute with the value itself"
        )


def keep(x: Any) -> Any:
    """Return this, and each of the three parties gets its part of a secret that stays shared."""
    if not is_tracing():
        return x

    def kept(leaf: Any) -> Keeping:
        value, placement = share(leaf), current().shared_among("tc.keep")
        pairs = map(frozenset, itertools.combinations(placement.names, 2))
        return Keeping(
            value, [record("keep", [value], (), RING, (value.size,), at) for at in pairs]
        )

    return nests.transform(kept, unpacked(x))


def narrow(x: Any, bound: float) -> Any:
    """Promise that |x| <= bound. The promise is guarded, and what follows needs fewer bits."""
    bound, x = checked_bound(bound), x.as_array() if isinstance(x, Container) else x
    if not isinstance(x, Tensor) or x.dtype.kind == "b":
        return x
    if not x.node.is_secret and current().excuses:
        with unpinned():  # Its holder checks it whether or not this side of a branch is taken.
            limit = np.float64(bound) if x.dtype.kind == "f" else math.floor(bound)
            is_within = (x >= -limit) & (x <= limit)
            message = f"a value must lie within {bound:.10g}; tc.narrow promises that it does"
            require(is_within, message)
            x = as_tensor(np.where(is_within, x, 0))
    return record("narrow", [x], (bound,), x.dtype, x.shape, x.node.holders)


def require(condition: Any, message: str) -> None:
    """Refuse the run, with this message, unless every element of the condition is true."""
    if not isinstance(message, str) or not message.strip():
        raise TraceError(f"tc.require needs a message that says what to do, not {message!r}")
    if not is_tracing():
        if not np.all(condition):
            raise RangeError(message, user_line())
        return
    if any(flag is True for flag in current().excuses):  # It would make a dead loop run.
        return
    holds: Any = as_tensor(condition)
    with unpinned() if current().excuses else nullcontext():
        for flag in reversed(current().excuses):  # As a `where`, it excuses the condition's checks.
            holds = np.where(flag, True, converted(holds, BOOL))
        failed = as_tensor(np.logical_not(holds))
    if failed.size and (failed.array is None or failed.array.any()):
        record("require", [failed], (message,), BOOL, failed.shape, failed.node.holders)


def checked_bound(bound: Any) -> float:
    if not isinstance(bound, numbers.Real) or not 0 < float(bound) < math.inf:
        raise TraceError(f"a bound is a positive, finite, public number, not {bound!r}")
    return int(bound) if isinstance(bound, numbers.Integral) else float(bound)
