"""A secret as sign, mantissa and exponent: the start of division, roots and logarithms."""

from collections.abc import Callable

from tercet.expr.maths import reals
from tercet.ir.intervals import Interval, signed_bits
from tercet.ir.types import WIDEST
from tercet.protocols import binary, lookup, piecewise, room
from tercet.protocols.numbers import Number


class Normalised:
    """|x| = mantissa 2^exponent, with the mantissa in [1, 2]. All stay secret.

    The highest place where two neighbouring digits of x differ gives the exponent, for either
    sign. It is found as a word with that one bit set, which then picks rows of public tables.
    """

    def __init__(self, x: Number) -> None:
        x = room.within(x, WIDEST - 6)
        self.x = x = x.exchanged()
        self.width = width = max(signed_bits(x.interval), 2)
        word = binary.digits(x.shares, width)
        changes = binary.smeared((word ^ (word << 1)).bits(0, width), width)
        self._one_hot = changes ^ changes.bits(1, width)
        self.is_negative, self.is_zero = x.is_negative(), x.is_zero()
        if not self.is_negative.is_false and x.interval.high >= 0:
            self.is_negative = binary.digit(word, width - 1, x.shape)
        if not self.is_zero.is_false:
            self.is_zero = ~binary.digit(changes, 0, x.shape)

    def by_exponent(self, *columns: Callable[[int], int]) -> list[Number]:
        """Integer functions of the exponent. Where x is 0, they are 0."""
        # Places that x is too large for repeat an entry, so that they widen no interval.
        x = self.x
        lowest = max(x.interval.low, -x.interval.high - 1, int(x.interval.low >= 0)).bit_length()
        exponents = [max(place, lowest) - 1 - x.scale for place in range(self.width)]
        return lookup.at_one_hot(
            x, self._one_hot, [list(map(column, exponents)) for column in columns]
        )

    def signed(self, magnitude: Number) -> Number:
        """With the sign of x."""
        if self.is_negative.is_false:
            return magnitude
        return magnitude * (Number.from_bits(self.is_negative) * -2 + 1)

    def factored(self, *columns: Callable[[int], int]) -> list[Number]:
        """The signed power of two that takes x to its mantissa, then any other columns."""
        top = self.width - 2 - self.x.scale
        factor, *rest = self.by_exponent(lambda exponent: 2 ** (top - exponent), *columns)
        factor = self.signed(factor)
        return [Number(factor.shares, factor.shape, top, factor.interval), *rest]

    def of_mantissa(self, function: reals.Real, factor: Number, precision: int) -> Number:
        """A function of the mantissa within 2^-precision, unrounded. Where x is 0, rubbish.

        The factor cancels the size of x, so their product is small whatever their intervals say.
        """
        scale = self.width - 2
        mantissa = self.x.modular_product(factor, Interval(0, 2 << scale))
        mantissa = mantissa.at_scale(max(min(scale, precision + 2), 6))
        domain = Interval(1 << mantissa.scale, 2 << mantissa.scale)
        return piecewise.evaluate(function, mantissa, domain, precision + 1)
