"""Arithmetic that makes room for its result: by rounding, by guards, or by working in digits.

Rounding loses nothing that was promised, so it comes first. A guard may refuse a run, so it is as
loose as it can be, and never tighter than 2^integral. The ring of a type is only the width to aim
for: where such guards cannot keep an op within it, the op is done in the widest ring.
"""

import operator
from collections.abc import Callable

from tercet.ir.intervals import around_zero
from tercet.ir.types import WIDEST
from tercet.protocols.numbers import Number, fits

ADVICE = "the ring cannot hold more there; scale the data down, or use a wider tc.fixed(...)"

_SPARE = 2  # The bits of a ring that hold no magnitude: the sign, and one that truncation needs.
_SLACK = 2  # A guard proves only three times its bound.
LOOSEST_GUARD = WIDEST - _SPARE - _SLACK  # In bits. What it proves just fits the ring.
_DIGIT_PRODUCT = LOOSEST_GUARD - 1  # The bits of one digit times the other operand.
NARROW_FACTOR = 2 * _DIGIT_PRODUCT // 3  # In bits. `times` takes two such factors as they are.

Product = Callable[[Number, Number], Number]
Bounds = tuple[int, int]  # A guard for each of two factors, in bits.


def finished(x: Number) -> Number:
    """Rounded to the type's precision."""
    return x.rounded(x.trio.fixed.fractional)


def least_guard(x: Number) -> int:
    """In bits. No guard is tighter than 2^integral."""
    return x.trio.fixed.integral + x.scale


def can_align(*operands: Number, headroom: int = 0, ring: int = WIDEST) -> bool:
    """Whether they can come to one scale and then grow, with no rounding and no guard."""
    scale = max(x.scale for x in operands)
    return all(x.bits + scale - x.scale + headroom + _SPARE <= ring for x in operands)


def with_headroom(x: Number, bits: int, *, exact: bool = False) -> Number:
    """x such that it may grow by this many bits. An `exact` value is never narrowed for speed."""
    fixed = x.trio.fixed
    aim = WIDEST if exact or x.shares.is_public else fixed.ring
    if (excess := x.bits + bits + _SPARE - aim) > 0:  # One more, since rounding up can add a bit.
        x = x.rounded(max(x.scale - excess - 1, fixed.fractional))
    for ring in aim, WIDEST:
        if can_align(x, headroom=bits, ring=ring):
            break
        if (bound := ring - _SPARE - _SLACK - bits) >= least_guard(x):
            return x.guarded(bound, ADVICE)
    return x


def within(x: Number, bits: int) -> Number:
    """Held in this many bits: by rounding if that is enough, else by a guard."""
    return with_headroom(x, WIDEST - _SPARE - bits, exact=True)


def aligned(*operands: Number, headroom: int = 0, exact: bool = False) -> list[Number]:
    """At one scale, with room to grow. Rounding is put off while the ring allows."""
    if not can_align(*operands, headroom=headroom, ring=operands[0].trio.fixed.ring):
        operands = tuple(map(finished, operands))
    scale = max(x.scale for x in operands)
    roomy = [with_headroom(x, scale - x.scale + headroom, exact=exact) for x in operands]
    return [x.at_scale(scale) for x in roomy]


def multiply(x: Number, y: Number, *, exact: bool = False, terms: int | None = None) -> Number:
    """The product, unrounded if it fits. With `terms`, the matrix product that sums so many."""
    product: Product = operator.mul if terms is None else operator.matmul
    fixed, count = x.trio.fixed, 1 if terms is None else terms
    if not exact:
        # Guards cost less than leaving the type's ring, or than a second matrix product.
        # Not so for an element-wise public factor: it may be there to bring a long sum back down.
        is_scaling = terms is None and (x.shares.is_public or y.shares.is_public)
        rings = [fixed.ring] if fixed.ring < WIDEST and not is_scaling else []
        if terms or not _two_digits_suffice(x, y, count):
            rings.append(WIDEST)
        for ring in rings:
            if bounds := _guards_to_fit(x, y, count, ring):
                return product(*_guarded(x, y, bounds))
        if not _two_digits_suffice(x, y, count):
            x, y = _guarded(x, y, (_tightest(x), _tightest(y)))
    return wide_product(x, y, fixed.fractional, product, count)


def wide_product(
    x: Number,
    y: Number,
    scale: int,
    product: Product = operator.mul,
    terms: int = 1,
    carry: Number | None = None,
) -> Number:
    """The product with at least `scale` fractional bits, even if the exact one overflows the ring.

    Long multiplication: cut a low digit off the wider operand, round its product, and carry that
    into the product of the rest. Only bits that no higher digit reaches are rounded off, so the
    result is still unbiased, and exact when it is representable. It is guarded only if it could
    not be held itself.
    """

    def carried(z: Number) -> Number:
        return z + carry if carry else z

    if _fits_whole(x, y, terms, carry):
        return carried(product(x, y))
    if x.bits < y.bits:
        return wide_product(y, x, scale, lambda b, a: product(a, b), terms, carry)
    if y.bits + terms.bit_length() > (limit := WIDEST * 3 // 4):  # Digits would be too many.
        y = y.guarded(max(limit - _SLACK - terms.bit_length(), least_guard(y)), ADVICE)
    places, dropped = _cut(x, y, terms, scale)
    high, low = x.cut(places)
    lower = carried(product(low, y)).rounded(x.scale + y.scale - dropped)
    if dropped == places:
        return wide_product(high, y, scale, product, terms, lower)
    upper = wide_product(high, y, high.scale + y.scale, product, terms)
    if upper.bits + places - dropped > LOOSEST_GUARD + 1:
        upper = upper.guarded(LOOSEST_GUARD - (places - dropped), ADVICE)
    return upper + lower


def times(x: Number, y: Number, scale: int) -> Number:
    """A `wide_product` of operands that may fill the ring, first narrowed until one cut will do.

    That may round an operand to the type's precision, and the other magnifies the loss. Where it
    must not, use `long_products`.
    """
    x, y = (x, y) if x.bits >= y.bits else (y, x)
    y = within(y, NARROW_FACTOR)
    return wide_product(within(x, 2 * (_DIGIT_PRODUCT - y.bits)), y, scale)


def widest_factor(x: Number) -> int:
    """In bits. Its element-wise product with x takes at most one cut."""
    return max(2 * (_DIGIT_PRODUCT - x.bits), _DIGIT_PRODUCT - (x.bits + 1) // 2)


def _fits_whole(x: Number, y: Number, terms: int, carry: Number | None = None) -> bool:
    interval = (x.interval * y.interval).times(terms)
    return fits(interval + carry.interval if carry else interval)


def _cut(wide: Number, narrow: Number, terms: int, scale: int) -> tuple[int, int]:
    """The bits of the low digit, and how many of its product's bits can be rounded off.

    That product stays below the loosest guard, so that it never drives the high digit's past it.
    """
    places = max(min(wide.bits, LOOSEST_GUARD - narrow.bits - terms.bit_length()) - 1, 1)
    return places, min(places, max(wide.scale + narrow.scale - scale, 0))


def _two_digits_suffice(x: Number, y: Number, terms: int) -> bool:
    """Whether `wide_product` needs no guard and at most one cut."""
    if _fits_whole(x, y, terms):
        return True
    wide, narrow = (x, y) if x.bits >= y.bits else (y, x)
    _, dropped = _cut(wide, narrow, terms, x.trio.fixed.fractional)
    return (x.interval * y.interval).times(terms).magnitude.bit_length() - dropped <= LOOSEST_GUARD


def _tightest(x: Number) -> int:
    """A public factor is not narrowed: a guard on a constant could only refuse every run."""
    return x.bits if x.shares.is_public else least_guard(x)


def _guards_to_fit(x: Number, y: Number, terms: int, ring: int) -> Bounds | None:
    """The loosest guards under which the product fits. The larger value gives way first."""
    pair, bounds = (x, y), [x.bits, y.bits]
    while True:
        a, b = (min(z.interval.magnitude, 3 << bits) for z, bits in zip(pair, bounds, strict=True))
        if fits(around_zero(a * b * terms), ring):
            return bounds[0], bounds[1]
        if not (loose := [k for k in (0, 1) if bounds[k] > _tightest(pair[k])]):
            return None
        bounds[max(loose, key=lambda k: bounds[k] - pair[k].scale)] -= 1


def _guarded(x: Number, y: Number, bounds: Bounds) -> tuple[Number, Number]:
    def narrowed(z: Number, bits: int) -> Number:
        return z.guarded(bits, ADVICE) if z.interval.magnitude > 3 << bits else z

    if y is x:  # One guard serves both, and the product is still known to be a square.
        return (x := narrowed(x, min(bounds))), x
    return narrowed(x, bounds[0]), narrowed(y, bounds[1])
