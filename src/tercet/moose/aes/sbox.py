"""The S-box in 36 ANDs and four layers, derived from the subfields of GF(256).

Over a field of q elements, an x in its quadratic extension has two coordinates, h and l. Its norm
n = x^(q+1) lies in the smaller field, and is a multiple of h l plus something that is linear in
the bits of x. And 1/x = x^q / n is linear in h/n and l/n. So an inverse costs three products and
one inverse in the subfield: GF(256) rests on GF(16), and that on GF(4), where 1/n = n^2 is linear.
By Karatsuba's method a product takes 3 ANDs in GF(4), and 9 in GF(16).

Only the ANDs are chosen here. Every wire is known by its truth table over the 256 inputs, so all
the XORs between them are found by linear algebra.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.ir.types import Array
from tercet.moose.aes.linear import bits_of, combinations, mapped

_MODULUS = 0x11B
_AFFINE_OFFSET = 0x63


def times(x: Any, y: Any) -> Any:
    """In GF(256)."""
    product = 0
    for place in range(8):
        product = product ^ (x * (y >> place & 1))
        x = (x << 1) ^ (_MODULUS * (x >> 7))
    return product


def _power(x: Any, exponent: int) -> Any:
    return functools.reduce(times, [x] * exponent)


_GAMMA = _power(3, 17)  # 3 generates GF(256), so this generates GF(16),
_OMEGA = _power(_GAMMA, 5)  # and this GF(4).


def _coordinates(x: Any, q: int, generator: int) -> list[Any]:
    """Two traces to the field of q elements."""
    return [y ^ _power(y, q) for y in (x, times(generator, x))]


def _factors(x: Any, q: int) -> Array:
    """Bits of an element of GF(q), such that a product is linear in the ANDs of its operands'."""
    if q == 2:
        return np.array([x], bool)
    high, low = _coordinates(x, half := round(q**0.5), _GAMMA if q == 16 else _OMEGA)
    return np.concatenate([_factors(y, half) for y in (high, low, high ^ low)])


@functools.cache
def _matrices() -> Sequence[Array]:
    """Each gives wires that `substituted` needs from those that it has by then."""
    x = np.arange(256)
    norm = _power(x, 17)
    small_norm = _power(norm, 5)
    inverse = _power(x, 254)
    rotations = ((inverse << k | inverse >> (8 - k)) & 0xFF for k in range(5))

    outer = np.stack([_factors(y, 16) for y in _coordinates(x, 16, 3)])
    inner = np.stack([_factors(y, 4) for y in _coordinates(norm, 4, _GAMMA)])
    small_inverse = _factors(_power(small_norm, 2), 4)
    norm_inverse = _factors(_power(norm, 14), 16)
    steps = [
        (outer, bits_of(x)),
        (inner, np.concatenate([bits_of(x), outer[0] & outer[1]])),
        (small_inverse, np.concatenate([inner[0], inner[1], inner[0] & inner[1]])),
        (norm_inverse, inner & small_inverse),
        (bits_of(functools.reduce(np.bitwise_xor, rotations)), outer & norm_inverse),
    ]
    return [combinations(wanted, known) for wanted, known in steps]


def substituted(x: Any) -> Any:
    """Of bytes as bit planes, of shape (8, n) with the lowest bit first."""
    matrices = iter(_matrices())

    def step(wires: Any) -> Any:
        return mapped(next(matrices), wires)

    outer = step(x)
    inner = step(np.concatenate([x, outer[0] & outer[1]]))  # 9 ANDs,
    small_inverse = step(np.concatenate([inner[0], inner[1], inner[0] & inner[1]]))  # 3,
    norm_inverse = step(inner & small_inverse)  # 6,
    return step(outer & norm_inverse) ^ bits_of(np.array([_AFFINE_OFFSET]))  # and 18.
