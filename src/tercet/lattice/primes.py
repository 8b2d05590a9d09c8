"""The primes that have a negacyclic transform, and their roots of unity."""

import functools
import itertools

from tercet.ir.errors import InputError

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)


def is_prime(number: int) -> bool:
    """Miller and Rabin's test. No composite below 2^64 deceives all of these witnesses."""
    if number < 2 or any(number % witness == 0 for witness in _WITNESSES):
        return number in _WITNESSES
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for witness in _WITNESSES:
        power = pow(witness, number >> twos, number)
        if power != 1 and all(pow(power, 1 << k, number) != number - 1 for k in range(twos)):
            return False
    return True


def find_primes(count: int, bits: int, n: int, *, smallest: bool = False) -> list[int]:
    """The largest `count` primes below 2^bits that are 1 modulo 2n, descending.

    With `smallest` they are the smallest that have exactly so many bits, ascending.
    """
    return list(_search(count, bits, n, smallest))


@functools.lru_cache(maxsize=256)
def _search(count: int, bits: int, n: int, smallest: bool) -> tuple[int, ...]:
    candidates = range(2**bits - 2 * n + 1, 2 * n, -2 * n)
    if smallest:
        candidates = range(max(2 ** (bits - 1), 2 * n) + 1, 2**bits, 2 * n)
    primes = tuple(itertools.islice(filter(is_prime, candidates), count))
    if len(primes) < count:
        size = f"of {bits} bits" if smallest else f"below 2^{bits}"
        raise InputError(
            f"{count} primes {size} that are 1 modulo {2 * n} were asked for, "
            f"and there are only {len(primes)}; allow more bits"
        )
    return primes


def some_root(n: int, q: int) -> int:
    """A primitive 2n-th root of unity. Any number that is not a square gives one."""
    roots = (pow(base, (q - 1) // (2 * n), q) for base in range(2, q))
    return next(root for root in roots if pow(root, n, q) == q - 1)
