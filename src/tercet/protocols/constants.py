"""Public arrays as fixed-point numbers."""

import math

import numpy as np

from tercet.ir.errors import TraceError
from tercet.ir.types import WIDEST, Array
from tercet.protocols.numbers import Number
from tercet.protocols.trio import Trio

_FACTOR_BITS = WIDEST - 4  # Of the widest factor.
PRECISE_BITS = 100  # Of a public operand that gets more fractional bits than the type has.
DIVIDEND_BITS = WIDEST - 10  # At the scale of a constant that divides it with a remainder.


def encoded(trio: Trio, values: Array, scale: int | None = None) -> Number:
    """Rounded like an input, or to `scale`."""
    if values.dtype.kind != "f":
        return Number.public(trio, values.astype(np.uint8) if values.dtype == bool else values)
    scale = trio.fixed.fractional if scale is None else scale
    largest = float(np.abs(values).max(initial=0))
    if not math.isfinite(largest) or math.frexp(largest)[1] + scale > WIDEST - 3:
        raise TraceError(
            f"the constant {largest:g} cannot be held as {trio.fixed}; use a finite one that is "
            "just large enough for its purpose",
            trio.circuit.source,
        )
    units = np.rint(np.ldexp(values.astype(np.float64), scale))
    if math.frexp(largest)[1] + scale < 63:
        integers = units.astype(np.int64)
    else:
        integers = np.array([int(unit) for unit in units.flat], object).reshape(units.shape)
    return of_units(trio, integers, scale)


def of_units(trio: Trio, units: Array | int, scale: int) -> Number:
    """units / 2^scale, without the fractional bits that no element uses."""
    array = np.asarray(units, object if isinstance(units, int) else units.dtype)
    used = int(np.bitwise_or.reduce(np.ravel(array), initial=0))
    unused = min((used & -used).bit_length() - 1, scale) if used else scale
    return Number.public(trio, np.asarray(array >> unused, array.dtype), scale - unused)


def with_all_digits(trio: Trio, values: Array) -> Number:
    """At the scale that suits the largest element, however small that is."""
    return encoded(trio, values, max(PRECISE_BITS - _exponent(values), trio.fixed.fractional))


def within_bits(trio: Trio, values: Array, scale: int, bits: int) -> Number:
    """At this scale, or the finest below it at which the largest element has no more `bits`."""
    return encoded(trio, values, max(min(scale, bits - _exponent(values)), 0))


def divisor_scale(trio: Trio, values: Array) -> int:
    """It keeps every digit that leaves room for a dividend of 2^integral at the same scale."""
    fixed = trio.fixed
    scale = max(DIVIDEND_BITS - 2 - max(fixed.integral, _exponent(values)), 0)
    if values.dtype.kind == "f":
        units = np.abs(np.ldexp(values.astype(np.float64), scale))
        if np.any((units < 2**fixed.fractional) & (units != np.rint(units))):
            raise TraceError(
                f"the divisor {np.abs(values).min():g} is too small for {fixed}; scale it up",
                trio.circuit.source,
            )
    return encoded(trio, values, scale).scale


def _exponent(values: Array) -> int:
    """Of the least power of two above every magnitude."""
    return math.frexp(float(np.abs(values.astype(np.float64)).max(initial=0)))[1]


def ample_scale(x: Number, terms: int | None) -> int:
    """At which rounding a factor of x moves the product by under a quarter of a unit."""
    extra = x.trio.fixed.fractional + 1 + ((terms or 1) - 1).bit_length()
    return max(x.bits - x.scale + extra, 0)


def factor_scales(values: Array, x: Number, terms: int | None = None) -> tuple[int, int]:
    """The scales for a public factor of x: the least that is promised, and one that is ample.

    The least keeps `fractional` significant bits: of each element, or of a matrix's largest.
    """
    fractional = x.trio.fixed.fractional
    ample = ample_scale(x, terms)
    sizes = np.abs(values[values != 0]).astype(np.float64)
    size = float(sizes.min(initial=1) if terms is None else sizes.max(initial=0))
    least = fractional - min(math.frexp(size)[1], 0)
    return min(least, ample), ample


def as_factor(values: Array, x: Number, ring: int, terms: int | None = None) -> Number:
    """Encode a factor of x as precisely as is useful, and as the ring allows."""
    least, ample = factor_scales(values, x, terms)
    room = factor_room(x, ring, terms) - _exponent(values)
    return within_bits(x.trio, values, max(least, min(ample, room)), _FACTOR_BITS)


def factor_room(x: Number, ring: int, terms: int | None) -> int:
    """The bits that a factor of x can have, with no guard on x."""
    return ring - 3 - x.bits - (terms or 0).bit_length()


def bands(values: Array, x: Number) -> list[Array]:
    """Element-wise factors of x that add up to `values`, and that each keep their precision.

    There is one, unless the elements differ too much in size to share a scale.
    """
    sizes, largest = np.abs(values.astype(np.float64)), _exponent(values)
    is_small = (sizes > 0) & (sizes < 2.0 ** (largest + x.trio.fixed.fractional - _FACTOR_BITS))
    if factor_scales(values, x)[0] <= _FACTOR_BITS - largest or not is_small.any():
        return [values]
    return [np.where(is_small, 0, values), *bands(np.where(is_small, values, 0), x)]


def clamped(values: Array, x: Number) -> Array:
    """Values that compare with x as these do, and that can be encoded even if these cannot."""
    if values.dtype.kind != "f":
        return values
    limit = 2.0 ** (max(x.bits - x.scale, 0) + 1)
    return np.asarray(np.clip(values.astype(np.float64), -limit, limit))
