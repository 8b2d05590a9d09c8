"""The smallest secure parameters under which a sum of products decrypts exactly."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tercet.lattice.encryption.packing import BySlots, Packing, Sizes, cheapest
from tercet.lattice.encryption.sampling import LARGEST_ERROR
from tercet.lattice.primes import find_primes

# The Homomorphic Encryption Standard's table for 128 bits: ternary secrets, deviation 3.2.
MODULUS_BITS = {4096: 109, 8192: 218, 16384: 438, 32768: 881}
STATISTICAL_BITS = 40
_PRIME_BITS = range(24, 51)


class Encoding(NamedTuple):
    """Values become integers, in units of 2^-scale, of at most this magnitude."""

    scale: int
    magnitude: int


class Product(NamedTuple):
    sizes: Sizes
    left: Encoding
    right: Encoding


@dataclass(frozen=True)
class Parameters:
    """The modulus is the product of all the primes, and the plaintext modulus that of the plain."""

    degree: int
    plain_primes: tuple[int, ...]
    noise_primes: tuple[int, ...]
    flood_bits: int
    packings: tuple[Packing, ...]  # One for each product.

    @property
    def primes(self) -> tuple[int, ...]:
        return self.plain_primes + self.noise_primes

    @property
    def modulus_bits(self) -> int:
        return math.prod(self.primes).bit_length()


def choose(products: Sequence[Product], magnitude: int) -> Parameters | None:
    """For results of at most this magnitude. None if even the largest degree is too small."""
    for degree, most in MODULUS_BITS.items():
        if magnitude.bit_length() > most:
            continue
        plain = _primes_above(2 * magnitude, degree, ())
        packings = tuple(cheapest(product.sizes, degree) for product in products)
        noise = max(map(largest_noise, products, packings, itertools.repeat(plain)), default=0)
        # A shift by the noise moves a uniform flood by at most noise / flood, in each coefficient.
        count = sum(math.prod(packing.kept) for packing in packings)
        flood_bits = (noise * count).bit_length() + STATISTICAL_BITS
        if flood_bits > most:
            continue
        rest = _primes_above(2 * (2**flood_bits + noise), degree, plain) if products else ()
        if (found := Parameters(degree, plain, rest, flood_bits, packings)).modulus_bits <= most:
            return found
    return None


def largest_noise(product: Product, packing: Packing, plain_primes: Sequence[int]) -> int:
    """In the worst case: errors times the evaluator's coefficients, and an encryption of zero."""
    if isinstance(packing, BySlots):
        weight = packing.degree * (math.prod(plain_primes) // 2)
    else:
        weight = packing.tile[1] * packing.tile[2] * product.right.magnitude
    return LARGEST_ERROR * (packing.counts[2] * weight + 2 * packing.degree)


def _primes_above(bound: int, degree: int, taken: Sequence[int]) -> tuple[int, ...]:
    """As few as can be, and then as small, whose product is above the bound."""
    count = bound.bit_length() // _PRIME_BITS[-1] + 1
    for bits in _PRIME_BITS:
        if count * bits >= bound.bit_length():
            found = [q for q in find_primes(count + len(taken), bits, degree) if q not in taken]
            if math.prod(found[:count]) > bound:
                return tuple(found[:count])
    return _primes_above(2 * bound, degree, taken)
