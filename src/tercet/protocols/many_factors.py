"""Products of all elements along the middle axis, or `running` ones of each prefix."""

import math
from collections.abc import Callable

import numpy as np

from tercet.protocols import extremes, long_products, powers, room, rounding
from tercet.protocols.bits import Bits
from tercet.protocols.numbers import Number
from tercet.protocols.room import times


def of_integers(x: Number, running: bool) -> Number:
    """Exact. With the factors beside a 0 cleared, no step is larger than a result."""
    if x.interval.magnitude > 1 and x.bits * x.shape[1] > 64:
        x = x.only_where(_has_no_zero(x.is_zero(), running))
    return _in_pairs(x, running, lambda a, b, _: times(a, b, 0))


def of_reals(x: Number, running: bool) -> Number:
    """Within a few units of the last place, or that much of its size.

    Later factors magnify a step's rounding, so each step but the last keeps as many more bits as
    they can have. Where the ring cannot hold those, as in 1e-6^4 1e6^4, logarithms are summed.
    """
    length, fractional = x.shape[1], x.trio.fixed.fractional
    precision = fractional + 1 + length.bit_length()
    each = max(math.ceil(x.reach.magnitude) - 1, 0).bit_length()  # Bits that one factor can add.
    scale = precision + each * (length - 2)

    def multiply(a: Number, b: Number, count: int) -> Number:
        return long_products.product(a, b, scale if count < length else precision, each * count + 1)

    before_last = max(2 ** (length - 1).bit_length() // 2, 2)  # Factors, in the widest step.
    if length == 1 or scale + each * before_last + 1 < long_products.WIDTH:
        return _in_pairs(x, running, multiply)
    x, precision = x.exchanged(), min(precision, powers.FINEST)
    is_zero, negatives = x.is_zero(), Number.from_bits(x.is_negative()).sum(running=running)
    sizes = extremes.magnitude(x) + Number.from_bits(is_zero)
    logs = powers.logarithm(sizes.known_within(1, sizes.interval.high), 2, precision)
    is_kept = _has_no_zero(is_zero, running)
    exponent = logs.rounded(precision).sum(running=running).only_where(is_kept)
    size = room.finished(powers.exponential(exponent, 2, fractional + 1)).only_where(is_kept)
    return (-size).where(rounding.is_odd(negatives), size)


def _has_no_zero(is_zero: Bits, running: bool) -> Bits:
    return Number.from_bits(is_zero).sum(running=running).is_zero()


def _in_pairs(
    x: Number, running: bool, multiply: Callable[[Number, Number, int], Number]
) -> Number:
    """Each round doubles the number of factors in an element, which `multiply` is told."""
    (outer, length, inner), span = x.shape, 1

    def part(first: int, count: int) -> Number:
        """Where it starts before the first element, it has ones there."""
        ones = Number.public(x.trio, np.ones((outer, max(-first, 0), inner), np.int64))
        rest = x.view(lambda a: a[:, max(first, 0) : first + count])
        return Number.concatenate([ones, rest], outer, (outer, count, inner)) if first < 0 else rest

    while span < length:
        x, count = x.replicated(), x.shape[1]
        if running:
            pair = x, part(-span, count)
        else:
            half = -(-count // 2)
            pair = part(count - half, half), part(count - 2 * half, half)
        span *= 2
        x = multiply(*pair, min(span, length))
    return x
