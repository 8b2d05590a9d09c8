"""Pair two owners' rows by their keys, so that nobody learns which rows were paired."""

from typing import Any

import numpy as np

from tercet.frontend.primitives import converted, record
from tercet.frontend.sizes import disclosed_size
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current, describe
from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import NOBODY, unpinned
from tercet.ir.source import user_line
from tercet.ir.types import BOOL, INT64, UINT64, Array
from tercet.kernels import matching

_NO_PAIR = "no key of the join is in both tables; check that both write the same IDs alike"


def plain_pairs(left: Array, right: Array) -> Array:
    """Outside a computation: the left and the right row of each pair, in the left's order."""
    check = matching.repeats_check((), user_line())
    if not (len(left) and len(right) and matching.count(check, left, right)):
        raise InputError(_NO_PAIR, user_line())
    pairs = matching.pairs(check, left, right, np.arange(len(left) + len(right)))
    return pairs[:, np.lexsort(pairs[::-1])]


class Matching:
    """An inner join. Keys are 128-bit hashes, as uint64 of shape (rows, 2).

    The pairs come in a random order that no party knows.
    """

    def __init__(self, left: Tensor, right: Tensor) -> None:
        trace, self._keys = current(), (left, right)
        trace.secret()
        names = trace.shared_among("a join").names
        assert all(x.dtype == UINT64 and x.shape[1:] == (2,) for x in self._keys)
        owners = left.node.holders | right.node.holders
        if any(len(x.node.holders) != 1 for x in self._keys) or len(owners & {*names}) != 2:
            raise TraceError(
                f"a join needs keys of two different hosts among {', '.join(names)}, but they are "
                f"{describe(left.node)} and {describe(right.node)}"
            )
        self.size = 0
        if len(left) and len(right):
            count = record("match_count", self._keys, (), INT64, (), frozenset(names) - owners)
            most = max(len(left), len(right))
            self.size = disclosed_size(count, most, "how many rows the join has")
        if not self.size:
            raise InputError(_NO_PAIR, user_line())
        self._node = record("match", self._keys, (), BOOL, (self.size,), NOBODY)

    def rows(self, side: int, column: Tensor) -> Any:
        """A clear vector of the left (0) or right (1) owner as a secret, one element a pair."""
        keys = self._keys[side]
        if column.shape != (len(keys),) or current().place([column.node, keys.node]) == NOBODY:
            raise TraceError(
                f"a column that is {describe(column.node)} cannot be joined by keys that are "
                f"{describe(keys.node)}; join first, and then compute on the result"
            )
        if column.dtype == BOOL:
            with unpinned():
                return self.rows(side, converted(column, np.uint8)) != 0
        return record("joined", [self._node, column], (side,), column.dtype, (self.size,), NOBODY)
