"""Arrays of integers of any size, and their residues."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.ir.types import FLOAT64, INT64, UINT64, Array
from tercet.lattice import arithmetic

LIMB = 62


@dataclass(frozen=True)
class Integers:
    """The sum of some int64 arrays, each times a weight of any size."""

    limbs: Sequence[tuple[Array, int]]

    @staticmethod
    def of(values: Array, scale: int = 0, bits: int = 0) -> Integers:
        """Values times 2^scale, rounded. Floats must then be below 2^bits."""
        if values.dtype == UINT64:
            halves = (values & 1).view(INT64), (values >> 1).view(INT64)
            return Integers(list(zip(halves, (2**scale, 2 << scale), strict=True)))
        if values.dtype.kind != "f":
            return Integers([(values.astype(INT64, copy=False), 2**scale)])
        rest, limbs = np.multiply(values, 2.0**scale, dtype=FLOAT64), []
        for shift in reversed(range(LIMB, bits, LIMB)):  # Each step is exact.
            high = np.trunc(rest * 2.0**-shift)
            limbs.append((high.astype(INT64), 2**shift))
            rest -= high * 2.0**shift
        return Integers([*limbs, (np.rint(rest, out=rest).astype(INT64), 1)])

    @staticmethod
    def from_residues(residues: Iterable[Array], primes: Sequence[int]) -> Integers:
        """Those nearest to zero, by Garner's method: digit k corrects the sum modulo prime k."""
        limbs: list[tuple[Array, int]] = []
        for k, (digit, prime) in enumerate(zip(residues, primes, strict=True)):
            weight = math.prod(primes[:k])
            if limbs:
                digit = arithmetic.subtract(digit, Integers(limbs).modulo(prime), prime)
                arithmetic.multiply(digit, pow(weight, -1, prime), prime, out=digit)
            limbs.append((digit.view(INT64) - prime * (digit > prime // 2), weight))
        return Integers(limbs)

    def __add__(self, other: Integers) -> Integers:
        return Integers([*self.limbs, *other.limbs])

    def modulo(self, prime: int) -> Array:
        total = None
        for limb, weight in self.limbs:
            part = arithmetic.reduce(limb, prime)
            if weight != 1:
                arithmetic.multiply(part, weight % prime, prime, out=part)
            total = part if total is None else arithmetic.add(total, part, prime, out=total)
        assert total is not None
        return total

    def wrapped(self) -> Array:
        """Modulo 2^64."""
        return np.asarray(sum(x.view(UINT64) * np.uint64(w % 2**64) for x, w in self.limbs))

    def as_floats(self, scale: int) -> Array:
        """Times 2^-scale: exact if a float can hold that. The limbs must be below 2^50.

        It is a long multiplication in base 2^24. With digits of either sign, no partial sum has
        more significant bits than the whole.
        """
        halves = [(x >> 25, w << 25) for x, w in self.limbs]
        halves += [(x & 2**25 - 1, w) for x, w in self.limbs]
        column = np.zeros(halves[0][0].shape, INT64)
        total = np.zeros(column.shape)
        for shift in range(0, max(w for _, w in halves).bit_length() + 72, 24):
            for half, weight in halves:
                if factor := (weight >> shift) % 2**24:
                    column += half * factor
            carry = (column + 2**23) >> 24
            total += np.ldexp(column - (carry << 24), shift - scale)
            column = carry
        return total
