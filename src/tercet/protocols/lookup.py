"""Look up rows of a public table at a secret position.

P0 and P1 hold XOR shares of a word with one bit set. Their words differ in that bit alone, so the
sums of the rows that each word selects differ by that row, or by its negative. No message is
needed but for the sign, which is itself a secret: it says which of the two has the bit set. Each
half alone is uniform, and each sum stays with its holder as a share, so no position is shown.
"""

from collections.abc import Sequence

import numpy as np

from tercet.ir.intervals import Interval, around_zero
from tercet.ir.placements import EVERYONE
from tercet.ir.types import UINT64, Literal
from tercet.ir.views import View
from tercet.kernels.subset_sums import nibble_sums
from tercet.protocols.circuit import Local
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive, Boolean

Column = Sequence[int]

_DIGIT = 55  # 128 signed digits of this width, plus _START, stay within an unsigned word.
_START = 2**62


def signed_rows(like: Number, halves: Sequence[Local], columns: Sequence[Column]) -> list[Number]:
    """For each column, plus or minus its entry at the position where the two halves differ."""
    circuit, size = like.trio.circuit, like.size
    digits = [
        (k, place, [abs(entry) % 2 ** (place + _DIGIT) >> place for entry in column])
        for k, column in enumerate(columns)
        for place in range(0, max(map(abs, column)).bit_length(), _DIGIT)
    ]
    totals = [Additive(like.trio, size) for _ in columns]
    for start in range(0, len(digits), 8):
        group = digits[start : start + 8]
        signed = [np.sign(np.array(columns[k], object)) * row for k, _, row in group]
        table = np.array(signed, np.int64).T
        sums = Literal(nibble_sums(table, _START))
        sums_node = circuit.add("literal", (), (sums,), UINT64, sums.array.shape, EVERYONE)
        first, second = (
            circuit.derive("subset_sums", [half.node, sums_node], (len(group),), len(group) * size)
            for half in halves
        )
        for n, (k, place, _) in enumerate(group):
            row = View((size,), (1,), n * size)
            totals[k] += (Additive(like.trio, size, [first.view(row)]) - second.view(row)) << place
    return [
        Number(total, like.shape, 0, around_zero(max(map(abs, column))))
        for total, column in zip(totals, columns, strict=True)
    ]


def at_one_hot(like: Number, one_hot: Boolean, columns: Sequence[Column]) -> list[Number]:
    """Each column's entry at the bit that is set, or 0. A column of ones finds the sign."""
    sign, *rows = signed_rows(like, one_hot.halves(), [[1] * len(columns[0]), *columns])
    return [
        (sign * row).known_within(min(0, *column), max(0, *column))
        for row, column in zip(rows, columns, strict=True)
    ]


def at_high_bits(
    x: Number, places: int, columns: Sequence[Column]
) -> tuple[Number, list[Number], Number]:
    """Write x as index 2^places + offset with |offset| < 2^places, and look the index up.

    The index is the difference of the high bits of c and r, so it is floor(x / 2^places) or its
    successor. P2 deals a word with the bit -(r >> places) set, and P0 and P1 rotate their shares by
    c >> places. P2 made both shares, so it knows the sign. Returns sign, signed rows and offset.
    """
    trio, length = x.trio, max(len(columns[0]) - 1, 1).bit_length()
    c, r = x.shares.split()
    turn = c.bits(places, places + length)
    hot = (-r.bits(places, places + length)).bits(0, length)
    one_hot = Boolean(trio, x.size, [trio.circuit.constant(1, x.size) << hot])
    halves = [half.bits(0, 2**length) for half in one_hot.halves()]
    turned = [(half << turn) ^ (half >> (2**length - turn).bits(0, 8)) for half in halves]
    sign = Additive(trio, x.size, [((halves[0] >> hot).bits(0, 1) << 1) - 1])
    offset = Additive(trio, x.size, [c.bits(0, places)]) - r.bits(0, places)
    return (
        Number(sign, x.shape, 0, Interval(-1, 1)),
        signed_rows(x, turned, columns),
        Number(offset, x.shape, places, around_zero(2**places - 1)),
    )


def at_index(index: Number, column: Column) -> Number:
    """The entry at an integer index, which must lie within the column."""
    sign, (row,), _ = at_high_bits(index, 0, [column])
    return (sign * row).known_within(min(column), max(column))
