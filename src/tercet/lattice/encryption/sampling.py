"""Secrets, errors and masks, from AES-128 in counter mode under a fresh seed."""

import math

import numpy as np

from tercet import expr
from tercet.ir.types import INT64, UINT64, Array, Shape
from tercet.lattice.encryption.integers import LIMB, Integers

LARGEST_ERROR = 21
_COINS = 2**LARGEST_ERROR - 1
_ERROR = expr.popcount(expr._1 & _COINS) - expr.popcount((expr._1 >> LARGEST_ERROR) & _COINS)


class Sampler:
    """Two with one seed give the same values, if they are asked alike."""

    def __init__(self, seed: Array) -> None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        self._stream = Cipher(algorithms.AES128(seed.tobytes()), modes.CTR(bytes(16))).encryptor()

    def ternary(self, shape: Shape) -> Integers:
        return Integers([((self._words(shape).view(UINT64) % 3).view(INT64) - 1, 1)])

    def error(self, shape: Shape) -> Integers:
        """A difference of two counts of 21 coins: its deviation is 3.24, and it is bounded."""
        return Integers([(expr.map(_ERROR, self._words(shape)), 1)])

    def signed(self, shape: Shape, bits: int) -> Integers:
        """Uniform from -2^bits up to 2^bits."""
        *lower, top = range(0, bits + 1, LIMB)
        limbs = [(self._words(shape) & 2**LIMB - 1, 2**shift) for shift in lower]
        return Integers([*limbs, (self._words(shape) >> 63 - (bits - top), 2**top)])

    def residues(self, shape: Shape, prime: int) -> Array:
        """From 128 bits each, so they are uniform to within 2^-78."""
        return Integers([(self._words(shape), 1), (self._words(shape), 2**64)]).modulo(prime)

    def _words(self, shape: Shape) -> Array:
        return np.frombuffer(self._stream.update(bytes(8 * math.prod(shape))), INT64).reshape(shape)
