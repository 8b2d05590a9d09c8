"""Arithmetic modulo 2^64 or 2^128 as trees over 64-bit limbs, lowest first.

A missing limb is zero. Each function returns `count` limbs, or fewer where the rest are zero.
"""

from tercet.expr.tree import Expr, apply, argument, cast, constant, select
from tercet.ir.types import UINT64

Limbs = tuple[Expr, ...]

ZERO = constant(0)
WORD = 2**64 - 1
_HALF = 2**32 - 1


def limb_count(width: int) -> int:
    return 1 if width <= 64 else 2


def padded(x: Limbs, count: int) -> Limbs:
    return (*x, ZERO)[:count]


def number(value: int, count: int) -> Limbs:
    return tuple(argument(value >> 64 * k & WORD) for k in range(count))


def add(x: Limbs, y: Limbs, count: int) -> Limbs:
    low = x[0] + y[0]
    if count == 1:
        return (low,)
    return low, sum((*x[1:], *y[1:]), start=cast(low < x[0], UINT64))


def subtract(x: Limbs, y: Limbs, count: int) -> Limbs:
    if count == 1:
        return (x[0] - y[0],)
    return x[0] - y[0], padded(x, 2)[1] - sum(y[1:], start=cast(x[0] < y[0], UINT64))


def multiply(x: Limbs, y: Limbs, count: int) -> Limbs:
    if count == 1:
        return (x[0] * y[0],)
    # Vector units multiply 32 by 32 bits in one step, and LLVM recognises the masks.
    x0, x1, y0, y1 = x[0] & _HALF, x[0] >> 32, y[0] & _HALF, y[0] >> 32
    bottom = x0 * y0
    middle = x1 * y0 + (bottom >> 32)
    other = x0 * y1 + (middle & _HALF)
    high = x1 * y1 + (middle >> 32) + (other >> 32)
    cross = [x[0] * limb for limb in y[1:]] + [limb * y[0] for limb in x[1:]]
    return (other << 32) | (bottom & _HALF), sum(cross, start=high)


def bitwise(op: str, x: Limbs, y: Limbs, count: int) -> Limbs:
    return tuple(apply(op, a, b) for a, b in zip(padded(x, count), padded(y, count), strict=True))


def negate_where(condition: Expr, x: Limbs) -> Limbs:
    negated = subtract((ZERO,), x, len(x))
    return tuple(select(a, b, condition) for a, b in zip(negated, x, strict=True))


def shift_left(x: Limbs, places: int, count: int) -> Limbs:
    if count == 1:
        return (x[0] << argument(places),)
    if places >= 64:
        return ZERO, x[0] << argument(places - 64)
    carried = x[0] >> argument(64 - places)
    return x[0] << argument(places), (x[1] << argument(places)) | carried if x[1:] else carried


def shift_left_by(x: Limbs, places: Expr, count: int) -> Limbs:
    """Each element by its own count. A count that wraps below zero is oversized, and gives 0."""
    if count == 1:
        return (x[0] << places,)
    low, high = padded(x, 2)
    return low << places, (high << places) | (low >> (constant(64) - places)) | (low << places - 64)


def shift_right_by(x: Limbs, places: Expr) -> Limbs:
    if len(x) == 1:
        return (x[0] >> places,)
    low, high = x
    carried = (high << (constant(64) - places)) | (high >> places - 64)
    return (low >> places) | carried, high >> places


def low_bits(x: Limbs, width: int) -> Limbs:
    x = x[: limb_count(width)]
    kept = width - 64 * (len(x) - 1)
    return x if kept >= 64 else (*x[:-1], x[-1] & argument(2**kept - 1))


def extract(x: Limbs, start: int, width: int) -> Limbs:
    """Bits start to start + width, with zeros above them."""
    if start >= 64:
        x, start = x[1:] or (ZERO,), start - 64
    if start:
        shifted = tuple(limb >> argument(start) for limb in x)
        if x[1:] and start + width > 64:
            shifted = (shifted[0] | (x[1] << argument(64 - start)), shifted[1])
        x = shifted
    return low_bits(x, width)
