"""A private inner join of two owners' rows. The third party matches tags that it cannot invert.

Each owner shuffles its rows, and sends the third a PRF of each key, under a fresh key that the
third lacks. So it sees only how often each anonymous tag occurs on each side. It then drives the
selection of the matched rows, in which each owner sees nothing but uniform values. That leaves the
pairs of one key side by side, at places that the third knows, so all three shuffle them at the end:
otherwise a column that is revealed would show which of its rows belong together.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.ir.calls import NumpyCall
from tercet.ir.errors import AuditError, TraceError
from tercet.ir.graph import Node
from tercet.ir.types import INT64, UINT64, Array, Shape
from tercet.ir.views import View
from tercet.kernels import matching
from tercet.protocols.circuit import Local, Message
from tercet.protocols.numbers import Number
from tercet.protocols.shuffling import Shuffle
from tercet.protocols.trio import Trio

_SEEN = "of the keys of a join, how often each anonymous one repeats, and whether it matched"
_UINT32 = np.dtype(np.uint32)


class Join:
    def __init__(self, trio: Trio, keys: Sequence[Node]) -> None:
        self.trio, self.circuit = trio, trio.circuit
        self.owners = [min(x.holders) for x in keys]
        (self.third,) = trio.all - {*self.owners}
        self.lengths = [x.shape[0] for x in keys]
        if 2 * sum(self.lengths) >= 2**32:
            raise TraceError("at most 2^31 rows can be joined", self.circuit.source)
        self.orders = list(map(self.order, self.lengths, self.owners, strict=True))
        seed, self.tags = self.circuit.draw(frozenset(self.owners), 1).node, []
        after = trio.verdicts.settle()
        for owner, order, own in zip(self.owners, self.orders, keys, strict=True):
            args = [seed, self.clear(order), own]
            tags = self.step("tags", matching.tags, args, UINT64, own.shape, owner)
            self.tags.append(self.circuit.send(tags, Message(owner, self.third, "tags"), after))
        self.check = matching.repeats_check((self.third,), self.circuit.source)
        self.circuit.clear_checks.append(self.check)
        self.circuit.disclose_once([self.third], _SEEN)

    def count(self) -> Node:
        count = functools.partial(matching.count, self.check)
        return self.step("numpy", count, self.tags, INT64, (), self.third)

    def matched(self, size: int) -> list[Callable[[Number], Number]]:
        """For each side, what turns its owner's column into a secret one of the pairs."""
        order = self.clear(self.order(sum(self.lengths), self.third))
        find = functools.partial(matching.pairs, self.check)
        pairs = self.step("numpy", find, [*self.tags, order], INT64, (2, size), self.third)
        shuffle = Shuffle(self.trio, 3, 1, size)
        return [_Side(self, side, pairs, shuffle).rows for side in (0, 1)]

    def order(self, length: int, *holders: str) -> Local:
        words = self.circuit.draw(frozenset(holders), length)
        return self.circuit.derive("permutation", [words.node], (1, length), length)

    def clear(self, order: Local) -> Node:
        return self.circuit.add(
            "decode", [order.node], (0, 33), INT64, (order.size,), order.holders
        )

    def indices(self, node: Node) -> Local:
        return self.circuit.derive("encode", [node], (0, 33), node.size).bits(0, 32)

    def step(
        self, op: str, function: Any, args: Sequence[Node], dtype: Any, shape: Shape, at: str
    ) -> Node:
        """Clear work at one party. The numbers among the function's bound arguments name it."""
        plain = getattr(function, "func", function)
        settings = [x for x in getattr(function, "args", ()) if isinstance(x, int)]
        call = NumpyCall.of(plain.__name__, function, len(args), str(settings))
        return self.circuit.add(op, args, (call,), dtype, shape, frozenset([at]))


def distinct_places(order: Array, picks: Array) -> Array:
    """Repeated places would show. That depends on the data, so the audit leaves it to the run."""
    is_picked = np.zeros(len(order), bool)
    is_picked[picks] = True
    if np.count_nonzero(is_picked) < len(picks):
        raise AuditError("a join picks one element twice, which its places would show")
    return matching.places(order, picks)


class _Selection:
    """Picks distinct elements, at places that the third knows, from values that `holder` knows.

    The holder and the third share a random order and masks. The holder sends the other owner its
    values in that order, masked, and the third says where the picks went. That owner lacks the
    order, so the places look uniform to it, and the holder receives nothing.
    """

    def __init__(self, join: Join, holder: str, picks: Node, length: int) -> None:
        self.circuit, self.key = join.circuit, frozenset([holder, join.third])
        (self.helper,) = join.trio.all - self.key
        self.order = join.order(length, holder, join.third)
        args = [join.clear(self.order), picks]
        places = join.step("places", distinct_places, args, _UINT32, picks.shape, join.third)
        sent = self.circuit.send(places, Message(join.third, self.helper, "places"))
        self.places = join.indices(sent)

    def __call__(self, ordered: Local) -> tuple[Local, Local]:
        """From the values in `order`, the helper's summand and the third's."""
        masked, mask = self.circuit.hide(ordered, self.key, [self.helper], "subtract")
        return masked.take(self.places), mask.take(self.places)


class _Side:
    """A row may be wanted several times, which repeated places would show.

    So the wanted rows are first picked once each, and padded with others. Their differences then
    go to the start of each run of equal rows, with zeros between, and a running sum restores them.
    """

    def __init__(self, join: Join, side: int, pairs: Node, shuffle: Shuffle) -> None:
        length, self.size = join.lengths[side], pairs.shape[1]
        self.circuit, self.count, self.shuffle = join.circuit, min(length, self.size), shuffle
        distinct, starts = (
            join.step("numpy", functools.partial(f, side, length), [pairs], INT64, (n,), join.third)
            for f, n in ((matching.distinct_rows, self.count), (matching.run_starts, self.size))
        )
        self.first = _Selection(join, join.owners[side], distinct, length)
        self.second = _Selection(join, self.first.helper, starts, self.count + self.size)
        self.both_orders = join.orders[side].take(self.first.order).bits(0, 32)
        self.starts = join.indices(starts)

    def rows(self, x: Number) -> Number:
        helpers, thirds = self.first(x.shares.total(*x.shares.parts).take(self.both_orders))
        parts = self.second(self.differences(helpers).take(self.second.order))
        steps = x.shares.like([*parts, self.differences(thirds).take(self.starts)], self.size)
        sums = steps.map(lambda part: part.sum((1, self.size, 1), running=True))
        return x.with_shares(self.shuffle(sums), (self.size,))

    def differences(self, x: Local) -> Local:
        """Followed by a zero for each pair."""
        circuit = self.circuit
        earlier = circuit.concatenate([circuit.constant(0, 1), x.view(View.of((self.count - 1,)))])
        return circuit.concatenate([x - earlier, circuit.constant(0, self.size)])
