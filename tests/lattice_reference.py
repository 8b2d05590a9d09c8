"""The lattice functions from their definitions, in Python's integers."""

import functools
import itertools

import numpy as np

# For every length: the last prime below 2^50, the first above it, and the last below 2^62.
EDGE_PRIMES = [1125899902124033, 1125899915231233, 4611686018425815041]


def exact(x):
    return np.asarray(x).astype(object)


def reversed_bits(k, n):
    return int(f"{k:0{n.bit_length() - 1}b}"[::-1], 2)


@functools.cache
def root_powers(n, q):
    """All 2n powers of the smallest primitive 2n-th root of unity."""
    roots = (pow(base, (q - 1) // (2 * n), q) for base in range(2, q))
    powers = [1, next(root for root in roots if pow(root, n, q) == q - 1)]
    while len(powers) < 2 * n:
        powers.append(powers[-1] * powers[1] % q)
    exponent = powers.index(min(powers[1::2]))
    return np.array(powers, object)[np.arange(2 * n) * exponent % (2 * n)]


def ntt(x, q):
    """A polynomial modulo X^2m - w^2 splits into its remainders modulo X^m - w and X^m + w."""
    n = x.shape[-1]
    remainders, exponents = exact(x).reshape(-1, 1, n), np.array([n])
    while len(exponents) < n:
        low, high = np.split(remainders, 2, axis=-1)
        high = high * root_powers(n, q)[exponents // 2, None]
        exponents = np.stack([exponents // 2, exponents // 2 + n], axis=1).ravel()
        remainders = np.stack([low + high, low - high], axis=2) % q
        remainders = remainders.reshape(-1, len(exponents), n // len(exponents))
    return remainders.reshape(x.shape).astype(np.uint64)


def intt(x, q):
    n = x.shape[-1]
    exponents = np.outer([2 * reversed_bits(k, n) + 1 for k in range(n)], -np.arange(n))
    return (exact(x) @ root_powers(n, q)[exponents % (2 * n)] * pow(n, -1, q) % q).astype(np.uint64)


def dyadic_multiply(a, b, moduli):
    (a0, a1), (b0, b1) = (np.moveaxis(exact(x), -3, 0) for x in (a, b))
    parts = np.stack([a0 * b0, a0 * b1 + a1 * b0, a1 * b1], axis=-3)
    return (parts % np.array(moduli, object)[:, None]).astype(np.uint64)


def key_switch(target, keys, moduli):
    digits, special = [intt(row, q) for row, q in zip(target, moduli, strict=False)], moduli[-1]
    sums = [
        sum(exact(ntt(x % q, q)) * exact(keys[j, :, k]) for j, x in enumerate(digits)) % q
        for k, q in enumerate(moduli)
    ]
    centred = (exact(intt(sums[-1], special)) + special // 2) % special - special // 2
    parts = [
        (sums[k] - exact(ntt(centred % q, q))) * pow(special, -1, q) % q
        for k, q in enumerate(moduli[: len(target)])
    ]
    return np.stack(parts, axis=1).astype(np.uint64)


def uniform(shape, q, seed=0):
    """With a list of moduli, each has its row of the last axis but one."""
    high = np.array(q, np.uint64)[:, None] if np.ndim(q) else q
    return np.random.default_rng(seed).integers(0, high, shape, np.uint64)


def smallest_prime(n):
    candidates = itertools.count(2 * n + 1, 2 * n)
    return next(q for q in candidates if all(q % d for d in range(2, int(q**0.5) + 1)))


@functools.cache
def hard_inputs(n, q):
    """Polynomials and their transforms: random, and with extreme values on either side."""
    x = uniform((5, n), q)
    x[1], x[2], x[3] = q - 1, x[2] % 2 * (q - 1), x[3] % 2 + q // 2
    x[4] = (np.arange(n) == 0) * np.uint64(q - 1)  # Its transform is all q - 1.
    return x, ntt(x, q)
