"""Conversions that are defined for every value, from the bare instructions that are not."""

from typing import Any

import numpy as np

from tercet.expr import tree
from tercet.expr.maths.floats import HALF, SINGLE, Format, is_nan
from tercet.expr.tree import Expr, apply, bitcast, constant, convert, select
from tercet.ir.types import BOOL

_HALF_BITS = np.dtype(np.uint16)


def cast(x: Expr, dtype: np.dtype[Any], converts_half: bool) -> Expr:
    """`converts_half` says whether the processor converts between half and single precision."""
    if x.dtype == HALF:
        return tree.cast(convert(x, SINGLE) if converts_half else _from_half(x), dtype)
    if dtype == HALF:
        x = x if x.dtype.kind == "f" else convert(x, SINGLE)  # Exact until half overflows.
        return convert(x, HALF) if converts_half and x.dtype == SINGLE else _to_half(x)
    if dtype == BOOL:
        return x != 0
    if x.dtype.kind != "f" or dtype.kind == "f":
        return convert(x, dtype)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    is_above = x >= float(high + 1)
    held = select(0, select(float(low), x, x < float(low)), is_nan(x) | is_above)
    return select(high, convert(held, dtype), is_above)


def _from_half(x: Expr) -> Expr:
    bits = convert(bitcast(x, _HALF_BITS), Format(SINGLE).whole)
    size = bits & 0x7FFF
    normal = bitcast(
        (size << 13) + select(constant(224 << 23, size.dtype), 112 << 23, size >= 0x7C00), SINGLE
    )
    magnitude = select(convert(size, SINGLE) * 2.0**-24, normal, size < 0x400)
    return bitcast(bitcast(magnitude, bits.dtype) | (bits >> 15 << 31), SINGLE)


def _to_half(x: Expr) -> Expr:
    """Round to even in one step, from single or double precision."""
    form, size = Format(x.dtype), abs(x)
    bits, dropped = bitcast(size, form.whole), form.mantissa - 10
    rounded = (bits + (2 ** (dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped
    normal = apply("min", rounded - (form.bias - 15 << 10), 0x7C00)
    anchor = constant(2.0 ** (form.mantissa - 24), x.dtype)  # Its last place is half's smallest.
    subnormal = bitcast(size + anchor, form.whole) - anchor.value
    magnitude = select(0x7E00, select(subnormal, normal, size < 2.0**-14), is_nan(x))
    sign = bitcast(x, form.whole) >> (8 * x.dtype.itemsize - 16) & 0x8000
    return bitcast(convert(magnitude | sign, _HALF_BITS), HALF)
