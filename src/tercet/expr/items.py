"""What each element-wise op of a party is, as trees over machine words."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tercet.expr import loop, wide
from tercet.expr.loop import Code, Operand, Sink
from tercet.expr.tree import Expr, apply, argument, bitcast, cast, constant, convert, select
from tercet.expr.wide import Limbs
from tercet.ir.types import FLOAT64, INT64, RING, UINT64

# The bits of the flags that a check sets.
REFUSED, NOT_FINITE, SOME_GIVEN, SOME_KEPT = 1, 2, 4, 8


class Item(NamedTuple):
    """A node as its loop sees it. It holds nothing that differs between repeats of that loop."""

    op: str
    params: tuple[Any, ...]
    dtype: np.dtype[Any]
    width: int
    args: tuple[int, ...] = ()  # Earlier items.
    slots: tuple[int, ...] = ()  # The operands that it reads or folds into.
    numbers: int = 0  # How many words of nonce or constant it takes.
    output: int = -1  # The operand that it is stored in.


class Blank(NamedTuple):
    """Stands for one of the numbers that each repeat of a loop fills in."""

    position: int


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
    flags = select(constant(0), REFUSED, is_within)
    if x.dtype.kind == "f":
        size = apply("abs", x)
        flags = select(flags, NOT_FINITE, size < np.inf)
        if scale is not None:
            given = select(constant(SOME_GIVEN), 0, constant(0, FLOAT64) < size)
            is_kept = argument(2.0 ** -(scale + 1), FLOAT64) < size
            flags |= select(constant(SOME_KEPT), given, is_kept)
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


def evaluate(item: Item, args: Sequence[Limbs], first_number: int) -> tuple[Limbs, list[Sink]]:
    """An item's value, and what it adds to a flag or a digest."""
    count = wide.limb_count(item.width)
    blanks = [Expr("argument", (), UINT64, Blank(first_number + k)) for k in range(item.numbers)]
    match item.op:
        case "load" if item.dtype == RING:
            return tuple(loop.load(item.slots[0], limb=limb) for limb in range(count)), []
        case "load":
            return (loop.load(item.slots[0], item.dtype),), []
        case "zero":
            return (wide.ZERO,), []
        case "constant":
            return tuple(blanks), []
        case "draw":
            key, counter = item.slots
            return tuple(loop.stream(key, counter, offset) for offset in blanks), []
        case "digest":
            key, counter, total = item.slots
            return (), [Sink("digest", total, (loop.positions(counter, *blanks), args[0][0]), key)]
        case "check":
            return (), [Sink("flag", item.slots[0], (_flags(item, args[0][0]),))]
    return _VALUES[item.op](item, *args)[:count], []


@dataclass(frozen=True, eq=False)
class Recipe:
    """A loop as items. Each repeat of it brings its own numbers: its nonces and constants."""

    operands: tuple[Operand, ...]
    items: tuple[Item, ...]

    @functools.cached_property
    def first_numbers(self) -> list[int]:
        """Where those of each item start."""
        return [0, *itertools.accumulate(item.numbers for item in self.items)][:-1]

    @functools.cached_property
    def stores(self) -> list[int]:
        """The operands that it overwrites."""
        return [item.output for item in self.items if item.output >= 0]

    @functools.cached_property
    def folds(self) -> list[int]:
        """The flags and digests that it adds to."""
        return [item.slots[-1] for item in self.items if item.op in ("check", "digest")]

    @functools.cached_property
    def counters(self) -> list[tuple[int, int, bool]]:
        """For each stream and digest: its counter's slot, its offset's number, its kind."""
        return [
            (item.slots[1], first + k, item.op == "digest")
            for item, first in zip(self.items, self.first_numbers, strict=True)
            if item.op in ("draw", "digest")
            for k in range(item.numbers)
        ]

    @functools.cached_property
    def code(self) -> tuple[Code, tuple[Any, ...]]:
        """As one loop, and its arguments, with a `Blank` for each of a repeat's numbers."""
        values: list[Limbs] = []
        sinks: list[Sink] = []
        for item, first in zip(self.items, self.first_numbers, strict=True):
            value, folds = evaluate(item, [values[k] for k in item.args], first)
            sinks += [Sink("store", item.output, value)] if item.output >= 0 else folds
            values.append(value)
        return loop.linearise(self.operands, sinks)


recipe = functools.lru_cache(maxsize=4096)(Recipe)  # Repeats share what is worked out about it.
