"""Secret numbers: shares, with a scale and a proved interval. Every op here is exact or says so."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tercet.ir.disclosures import Check
from tercet.ir.errors import TraceError
from tercet.ir.intervals import Interval, around_zero, signed_bits
from tercet.ir.types import WIDEST, Array, Shape
from tercet.ir.views import View
from tercet.protocols import comparison, truncation
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Local
from tercet.protocols.shares import Additive
from tercet.protocols.trio import Trio


def fits(interval: Interval[int], ring: int = WIDEST) -> bool:
    """Truncation needs one spare bit."""
    return signed_bits(interval) < ring


@dataclass(eq=False)
class Number:
    """The value is shares / 2^scale, and unless a guard fails, the shares lie in `interval`."""

    shares: Additive
    shape: Shape
    scale: int
    interval: Interval[int]
    # For a host's own value: has the host check, in the clear, that it lies within a bound.
    owner_check: Callable[[Fraction], None] | None = None

    def __post_init__(self) -> None:
        if not fits(self.interval):
            raise TraceError(
                f"this op needs {signed_bits(self.interval) + 1} bits, and the widest ring has "
                f"{WIDEST}; use a tc.fixed(...) with fewer bits, or tc.narrow its operands",
                self.trio.circuit.source,
            )

    @staticmethod
    def public(trio: Trio, units: Array | int, scale: int = 0) -> Number:
        array = np.asarray(units, object) if isinstance(units, int) else units
        interval = Interval(int(array.min()), int(array.max())) if array.size else Interval(0, 0)
        shares = Additive(trio, array.size, [trio.circuit.table(array)])
        return Number(shares, array.shape, scale, interval)

    @staticmethod
    def from_bits(bits: Bits) -> Number:
        return Number(bits.as_integers(), bits.shape, 0, Interval(0, int(not bits.is_false)))

    @property
    def trio(self) -> Trio:
        return self.shares.trio

    @property
    def size(self) -> int:
        return self.shares.size

    @property
    def bits(self) -> int:
        """Of the largest magnitude, in units."""
        return self.interval.magnitude.bit_length()

    @property
    def reach(self) -> Interval[Fraction]:
        """The interval, in values."""
        unit = Fraction(2) ** -self.scale
        return Interval(self.interval.low * unit, self.interval.high * unit)

    def with_shares(self, shares: Additive, shape: Shape | None = None) -> Number:
        return Number(shares, self.shape if shape is None else shape, self.scale, self.interval)

    def exchanged(self) -> Number:
        """Moved once for several uses, each of which would otherwise move what it derives."""
        return self.with_shares(self.shares.exchanged())

    def replicated(self) -> Number:
        return self.with_shares(self.shares.replicated())

    def known_within(self, low: int, high: int) -> Number:
        """With a tighter interval, in units, that the caller can prove and intervals cannot."""
        return Number(
            self.shares, self.shape, self.scale, self.interval.clipped(Interval(low, high))
        )

    def rearranged(self, move: Callable[[Local], Local], shape: Shape) -> Number:
        size = math.prod(shape)
        shares = self.shares.replicated() if size > self.size else self.shares
        return self.with_shares(shares.map(move, size), shape)

    def view(self, rearrange: Callable[[Array], Array]) -> Number:
        view = View.of(self.shape, rearrange)
        return self.rearranged(lambda part: part.view(view), view.shape)

    def reshaped(self, shape: Shape) -> Number:
        return Number(self.shares, shape, self.scale, self.interval, self.owner_check)

    def broadcast(self, shape: Shape) -> Number:
        if math.prod(shape) == self.size:
            return self if shape == self.shape else self.reshaped(shape)
        return self.view(lambda x: np.broadcast_to(x, shape))

    @staticmethod
    def concatenate(pieces: Sequence[Number], outer: int, shape: Shape) -> Number:
        scale = max(piece.scale for piece in pieces)
        pieces = [piece.at_scale(scale) for piece in pieces]
        interval = pieces[0].interval
        for piece in pieces:
            interval |= piece.interval
        return Number(
            Additive.concatenate([x.shares for x in pieces], outer), shape, scale, interval
        )

    def _paired(self, other: Number | int) -> tuple[Number, Number]:
        """Both at one shape and scale."""
        other = Number.public(self.trio, other) if isinstance(other, int) else other
        shape, scale = np.broadcast_shapes(self.shape, other.shape), max(self.scale, other.scale)
        return self.at_scale(scale).broadcast(shape), other.at_scale(scale).broadcast(shape)

    def __add__(self, other: Number | int) -> Number:
        x, y = self._paired(other)
        return Number(x.shares + y.shares, x.shape, x.scale, x.interval + y.interval)

    def __sub__(self, other: Number | int) -> Number:
        x, y = self._paired(other)
        return Number(x.shares - y.shares, x.shape, x.scale, x.interval - y.interval)

    def __neg__(self) -> Number:
        return Number(-self.shares, self.shape, self.scale, -self.interval)

    def __mul__(self, other: Number | int) -> Number:
        other = Number.public(self.trio, other) if isinstance(other, int) else other
        return self.modular_product(other, self.product_interval(other))

    def product_interval(self, other: Number) -> Interval[int]:
        return self.interval.squared() if other is self else self.interval * other.interval

    def __matmul__(self, other: Number) -> Number:
        """(batch, rows, length) @ (batch, length, columns)."""
        interval = (self.interval * other.interval).times(self.shape[2])
        return self.modular_product(other, interval, matrix=True)

    def modular_product(
        self, other: Number, interval: Interval[int], *, matrix: bool = False
    ) -> Number:
        """In an interval that the caller proves. It need not follow from the operands' own."""
        if matrix:
            (batch, rows, length), columns = self.shape, other.shape[2]
            dims = (batch, rows, length, columns)
            shape: Shape = (batch, rows, columns)
            shares = self.shares.product(
                other.shares, lambda a, b: a.matmul(b, dims), math.prod(shape)
            )
        else:
            shape = np.broadcast_shapes(self.shape, other.shape)
            shares = self.broadcast(shape).shares * other.broadcast(shape).shares
        return Number(shares, shape, self.scale + other.scale, interval)

    def sum(self, *, running: bool = False) -> Number:
        """Over the middle axis of a tensor of rank 3."""
        outer, length, inner = self.shape
        shape = self.shape if running else (outer, 1, inner)
        dims, interval = (outer, length, inner), self.interval.times(length)
        shares = self.shares.map(lambda part: part.sum(dims, running=running), math.prod(shape))
        return Number(shares, shape, self.scale, interval | self.interval if running else interval)

    def shifted(self, places: int) -> Number:
        """Times 2^places, by moving the point."""
        x = self.at_scale(max(self.scale, places))
        return Number(x.shares, x.shape, x.scale - places, x.interval)

    def at_scale(self, scale: int) -> Number:
        """Exact if the scale rises. If it falls, rounded to a neighbour without bias."""
        if scale <= self.scale:
            return self.rounded(scale)
        places = scale - self.scale
        interval = self.interval.times(2**places)
        return Number(self.shares << places, self.shape, scale, interval, self.owner_check)

    def rounded(self, scale: int) -> Number:
        """With at most `scale` fractional bits."""
        if (places := self.scale - scale) <= 0:
            return self
        low, high = self.interval.low >> places, -(-self.interval.high >> places)
        if places >= WIDEST - 1:  # Too far to shift, and at most half a unit.
            return Number(self.shares.like([]), self.shape, scale, Interval(0, 0))
        width = max((self.interval.high - (low << places)).bit_length(), places) + 1
        shares = truncation.truncate(self.shares - (low << places), places, width) + low
        return Number(shares, self.shape, scale, Interval(low, high))

    def cut(self, places: int) -> tuple[Number, Number]:
        """High and low digits that add up to this exactly. The low one may be negative."""
        high = self.rounded(self.scale - places)
        low = self.shares - (high.shares << places)
        return high, Number(low, self.shape, self.scale, around_zero(2**places - 1))

    def is_negative(self) -> Bits:
        low, high = self.interval.low, self.interval.high
        if low >= 0 or high < 0:
            return Bits.filled(self.trio, high < 0, self.shape)
        return Bits(comparison.bit_of(self.shares, signed_bits(self.interval) - 1), self.shape)

    def is_zero(self) -> Bits:
        if self.interval.low > 0 or self.interval.high < 0 or self.bits == 0:
            return Bits.filled(self.trio, self.bits == 0, self.shape)
        return Bits(comparison.low_bits_zero(self.shares, self.bits), self.shape)

    def is_below(self, units: int) -> Bits:
        if not self.interval.low < units <= self.interval.high:
            return Bits.filled(self.trio, self.interval.high < units, self.shape)
        moved = self.interval - Interval(units, units)
        return Bits(comparison.bit_of(self.shares - units, signed_bits(moved) - 1), self.shape)

    def only_where(self, condition: Bits) -> Number:
        """Exactly 0 where the condition is false, even if this holds rubbish there."""
        shape = np.broadcast_shapes(self.shape, condition.shape)
        shares = condition.broadcast(shape).times(self.broadcast(shape).shares)
        zero = Interval(0, 0)
        return Number(
            shares, shape, self.scale, zero if condition.is_false else self.interval | zero
        )

    def where(self, condition: Bits, otherwise: Number | int) -> Number:
        x, y = self._paired(otherwise)
        shape = np.broadcast_shapes(x.shape, condition.shape)
        x, y = x.broadcast(shape), y.broadcast(shape)
        shares = condition.broadcast(shape).times(x.shares - y.shares) + y.shares
        return Number(shares, shape, x.scale, x.interval | y.interval)

    def required_within(self, limits: Interval[int], check: Check) -> Number:
        """An exact check, in units."""
        (self.is_below(limits.low) ^ ~self.is_below(limits.high + 1)).refuse(check)
        return self.known_within(limits.low, limits.high)

    def guarded(self, bits: int, advice: str = "") -> Number:
        """Values within 2^bits units pass. A pass proves three times that, or less."""
        bound, exponent = 2**bits, bits - self.scale
        if self.interval <= around_zero(bound):
            return self
        size = f"2^{exponent}" if abs(exponent) > 16 else f"{2.0**exponent:g}"
        check = self.trio.check("a secret value", f"stay within {size}", advice)
        if self.trio.failures is not None:
            return self.required_within(around_zero(bound), check)
        if self.owner_check and self.trio.taken is None:
            self.owner_check(Fraction(2) ** exponent)
        elif not self.interval <= around_zero(bound := 3 * bound):
            self.guard(bits, max(signed_bits(self.interval), bits + 3), check)
        if self.trio.taken is not None:  # It proves nothing for uses outside the branch.
            return self.known_within(-bound, bound)
        self.interval = self.interval.clipped(around_zero(bound))  # All later uses gain by it.
        return self

    def guard(self, bits: int, width: int, check: Check) -> None:
        """The test behind `guarded`, modulo 2^width."""
        x = self if self.trio.taken is None else self.only_where(self.trio.taken)
        truncation.guard(x.shares + 2**bits, bits + 1, width, check)
