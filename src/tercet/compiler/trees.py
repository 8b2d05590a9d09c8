"""What each element-wise op of the host graph is, as `expr` trees over machine words."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tercet.expr import loop, wide
from tercet.expr.loop import Code, Operand, Sink
from tercet.expr.tree import Expr, apply, argument, bitcast, cast, constant, convert, select
from tercet.expr.wide import Limbs
from tercet.ir.types import FLOAT64, INT64, RING, UINT64
from tercet.vm import bytecode


class Item(NamedTuple):
    """A node as its loop sees it. It holds nothing that differs between repeats of that loop."""

    op: str
    params: tuple[Any, ...]
    dtype: np.dtype[Any]
    width: int
    args: tuple[int, ...] = ()  # Earlier items.
    slots: tuple[int, ...] = ()  # The operands that it reads or folds into.
    output: int = -1  # The operand that it is stored in.


class Blank(NamedTuple):
    """Stands for a limb of an item's nonce or constant, which each repeat fills in."""

    item: int


def _shift_right_by(item: Item, x: Limbs, places: Limbs) -> Limbs:
    return wide.shift_right_by(x, places[0])


def _encode(item: Item, x: Limbs) -> Limbs:
    """Round a clear value to units, in two's complement. It has `bits` bits, or a check fails."""
    (value,), (scale, bits) = x, item.params
    if value.dtype.kind in "bu":
        return (cast(value, UINT64),)
    if value.dtype.kind == "i":
        return _sign_extended(bitcast(cast(value, INT64), UINT64), item.width)
    scaled = cast(value, FLOAT64) * argument(2.0**scale, FLOAT64)
    if bits <= 51:  # Adding this leaves the rounded integer in the low bits of the mantissa.
        anchor = constant(1.5 * 2**52, FLOAT64)
        return _sign_extended(bitcast(scaled + anchor, UINT64) - anchor.value, item.width)
    rounded = apply("nearby_int", scaled)
    if bits <= 63:
        return _sign_extended(bitcast(convert(rounded, INT64), UINT64), item.width)
    magnitude = apply("abs", rounded)
    high = apply("trunc", magnitude * 2.0**-64)
    return wide.negate_where(
        rounded < 0, (convert(magnitude - high * 2.0**64, UINT64), convert(high, UINT64))
    )


def _sign_extended(word: Expr, width: int) -> Limbs:
    return (word,) if width <= 64 else (word, wide.ZERO - (word >> 63))


def _decode(item: Item, x: Limbs) -> Limbs:
    scale, bits = item.params
    count = wide.limb_count(bits)
    half = wide.number(2 ** (bits - 1), count)
    signed = wide.subtract(wide.low_bits(wide.add(x, half, count), bits), half, count)
    if item.dtype.kind != "f":
        return (cast(signed[0], item.dtype),)
    if bits <= 51:
        anchor = constant(1.5 * 2**52, FLOAT64)
        value = bitcast(signed[0] + anchor.value, FLOAT64) - anchor
    elif count == 1:
        value = cast(bitcast(signed[0], INT64), FLOAT64)
    else:
        is_negative = bitcast(signed[1], INT64) < 0
        low, high = (cast(limb, FLOAT64) for limb in wide.negate_where(is_negative, signed))
        value = high * 2.0**64 + low
        value = select(value * -1.0, value, is_negative)
    return (cast(value * argument(2.0**-scale, FLOAT64), item.dtype),)


def _flags(item: Item, x: Expr) -> Expr:
    low, high, scale = item.params
    x = cast(x, {"f": FLOAT64, "i": INT64}.get(x.dtype.kind, UINT64))
    is_within = (argument(low, x.dtype) <= x) & (x <= argument(high, x.dtype))
    flags = select(constant(0), bytecode.REFUSED, is_within)
    if x.dtype.kind == "f":
        size = apply("abs", x)
        flags = select(flags, bytecode.NOT_FINITE, size < np.inf)
        if scale is not None:
            given = select(constant(bytecode.SOME_GIVEN), 0, constant(0, FLOAT64) < size)
            is_kept = argument(2.0 ** -(scale + 1), FLOAT64) < size
            flags |= select(constant(bytecode.SOME_KEPT), given, is_kept)
    return flags


def _ring(op: Callable[..., Limbs], *first: Any) -> Callable[..., Limbs]:
    return lambda item, *args: op(*first, *args, *item.params, wide.limb_count(item.width))


_VALUES: dict[str, Callable[..., Limbs]] = {
    "add": _ring(wide.add),
    "subtract": _ring(wide.subtract),
    "multiply": _ring(wide.multiply),
    "and": _ring(wide.bitwise, "bitwise_and"),
    "xor": _ring(wide.bitwise, "bitwise_xor"),
    "shift_left": _ring(wide.shift_left),
    "shift_left_by": lambda item, x, by: wide.shift_left_by(x, by[0], wide.limb_count(item.width)),
    "shift_right_by": _shift_right_by,
    "bits": lambda item, x: wide.extract(x, item.params[0], item.width),
    "send": lambda item, x: wide.low_bits(x, item.width),  # No rubbish leaves above the width.
    "encode": _encode,
    "decode": _decode,
}
FUSIBLE = frozenset({*_VALUES, "check", "digest"})


@functools.lru_cache(maxsize=4096)
def compile_loop(
    operands: tuple[Operand, ...], items: tuple[Item, ...]
) -> tuple[Code, tuple[Any, ...]]:
    """The code of a loop, and its arguments: numbers, and a `Blank` for each that varies."""
    values: list[Limbs] = []
    sinks: list[Sink] = []
    for position, item in enumerate(items):
        args, count = [values[k] for k in item.args], wide.limb_count(item.width)
        blanks = [Expr("argument", (), UINT64, Blank(2 * position + limb)) for limb in range(count)]
        value: Limbs = ()
        if item.op == "load" and item.dtype == RING:
            value = tuple(loop.load(item.slots[0], limb=limb) for limb in range(count))
        elif item.op == "load":
            value = (loop.load(item.slots[0], item.dtype),)
        elif item.op == "constant":
            value = tuple(blanks) if item.params[0] else (wide.ZERO,)
        elif item.op == "draw":
            key, counter = item.slots
            value = tuple(loop.stream(key, counter, offset) for offset in blanks)
        elif item.op == "digest":
            key, counter, total = item.slots
            sinks.append(
                Sink("digest", total, (loop.positions(counter, blanks[0]), args[0][0]), key)
            )
        elif item.op == "check":
            sinks.append(Sink("flag", item.slots[0], (_flags(item, args[0][0]),)))
        else:
            value = _VALUES[item.op](item, *args)[:count]
        if item.output >= 0:
            sinks.append(Sink("store", item.output, value))
        values.append(value)
    return loop.linearise(operands, sinks)
