"""The powers of a root of unity that a transform multiplies by."""

import functools
import weakref

import numpy as np

from tercet.ir.types import UINT64, Array
from tercet.lattice.arithmetic import multiply
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.primes import some_root
from tercet.native.threads import aligned

_in_use = weakref.WeakValueDictionary[tuple[Butterflies, int, int], Array]()


def powers(root: int, n: int, q: int) -> Array:
    """Entry k is the root to the power of k with its log2 n bits reversed."""
    result = np.ones(n, UINT64)
    for known in (1 << k for k in range(n.bit_length() - 1)):
        factor = pow(root, n // 2 // known, q)
        if known == 1:  # An array of one element would be compiled for separately.
            result[1] = factor
        else:
            multiply(result[:known], factor, q, result[known : 2 * known])
    return result


@functools.lru_cache(maxsize=1024)
def smallest_root(n: int, q: int) -> int:
    """Of the primitive 2n-th roots of unity: the odd powers of any one, and their negatives."""
    odd = powers(some_root(n, q), n, q)[n // 2 :]
    return min(int(odd.min()), q - int(odd.max()))


def table(butterflies: Butterflies, n: int, q: int) -> Array:
    """The two parts of each node's factor. There is no node 0, so an inverse keeps 1 / n there."""
    if (result := _in_use.get((butterflies, n, q))) is not None:
        return result
    w = powers(pow(smallest_root(n, q), -1 if butterflies.is_inverse else 1, q), n, q)
    if butterflies.is_inverse:
        multiply(w[:2], pow(n, -1, q), q, w[:2])
    result = aligned(16 * n).view(butterflies.system.dtype).reshape(2, n)
    result[0], result[1] = butterflies.system.factors(w, q, lambda k: multiply(w, k, q))
    _in_use[butterflies, n, q] = result
    return result
