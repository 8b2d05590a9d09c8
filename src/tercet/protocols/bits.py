"""Secret booleans, 64 to a word."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.ir.disclosures import Check
from tercet.ir.types import Shape
from tercet.ir.views import View
from tercet.kernels.planes import word_count
from tercet.protocols.circuit import Local
from tercet.protocols.shares import Additive, Boolean
from tercet.protocols.trio import Trio
from tercet.protocols.truncation import exclusive_or, require_zero


@dataclass(frozen=True)
class Bits:
    """The lanes after the last element hold no meaning."""

    shares: Boolean
    shape: Shape

    @staticmethod
    def filled(trio: Trio, value: bool, shape: Shape) -> Bits:
        return Bits(Boolean(trio, word_count(math.prod(shape))) ^ -value, shape)

    @staticmethod
    def packed(flags: Boolean, shape: Shape) -> Bits:
        """From words whose lowest bit is the element."""
        return Bits(flags.map(lambda part: part.planes([0]), word_count(flags.size)), shape)

    @property
    def trio(self) -> Trio:
        return self.shares.trio

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_false(self) -> bool:
        """Whether every bit is known, at compile time, to be clear."""
        return not self.shares.parts

    def unpacked(self) -> Boolean:
        return self.shares.map(lambda part: part.unpack(self.size), self.size)

    def rearranged(self, move: Callable[[Local], Local], shape: Shape) -> Bits:
        size = math.prod(shape)
        grown = Bits(self.shares.replicated(), self.shape) if size > self.size else self
        return Bits.packed(grown.unpacked().map(move, size), shape)

    def reshaped(self, shape: Shape) -> Bits:
        return Bits(self.shares, shape)

    def broadcast(self, shape: Shape) -> Bits:
        if math.prod(shape) == self.size:
            return self.reshaped(shape)
        view = View.of(self.shape, lambda x: np.broadcast_to(x, shape))
        return self.rearranged(lambda part: part.view(view), shape)

    @staticmethod
    def concatenate(pieces: Sequence[Bits], outer: int, shape: Shape) -> Bits:
        # Any messages go while the bits are still packed, and so take an eighth of the bytes.
        joinable = Boolean.joinable([x.shares for x in pieces])
        flags = [Bits(words, x.shape).unpacked() for words, x in zip(joinable, pieces, strict=True)]
        return Bits.packed(Boolean.concatenate(flags, outer), shape)

    def _with(self, other: Bits, op: Callable[[Boolean, Boolean], Boolean]) -> Bits:
        shape = np.broadcast_shapes(self.shape, other.shape)
        return Bits(op(self.broadcast(shape).shares, other.broadcast(shape).shares), shape)

    def __xor__(self, other: Bits) -> Bits:
        return self._with(other, Boolean.__xor__)

    def __and__(self, other: Bits) -> Bits:
        return self._with(other, Boolean.__and__)

    def __or__(self, other: Bits) -> Bits:
        return self._with(other, Boolean.__or__)

    def __invert__(self) -> Bits:
        return Bits(~self.shares, self.shape)

    def choose(self, if_set: Bits, if_clear: Bits) -> Bits:
        return (self & (if_set ^ if_clear)) ^ if_clear

    def without_padding(self) -> Boolean:
        """With the spare lanes cleared, as they must be before anything is tested or opened."""
        if self.size % 64 == 0:
            return self.shares
        lanes = np.full(self.shares.size, 2**64 - 1, np.uint64)
        lanes[-1] = 2 ** (self.size % 64) - 1
        return self.shares & self.trio.circuit.table(lanes)

    def refuse(self, check: Check) -> None:
        """An exact check: elements whose bit is set have failed."""
        if self.is_false:
            return
        if self.trio.failures is None:
            counted = self if self.trio.taken is None else self & self.trio.taken
            require_zero(counted.without_padding(), 64, check)
        else:
            self.trio.failures.append((self, check))

    def as_integers(self) -> Additive:
        c, r = (part.unpack(self.size) for part in self.shares.split())
        return exclusive_or(self.trio, c, r)

    def times(self, x: Additive) -> Additive:
        """x where the bit is set, else exactly 0, with no round after the bit's own exchange.

        With the bit as c ^ r, it is c x + (1 - 2c) r x. P2 deals r and its own share of r x, and
        P0 and P1 know c.
        """
        c, r = (part.unpack(self.size) for part in self.shares.split())
        x = x.exchanged()
        x_c, x_r = x.split()
        r_x = x.like([r]) * x_c - r * x_r
        return x * c + r_x * (1 - (c << 1))
