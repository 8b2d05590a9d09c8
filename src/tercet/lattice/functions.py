"""The public functions. Each checks its arguments and returns a new array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tercet.ir.errors import InputError
from tercet.ir.types import INT64, UINT64, Array
from tercet.kernels.public.checks import INTEGERS, array
from tercet.lattice import arithmetic, checks, key_switching, limits, primes, tables
from tercet.lattice.transforms import open_pool, prepared

MOST_PRIMES = 4096


def ntt(x: ArrayLike, q: int) -> Array:
    """The negacyclic transform along the last axis, in bit-reversed order.

    Result k is the polynomial's value at `smallest_root(n, q)` to the power 2 reversed(k) + 1.
    """
    return _transformed(x, q, False)


def intt(x: ArrayLike, q: int) -> Array:
    """Undoes `ntt`."""
    return _transformed(x, q, True)


def _transformed(x: Any, q: int, is_inverse: bool) -> Array:
    """Every step here shows beside a transform of a few microseconds."""
    if (pool := open_pool.get()) and pool.is_open:
        return (pool.intt if is_inverse else pool.ntt)(x, q).result()
    is_plain = type(x) is np.ndarray and x.dtype is UINT64 and x.flags.c_contiguous
    if not is_plain or type(q) is not int:
        x, q = checks.words(x, "x"), limits.modulus(q)
    run, result = prepared(shape := x.shape, q, is_inverse), np.empty(shape, UINT64)
    if not run(x, result):
        checks.refuse_unreduced(x, q, "x")
    return result


def dyadic_multiply(a: ArrayLike, b: ArrayLike, moduli: Sequence[int]) -> Array:
    """(a0 b0, a0 b1 + a1 b0, a1 b1), for transformed ciphertexts of shape (..., 2, moduli, n)."""
    if (pool := open_pool.get()) and pool.is_open:
        return pool.dyadic_multiply(a, b, moduli).result()
    return arithmetic.dyadic_multiply(*checks.ciphertexts(a, b, moduli))


def key_switch(target: ArrayLike, keys: ArrayLike, moduli: Sequence[int]) -> Array:
    """Switch transformed polynomials of shape (..., D, n), giving (..., parts, D, n).

    The keys have the shape (at least D, parts, K, n), for K > D moduli. The target is under the
    first D of those, and the last one is the special prime, which the result is divided by.
    """
    qs, target, keys = (
        checks.moduli(moduli),
        checks.words(target, "target"),
        checks.words(keys, "keys"),
    )
    if target.ndim < 2 or not 0 < target.shape[-2] < len(qs):
        raise InputError(
            f"target must have the shape (..., D, n), with D from 1 to one less than the number of "
            f"moduli, {len(qs)}; it has {target.shape}"
        )
    digits, n = target.shape[-2:]
    if keys.ndim != 4 or len(keys) < digits or keys.shape[2:] != (len(qs), n):
        raise InputError(
            f"keys must have the shape (at least {digits}, parts, {len(qs)}, {n}), not {keys.shape}"
        )
    if len(set(qs)) < len(qs):
        raise InputError("the moduli of a key switch must all differ")
    for q in qs:
        limits.require_transform((n,), q)
    checks.in_residues(target, qs[:digits], "target")
    return key_switching.switch(target, checks.in_residues(keys[:digits], qs, "keys"), qs)


def add(a: ArrayLike, b: ArrayLike, q: int) -> Array:
    """a + b mod q. The operands broadcast, and q need not be prime."""
    return _pointwise(arithmetic.add, a, b, q)


def subtract(a: ArrayLike, b: ArrayLike, q: int) -> Array:
    """a - b mod q."""
    return _pointwise(arithmetic.subtract, a, b, q)


def multiply(a: ArrayLike, b: ArrayLike, q: int) -> Array:
    """a b mod q."""
    return _pointwise(arithmetic.multiply, a, b, q)


def _pointwise(function: Callable[..., Array], a: ArrayLike, b: ArrayLike, q: int) -> Array:
    q = limits.modulus(q)
    a, b = checks.residues(a, q, "a"), checks.residues(b, q, "b")
    if a.shape != b.shape:
        checks.common_shape(a, b)
    return function(a, b, q)


def reduce(x: ArrayLike, q: int) -> Array:
    """The residues of signed or unsigned integers, from 0 to q - 1."""
    x = array(x, "x", INTEGERS)
    x = x.astype(INT64 if x.dtype.kind == "i" else UINT64, copy=False)
    return arithmetic.reduce(x, limits.modulus(q))


def find_primes(count: int, bits: int, n: int, *, smallest: bool = False) -> list[int]:
    """Primes for transforms of length n: the largest below 2^bits, descending.

    With `smallest` they are the smallest above 2^(bits - 1), ascending.
    """
    count, bits = limits.whole(count, "count", 0, MOST_PRIMES), limits.whole(bits, "bits", 2, 62)
    return primes.find_primes(count, bits, limits.size(n), smallest=smallest)


def smallest_root(n: int, q: int) -> int:
    """The smallest primitive 2n-th root of unity modulo q, which the transforms use."""
    n, q = limits.size(n), limits.modulus(q)
    limits.require_transform((n,), q)
    return tables.smallest_root(n, q)
