"""What stands between the brackets of x[...], and who knows it."""

from typing import Any

import numpy as np

from tercet.frontend.containers import unpacked
from tercet.frontend.primitives import as_tensor
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir import nests
from tercet.ir.placements import EVERYONE, common
from tercet.ir.types import Array, Shape

Key = tuple[Any, ...]
ALL = slice(None)


def settled(key: Any) -> Key:
    """As a tuple, with tensors whose values are known replaced by them."""

    def known(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(*map(known, (part.start, part.stop, part.step)))
        if isinstance(part, list | tuple) and traced((part,)):
            part = as_tensor(part)
        if isinstance(part, Tensor):
            return part.copy() if part.array is None else part.array[()]
        return part

    return tuple(map(known, unpacked(key if isinstance(key, tuple) else (key,))))


def traced(key: Key) -> list[Tensor]:
    parts = [(p.start, p.stop, p.step) if isinstance(p, slice) else p for p in key]
    return [leaf for leaf in nests.leaves(parts) if isinstance(leaf, Tensor)]


def is_basic(key: Key) -> bool:
    """Whether NumPy gives a view. A traced scalar counts as an integer."""
    return all(
        part is None
        or part is ...
        or (isinstance(part, slice | int | np.integer) and not isinstance(part, bool))
        or (isinstance(part, Tensor) and not part.ndim and part.dtype.kind != "b")
        for part in key
    )


def has_ellipsis(key: Key) -> bool:
    return any(part is ... for part in key)


def as_view(key: Key) -> Key:
    """With an ellipsis, NumPy gives a view even of one element."""
    return key if has_ellipsis(key) else (*key, ...)


def axes_of(key: Key, rank: int) -> list[int]:
    """The axis that each part of a key without masks starts at."""
    used = [0 if part is None or part is ... else 1 for part in key]
    if sum(used) > rank:
        raise IndexError("too many indices")
    steps = [rank - sum(used) if part is ... else n for part, n in zip(key, used, strict=True)]
    return [sum(steps[:k]) for k in range(len(key))]


def lone_vector(key: Key, shape: Shape) -> tuple[Key, int, Array] | None:
    """Split a public key of slices and one vector: the slices, its axis, and its indices."""
    others = [k for k, part in enumerate(key) if not (part is ... or isinstance(part, slice))]
    if len(others) != 1 or np.ndim(vector := key[others[0]]) != 1:
        return None
    axis = axes_of(key, len(shape))[others[0]]
    slices = tuple(ALL if k in others else part for k, part in enumerate(key))
    return slices, axis, np.arange(shape[axis])[vector,]


def is_known_with(key: Key, x: Tensor) -> bool:
    """Whether everyone who works on x may see this key."""
    holders, placement = x.node.holders, current().secure
    for index in (part.node.holders for part in traced(key)):
        if x.node.is_secret and placement:
            if index != EVERYONE and not index >= frozenset(placement.names):
                return False
        elif not (holders := common(holders, index)):
            return False
    return True
