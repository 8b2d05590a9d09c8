"""Sum, least and greatest along one axis, from an initial value."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.kernels.public import checks
from tercet.kernels.public.moving import moved
from tercet.native import jit
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import Processor, this_processor
from tercet.native.routine import LANES, Routine, Word
from tercet.native.threads import Native


def reduce_sum(source: Any, initial: Any, axis: int) -> Array:
    """Add the elements to `initial` in rising order, in their own type. Integers wrap."""
    return _reduce("sum", source, initial, axis)


def reduce_min(source: Any, initial: Any, axis: int) -> Array:
    """The least of `initial` and the elements. An element that is NaN is skipped."""
    return _reduce("min", source, initial, axis)


def reduce_max(source: Any, initial: Any, axis: int) -> Array:
    """The greatest of `initial` and the elements. An element that is NaN is skipped."""
    return _reduce("max", source, initial, axis)


def _reduce(op: str, source: Any, initial: Any, axis: Any) -> Array:
    source = checks.array(source, "source", checks.NUMBERS)
    initial = checks.element(initial, "initial", source.dtype)
    if np.iterable(axis):
        raise InputError(f"axis must be one integer, not {axis!r:.80}")
    (axis,) = checks.axes(axis, "axis", source.ndim)
    if not source.flags.c_contiguous:
        if source.flags.f_contiguous:
            result = _reduce(op, source.T, initial, -1 - axis).T
            return result if result.flags.c_contiguous else moved(result)
        source = moved(source)
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    result = checks.allocate(before + after, source.dtype)
    if result.size:
        shape = math.prod(before), source.shape[axis], math.prod(after)
        _plan(op, source.dtype, *shape).run((source, initial, result))
    return result


class _Form(NamedTuple):
    """The source is (outer, length, inner). A vector's lanes run along one of the three."""

    op: str
    dtype: np.dtype[Any]
    along: str
    lanes: int


@functools.lru_cache(maxsize=1024)
def _plan(op: str, dtype: np.dtype[Any], outer: int, length: int, inner: int) -> ArrayCall:
    processor = this_processor()
    most = 2 * processor.vector_bytes // dtype.itemsize
    is_ordered = op == "sum" and dtype.kind == "f"
    if inner > 1:
        lanes = _power_of_two(inner, most)
        along, units = "inner", outer * -(-inner // lanes)
    elif length >= 16 and not is_ordered:
        along, lanes, units = "length", _power_of_two(length // 4, most), outer
    else:
        lanes = _power_of_two(outer, LANES)
        along, units = "outer", -(-outer // lanes)
    address = jit.address_of(_render, processor, _Form(op, dtype, along, lanes))
    cost = outer * length * inner * (0.3 if along == "outer" else dtype.itemsize / 30)
    return ArrayCall(Native(address, [outer, length, inner], units, cost), 3)


def _power_of_two(count: int, most: int) -> int:
    return 1 << min(count, most).bit_length() - 1


def _render(processor: Processor, form: _Form) -> str:
    """The last vector of results overlaps the one before it, and stores some of them again."""
    code, lanes, size = Routine(processor, form.lanes), form.lanes, form.dtype.itemsize
    item = {"f4": "float", "f8": "double"}.get(form.dtype.str[1:], f"i{8 * size}")
    vector = f"<{lanes} x {item}>"
    outer, length, inner = code.words(3, 3)
    initial = code.once(f"load {item}, ptr {code.pointer(1)}, align 1")

    def load(kind: str, index: Word) -> str:
        return code.do(f"load {kind}, ptr {code.at(code.pointer(0), index, size)}, align 1")

    def absorb(kind: str, total: str, term: str) -> str:
        is_float = form.dtype.kind == "f"
        if form.op == "sum":
            return code.do(f"{'fadd' if is_float else 'add'} {kind} {total}, {term}")
        test = {"f": "fcmp o", "i": "icmp s", "u": "icmp u"}[form.dtype.kind]
        wins = code.do(f"{test}{'lt' if form.op == 'min' else 'gt'} {kind} {term}, {total}")
        return code.do(f"select {kind.replace(item, 'i1')} {wins}, {kind} {term}, {kind} {total}")

    def store(kind: str, total: str, index: Word) -> None:
        code.effect(f"store {kind} {total}, ptr {code.at(code.pointer(2), index, size)}, align 1")

    def inner_lanes(unit: Word) -> None:
        strips = (inner + (lanes - 1)) // lanes
        row, column = unit // strips, (unit % strips * lanes).at_most(inner - lanes)
        first = row * length * inner + column
        with code.loop(0, length, 1, [code.splat(initial, item)], vector) as terms:
            term = load(vector, first + terms.index * inner)
            terms.carried = [absorb(vector, terms.carried[0], term)]
        store(vector, terms.carried[0], row * inner + column)

    def outer_lanes(unit: Word) -> None:
        top = (unit * lanes).at_most(outer - lanes)
        firsts = [(top + lane) * length for lane in range(lanes)]
        with code.loop(0, length, 1, [initial] * lanes, item) as terms:
            terms.carried = [
                absorb(item, total, load(item, first + terms.index))
                for total, first in zip(terms.carried, firsts, strict=True)
            ]
        for lane, total in enumerate(terms.carried):
            store(item, total, top + lane)

    def length_lanes(unit: Word) -> None:
        first, whole = unit * length, length & -lanes
        start = "zeroinitializer" if form.op == "sum" else code.splat(initial, item)
        with code.loop(0, whole, lanes, [start], vector) as terms:
            terms.carried = [absorb(vector, terms.carried[0], load(vector, first + terms.index))]
        (total,), count = terms.carried, lanes
        while count > 1:
            kind, count = f"<{count} x {item}>", count // 2
            low, high = (code.shuffle(kind, total, total, range(k, k + count)) for k in (0, count))
            total = absorb(f"<{count} x {item}>", low, high)
        total = absorb(item, initial, code.do(f"extractelement <1 x {item}> {total}, i32 0"))
        with code.loop(whole, length, 1, [total], item) as terms:
            terms.carried = [absorb(item, terms.carried[0], load(item, first + terms.index))]
        store(item, terms.carried[0], unit)

    with code.loop(code.begin, code.end) as units:
        {"inner": inner_lanes, "outer": outer_lanes, "length": length_lanes}[form.along](
            units.index
        )
    return code.text()
