"""The sizes and moduli that the kernels take."""

import functools
from typing import Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Shape
from tercet.lattice.primes import is_prime
from tercet.lattice.residues import WIDE

LONGEST = 2**17


def whole(value: Any, name: str, low: int, high: int) -> int:
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise InputError(f"{name} is an integer from {low:,} to {high:,}, not {value!r:.60}")
    return int(value)


def modulus(q: Any) -> int:
    if not isinstance(q, int | np.integer) or not 1 < q < WIDE:
        raise InputError(f"a modulus is an integer from 2 to 2^62 - 1, not {q!r:.60}")
    return int(q)


def size(n: Any) -> int:
    if not isinstance(n, int | np.integer) or not 2 <= n <= LONGEST or n & (n - 1):
        raise InputError(
            f"n, the last axis, is a power of two from 2 to {LONGEST:,}, not {n!r:.60}"
        )
    return int(n)


@functools.lru_cache(maxsize=1024)
def require_transform(shape: Shape, q: int) -> None:
    if not shape:
        raise InputError("x is one number; a transform takes an array of shape (..., n)")
    if modulus(q) % (2 * (n := size(shape[-1]))) != 1 or not is_prime(q):
        fault = f"is {q % (2 * n)} modulo {2 * n}" if is_prime(q) else "is not prime"
        raise InputError(
            f"a transform of length {n} needs a prime that is 1 modulo {2 * n}, and {q} {fault}; "
            "lattice.find_primes gives some"
        )
