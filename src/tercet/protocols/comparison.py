"""Comparisons, on the bit planes of the split form x = c - r.

Only ANDs of shared bits and their masked messages occur, so nothing is opened. P0 and P1 know c,
so the first level of each tree is linear in the bits of r and their products, which P2 deals.
"""

from collections.abc import Sequence

from tercet.ir.views import View
from tercet.kernels.planes import word_count
from tercet.protocols.circuit import Local
from tercet.protocols.shares import Additive, Boolean


def bit_of(x: Additive, position: int) -> Boolean:
    """Bit `position` of x: that of c, XOR that of r, XOR the borrow from the bits below."""
    c, r = x.split()
    words = word_count(x.size)
    top = Boolean(x.trio, words, [c.planes([position]), r.planes([position])])
    return top ^ _compare(x, position)[0] if position else top


def low_bits_zero(x: Additive, width: int) -> Boolean:
    """Whether x is 0 modulo 2^width."""
    return _compare(x, width)[1]


def _compare(x: Additive, width: int) -> tuple[Boolean, Boolean]:
    """(c < r, c == r) on their low bits. Whichever the caller drops is never computed.

    A higher group of bits decides unless it is equal: less = less_high ^ equal_high & less_low.
    """
    trio, words = x.trio, word_count(x.size)
    c, r = x.split()
    bits = [0] * (width % 2) + list(range(width))  # A repeated bit changes no comparison.
    groups = len(bits) // 2
    order = _pairing_order(groups)
    positions = [bits[2 * group + high] for high in (0, 1) for group in order]

    def cut(planes: Local, start: int, stop: int) -> Local:
        return planes.view(View(((stop - start) * words,), (1,), start * words))

    def rows(planes: Boolean, start: int, stop: int) -> Boolean:
        return planes.map(lambda part: cut(part, start, stop), (stop - start) * words)

    c, r = c.planes(positions), r.planes(positions)
    a0, a1 = ~cut(c, 0, groups), ~cut(c, groups, 2 * groups)
    r0, r1 = cut(r, 0, groups), cut(r, groups, 2 * groups)
    low, high, both = (Boolean(trio, groups * words, [z]).dealt() for z in (r0, r1, r0 & r1))
    less = (high & a1) ^ (((low & a1) ^ both) & a0)
    equal = (low & a1) ^ (high & a0) ^ both ^ (a0 & a1)
    while groups > 1:
        pairs, spare = divmod(groups, 2)
        equal_high = rows(equal, pairs, 2 * pairs)
        merged = [
            rows(less, pairs, 2 * pairs) ^ (equal_high & rows(less, 0, pairs)),
            equal_high & rows(equal, 0, pairs),
        ]
        less, equal = (
            Boolean.concatenate([new, rows(old, 2 * pairs, groups)])
            for new, old in zip(merged, (less, equal), strict=True)
        )
        groups = pairs + spare
    return less, equal


def _pairing_order(count: int) -> Sequence[int]:
    """Groups laid out so that each level merges the first half with the second, without a copy."""
    if count == 1:
        return [0]
    pairs = _pairing_order((count + 1) // 2)[: count // 2]
    return [2 * k + high for high in (0, 1) for k in pairs] + [count - 1] * (count % 2)
