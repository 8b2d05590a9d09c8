"""Oblivious shuffling, and a radix sort that opens only shuffled permutations."""

from collections.abc import Callable, Sequence

import numpy as np

from tercet.ir.errors import TraceError
from tercet.ir.types import RING
from tercet.ir.views import View
from tercet.protocols import binary, sharing
from tercet.protocols.circuit import Local
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive, Boolean, Shares
from tercet.protocols.trio import Trio
from tercet.protocols.truncation import exclusive_or


class Shuffle:
    """Random orders, each known to one pair. After several, a party that misses one is lost.

    For each, the third party hands what it alone holds to the pair under a fresh mask; then the
    pair's two summands make up the secret, and each permutes its own.
    """

    def __init__(
        self,
        trio: Trio,
        pairs: int,
        rows: int,
        length: int,
        spread: Callable[[Local], Local] | None = None,
    ) -> None:
        if rows * length >= 2**32:
            raise TraceError("at most 2^32 elements can be shuffled or sorted", trio.circuit.source)
        circuit, (p0, p1, p2) = trio.circuit, trio.names
        self.orders = []
        for first, second, third in [(p0, p2, p1), (p1, p2, p0), (p1, p0, p2)][:pairs]:
            words = circuit.draw(frozenset([first, second]), rows * length)
            order = circuit.derive("permutation", [words.node], (rows, length), rows * length)
            self.orders.append((first, second, third, spread(order) if spread else order))

    def __call__[Kind: Shares](self, x: Kind) -> Kind:
        for first, second, third, order in self.orders:
            x = x.moved(frozenset([third]), frozenset([third, second]), first)
            held = x.total(*(at for at in x.parts if first in at))
            rest = x.total(*(at for at in x.parts if first not in at))
            x = x.like([held.take(order), rest.take(order)])
        return x


def shuffled[Kind: Shares](x: Kind, length: int) -> Kind:
    """The `length` rows of x in an order that no party knows."""
    if length < 2 or x.size == 0:
        return x
    width = x.size // length
    columns = x.trio.circuit.table(np.arange(width)).view(View((length, width), (0, 1)))

    def spread(order: Local) -> Local:
        return (order.view(View((length, width), (1, 0))) * width + columns).bits(0, 64)

    return Shuffle(x.trio, 3, 1, length, spread)(x)


def sorted_by(keys: Number, values: Number) -> Number:
    """Each row of the values in the stable order of that row of the keys. Both have rank 2.

    A pass takes two bits of the keys, counts where each element has to go, shuffles that together
    with the data, and opens it to P0 and P1. Each of them misses one of the two orders of the
    shuffle, so it sees a uniform permutation whatever the keys are (Hamada et al., 2014). P2 knows
    both orders, and must never see the opening. Each pass draws new ones, and ties get distinct
    places, so neither two openings together nor equal keys show anything.
    """
    trio, (rows, length) = keys.trio, keys.shape
    width = (keys.interval.high - keys.interval.low).bit_length()
    if length < 2 or rows == 0 or width == 0:
        return values
    what = "uniformly random permutations inside a sort, which do not depend on the data"
    trio.circuit.disclose_once(trio.names[:2], what)
    word, payload = binary.digits(keys.shares - keys.interval.low, width), values.shares
    for remaining in range(width, 0, -2):
        word = word.exchanged()
        shuffle = Shuffle(trio, 2, rows, length)
        places = _opened(shuffle(_destinations(word, rows, length)))
        payload = _placed(shuffle(payload), places)
        word = _placed(shuffle(word.bits(2, remaining)), places)
    return values.with_shares(payload)


def _destinations(word: Boolean, rows: int, length: int) -> Additive:
    """Counting sort by the lowest two bits: mark each element in its bucket, and count marks."""
    trio, size = word.trio, word.size
    c, r = word.split()
    c0, c1, r0, r1 = c.bits(0, 1), c.bits(1, 2), r.bits(0, 1), r.bits(1, 2)
    low, high = exclusive_or(trio, c0, r0), exclusive_or(trio, c1, r1)
    r0_high = Additive(trio, size, [r0]) * c1 + Additive(trio, size, [r0 & r1]) * (1 - (c1 << 1))
    both = high * c0 + r0_high * (1 - (c0 << 1))
    low, high, both = low.replicated(), high.replicated(), both.replicated()
    marks = Additive.concatenate([both - low - high + 1, low - both, high - both, both], rows)
    counts = marks.map(lambda part: part.sum((rows, 4 * length, 1), running=True))
    ranks = (marks * counts).map(lambda part: part.sum((rows, 4, length)), size)
    return ranks + trio.circuit.table(np.arange(rows) * length - 1).view(
        View((rows, length), (1, 0))
    )


def _opened(places: Additive) -> list[Local]:
    """P0's and P1's copy."""
    trio, width = places.trio, (places.size - 1).bit_length()
    copies = []
    for name in trio.names[:2]:
        args = [sharing.opened(places, name, "shuffled").node, *trio.verdicts.settle()]
        node = trio.circuit.add("open", args, (0, width), RING, (places.size,), frozenset([name]))
        copies.append(Local(trio.circuit, node).bits(0, width))
    return copies


def _placed[Kind: Shares](x: Kind, places: Sequence[Local]) -> Kind:
    return x.like(
        half.take(own, scatter=True) for half, own in zip(x.halves(), places, strict=True)
    )
