"""Closed intervals of exact numbers, for proving that nothing overflows."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True, slots=True)
class Interval[End: (int, Fraction)]:
    low: End
    high: End

    @property
    def magnitude(self) -> End:
        return max(-self.low, self.high)

    def __add__(self, other: Interval[End]) -> Interval[End]:
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> Interval[End]:
        return Interval(-self.high, -self.low)

    def __sub__(self, other: Interval[End]) -> Interval[End]:
        return self + -other

    def __mul__(self, other: Interval[End]) -> Interval[End]:
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(corners), max(corners))

    def __or__(self, other: Interval[End]) -> Interval[End]:
        """The smallest interval that holds both."""
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def __le__(self, other: Interval[End]) -> bool:
        return other.low <= self.low and self.high <= other.high

    def times(self, factor: End) -> Interval[End]:
        return self * Interval(factor, factor)

    def squared(self) -> Interval[End]:
        nearest = max(self.low, -self.high, self.low * 0)
        return Interval(nearest * nearest, self.magnitude * self.magnitude)

    def clipped(self, limits: Interval[End]) -> Interval[End]:
        """Where these values land when they are clipped to `limits`."""
        low, high = (min(max(end, limits.low), limits.high) for end in (self.low, self.high))
        return Interval(low, high)


def signed_bits(interval: Interval[int]) -> int:
    """The two's complement width that holds every integer of the interval."""
    return max(interval.high, -interval.low - 1, 0).bit_length() + 1


def around_zero[End: (int, Fraction)](bound: End) -> Interval[End]:
    return Interval(-bound, bound)
