"""Run a fused loop one op at a time, each by a tiny loop that all others share.

It is a few times slower than the loop's own code, but there is nothing to compile. That serves the
many loops of a long program that do little work. A driver takes the elements in tiles, and calls
each step on the loop's operands and on temporaries in the scratch, one for each limb of a value.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tercet.expr.items import Blank, Item, Recipe, evaluate
from tercet.expr.llvm_loop import render_loop
from tercet.expr.loop import Operand, Sink, linearise, load
from tercet.expr.tree import Expr, bitcast, cast
from tercet.ir.types import BOOL, UINT64, Array
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, Routine, Word
from tercet.native.threads import SCRATCH

_TILE = 32  # Vectors.
_SPACING = 8 * LANES * (_TILE + 1)  # Not a power of two, which would crowd a few cache sets.
_TEMPORARY = Operand("dense", 8)
_MOST_WORDS = 16  # That one step takes.

_Types = tuple[np.dtype[Any], ...]  # Of the limbs of a value.


class _Step(NamedTuple):
    """A routine on operands, temporaries (read, then written), the count, and its arguments."""

    address: int
    result: _Types
    blanks: list[int]  # Its arguments are either these numbers of its item, or else the constants.
    constants: list[int]


@functools.lru_cache(maxsize=4096)
def plan(processor: Processor, recipe: Recipe) -> tuple[int, Array]:
    """The driver, and its table. Its scalars are the table's address, the count and the numbers.

    The table has the number of steps, and for each its routine and its words in four lists, each
    after its length: operands and scalars as positions among the driver's words, and between them
    temporaries as offsets into the scratch; then constants.
    """
    count = len(recipe.operands) + 1
    last_uses = {k: position for position, item in enumerate(recipe.items) for k in item.args}
    free = list(range(SCRATCH - _SPACING, 0, -_SPACING))
    types: list[_Types] = []
    places: list[list[int]] = []
    table = [0]

    def add(step: _Step, temporaries: list[int], slots: Sequence[int], first: int) -> None:
        scalars = [count, *[count + 1 + first + k for k in step.blanks]]
        table.append(step.address)
        for words in slots, temporaries, scalars, step.constants:
            table.append(len(words))
            table.extend(words)
        table[0] += 1

    for position, (item, first) in enumerate(zip(recipe.items, recipe.first_numbers, strict=True)):
        op, params, dtype, width, args, slots, numbers, output = item
        operands = tuple([recipe.operands[slot] for slot in slots])
        given = tuple([types[k] for k in args])
        step = _computing(processor, op, params, dtype, width, numbers, given, operands)
        types.append(step.result)
        places.append(own := [free.pop() for _ in step.result])
        add(step, [place for k in args for place in places[k]] + own, slots, first)
        if output >= 0:
            add(_storing(processor, step.result, recipe.operands[output]), own, [output], 0)
        for k in {*args, position}:
            if last_uses.get(k, k) == position:
                free += places[k]
    return jit.address_of(_render, processor), np.array(table, np.uint64)


@functools.cache
def _computing(
    processor: Processor,
    op: str,
    params: tuple[Any, ...],
    dtype: np.dtype[Any],
    width: int,
    numbers: int,
    given: tuple[_Types, ...],
    operands: tuple[Operand, ...],
) -> _Step:
    """An item, without the wiring that places it in a loop."""
    slots = itertools.count(len(operands))
    args = [tuple(_restored(load(next(slots)), limb) for limb in types) for types in given]
    own = tuple(range(len(operands)))
    value, sinks = evaluate(Item(op, params, dtype, width, (), own, numbers), args, 0)
    sinks += [Sink("store", next(slots), (_as_word(limb),)) for limb in value]
    layouts = [*operands, *[_TEMPORARY] * (next(slots) - len(operands))]
    return _step(processor, layouts, sinks, tuple(limb.dtype for limb in value))


@functools.cache
def _storing(processor: Processor, types: _Types, operand: Operand) -> _Step:
    value = tuple(_restored(load(k + 1), limb) for k, limb in enumerate(types))
    return _step(processor, [operand, *[_TEMPORARY] * len(types)], [Sink("store", 0, value)], ())


def _step(processor: Processor, layouts: list[Operand], sinks: list[Sink], result: _Types) -> _Step:
    code, arguments = linearise(layouts, sinks)
    blanks = [x.position for x in arguments if isinstance(x, Blank)]
    address = jit.address_of(render_loop, processor, code)
    return _Step(address, result, blanks, [] if blanks else list(arguments))


def _as_word(x: Expr) -> Expr:
    return cast(x if x.dtype == BOOL else bitcast(x, np.dtype(f"u{x.dtype.itemsize}")), UINT64)


def _restored(word: Expr, dtype: np.dtype[Any]) -> Expr:
    return cast(word, BOOL) if dtype == BOOL else bitcast(cast(word, f"u{dtype.itemsize}"), dtype)


def _render(processor: Processor) -> str:
    code = Routine(processor)
    table = code.do(f"load ptr, ptr {code.at('%words', code.word(-1), 8)}")
    own = code.stack(8 * _MOST_WORDS)

    def entry(words: str, position: Word | int) -> Word:
        return code.scalar(f"load i64, ptr {code.at(words, position, 8)}")

    with code.loop(code.begin, code.end, _TILE) as tile:
        end = (tile.index + _TILE).at_most(code.end)
        # A step finds vector i of a temporary at its address plus i vectors, as with any operand.
        base = code.scalar(f"ptrtoint ptr {code.scratch} to i64") - tile.index * (8 * LANES)
        given = functools.partial(entry, "%words")
        with code.loop(0, entry(table, 0), carried=["1"], kind="i64") as step:
            at, filled = Word(code, step.carried[0]), own
            routine = code.do(f"inttoptr i64 {entry(table, at)} to ptr")
            at += 1
            for meaning in given, base.__add__, given, lambda constant: constant:
                with code.loop(0, length := entry(table, at)) as word:
                    value = meaning(entry(table, at + word.index + 1))
                    code.effect(f"store i64 {value}, ptr {code.at(filled, word.index, 8)}")
                at, filled = at + length + 1, code.at(filled, length, 8)
            code.effect(f"call void {routine}(ptr {own}, i64 {tile.index}, i64 {end}, ptr null)")
            step.carried = [str(at)]
    return code.text()
