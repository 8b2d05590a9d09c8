"""Key switching with one special prime, as in SEAL and HEXL. Nothing is checked."""

from collections.abc import Sequence

import numpy as np

from tercet.ir.types import INT64, UINT64, Array
from tercet.lattice import arithmetic, transforms


def switch(target: Array, keys: Array, moduli: Sequence[int]) -> Array:
    """(..., D, n) and (D, parts, K, n) give (..., parts, D, n).

    The target's residues are its digits. Their sum of products with the keys is taken under the
    special prime too, and then divided by it with rounding, which divides the keys' noise.
    """
    (count, parts, _, n), special = keys.shape, moduli[-1]
    rows = target.reshape(-1, count, n)
    digits = rows.transpose(1, 0, 2).copy()
    for digit, q in zip(digits, moduli, strict=False):
        transforms.inverse(digit, q)

    def products(position: int) -> Array:
        q = moduli[position]
        terms = arithmetic.reduce(digits.transpose(1, 0, 2), q)
        transforms.forward(terms, q)
        sums: Array = arithmetic.dot(terms[None], keys[None, :, :, position], q)[0]
        return sums

    remainder = products(-1)
    transforms.inverse(remainder, special)
    centred = arithmetic.add(remainder, special // 2, special, remainder).view(INT64)
    centred -= special // 2
    result = np.empty((len(rows), parts, count, n), UINT64)
    for position, q in enumerate(moduli[:count]):
        excess = arithmetic.reduce(centred, q)
        transforms.forward(excess, q)
        multiple = arithmetic.subtract(products(position), excess, q, excess)
        arithmetic.multiply(multiple, pow(special, -1, q), q, result[:, :, position])
    return result.reshape(*target.shape[:-2], parts, count, n)
