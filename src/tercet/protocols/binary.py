"""Between numbers and their binary digits, one XOR-shared word to an element."""

import numpy as np

from tercet.ir.intervals import Interval
from tercet.ir.types import Shape
from tercet.ir.views import View
from tercet.kernels.planes import word_count
from tercet.protocols.bits import Bits
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive, Boolean
from tercet.protocols.truncation import exclusive_or


def digits(x: Additive, width: int) -> Boolean:
    """The low bits of x = c - r, by a Kogge-Stone subtractor: log2(width) rounds of ANDs."""
    c, r = x.split()
    subtrahend = Boolean(x.trio, x.size, [r]).dealt()
    borrows, passes = (subtrahend & ~c).replicated(), (subtrahend ^ ~c).bits(1, width)
    gained = subtrahend.like([])
    reach = 1
    while reach < width - 1:
        # The lowest `reach` borrows are final, and `passes` starts above them: neither is sent.
        passes = passes.replicated()
        borrows = borrows ^ (gained.replicated() << reach // 2)
        gained, passes = passes & borrows, passes.bits(reach, width) & passes
        reach *= 2
    return (subtrahend ^ c ^ ((borrows ^ (gained << reach // 2)) << 1)).bits(0, width)


def smeared(word: Boolean, width: int) -> Boolean:
    """With every bit below the highest set bit set too."""
    reach = 1
    while reach < width:
        word = word.replicated()
        higher = word.bits(reach, width)
        both = word & higher
        if 2 * reach < width:  # Sent apart from the word, since its top bits are clear.
            both = both.replicated().bits(0, width - reach)
        word ^= higher ^ both
        reach *= 2
    return word


def digit(word: Boolean, position: int, shape: Shape) -> Bits:
    return Bits(word.map(lambda part: part.planes([position]), word_count(word.size)), shape)


def number(word: Boolean, width: int, is_signed: bool, shape: Shape) -> Number:
    """The number with these digits: each is converted by itself, and they are added by weight."""
    circuit, size = word.trio.circuit, word.size
    weights = [2**place for place in range(width)]
    interval = Interval(0, 2**width - 1)
    if is_signed:
        weights[-1] *= -1
        interval = Interval(weights[-1], -weights[-1] - 1)
    each_element, each_place = View((width, size), (0, 1)), View((width, size), (1, 0))
    places = circuit.table(np.arange(width)).view(each_place)
    c, r = ((part.bits(0, width).view(each_element) >> places).bits(0, 1) for part in word.split())
    weighted = exclusive_or(word.trio, c, r) * circuit.table(np.array(weights, object)).view(
        each_place
    )
    return Number(weighted.map(lambda part: part.sum((1, width, size)), size), shape, 0, interval)
