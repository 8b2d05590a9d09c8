"""Run a fused loop one step at a time, each by a tiny loop that all others share.

It is a few times slower than the loop's own code, but there is nothing to compile. That serves the
many loops of a long program that do little work. A driver takes the elements in tiles, and calls
each step on the words of the loop and on temporaries in the scratch.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tercet.expr.llvm_loop import render_loop
from tercet.expr.loop import COUNTER, Code, Operand, Step
from tercet.ir.types import UINT64, Array
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, Routine, Word
from tercet.native.threads import SCRATCH

_TILE = 32  # Vectors.
_SPACING = 8 * LANES * _TILE
_TEMPORARY = Operand("dense", 8)
_Sink = tuple[str, int, tuple[int, ...], int]


def driver(processor: Processor, operands: int) -> int:
    """Its scalars are the address of the loop's `table`, and then the loop's own."""
    return jit.address_of(_render, processor, operands)


@functools.cache
def table(processor: Processor, code: Code) -> Array:
    """The number of calls; and for each its routine, its number of words, and where those are.

    A place is a position among the loop's words or, if negative, an offset into the scratch.
    """
    is_kept = _kept(code)
    pieces = [
        _Piece(code, is_kept, ("store", ~k, (k,), -1)) for k in np.flatnonzero(is_kept).tolist()
    ]
    pieces += [_Piece(code, is_kept, sink) for sink in code.sinks]
    last_uses = {slot: piece for piece in pieces for slot in piece.slots}
    offsets: dict[int, int] = {}
    free = list(range(SCRATCH - _SPACING, 0, -_SPACING))
    words = [len(pieces)]
    for piece in pieces:
        temporaries = [slot for slot in piece.slots if slot < 0]
        offsets |= {slot: free.pop() for slot in temporaries if slot not in offsets}
        places = [slot if slot >= 0 else -offsets[slot] for slot in piece.slots]
        places += [len(code.operands) + 1, *(len(code.operands) + 2 + k for k in piece.arguments)]
        words += [_address(processor, piece.key), len(places), *places]
        free += [offsets[slot] for slot in temporaries if last_uses[slot] is piece]
    return np.array(words, np.int64)


def _kept(code: Code) -> list[bool]:
    """Which steps get a temporary: words, but for those that follow from positions and numbers."""
    varies: list[bool] = []
    for op, args, _, value in code.steps:
        is_data = op == "stream" or (op == "load" and code.operands[value[0]] != COUNTER)
        varies.append(is_data or any(varies[k] for k in args))
    return [flag and step.dtype == UINT64 for flag, step in zip(varies, code.steps, strict=True)]


class _Piece:
    """A sink, with its steps back to the temporaries. Slot ~k is the temporary of step k."""

    def __init__(self, code: Code, is_kept: list[bool], sink: _Sink) -> None:
        kind, target, trees, key_slot = sink
        self.slots: dict[int, int] = {}
        self.arguments: list[int] = []
        steps: dict[int, tuple[int, Step]] = {}

        def slot(original: int) -> int:
            return self.slots.setdefault(original, len(self.slots))

        def visit(k: int) -> int:
            if k not in steps:
                op, args, dtype, value = code.steps[k]
                if is_kept[k] and ~k != target:
                    op, args, value = "load", (), (slot(~k), 0)
                elif op in ("load", "stream"):
                    value = (slot(value[0]), value[1]) if op == "load" else slot(value)
                elif op == "argument":
                    self.arguments.append(value)
                    value = len(self.arguments) - 1
                step = Step(op, tuple(map(visit, args)), dtype, value)
                steps[k] = len(steps), step
            return steps[k][0]

        own = kind, slot(target), tuple(map(visit, trees)), slot(key_slot) if key_slot >= 0 else -1
        operands = tuple(code.operands[k] if k >= 0 else _TEMPORARY for k in self.slots)
        self.key = operands, tuple(step for _, step in steps.values()), (own,)


@functools.cache
def _address(processor: Processor, key: Any) -> int:
    return jit.address_of(render_loop, processor, Code(*key))


def _render(processor: Processor, operands: int) -> str:
    code = Routine(processor)
    calls, own = code.pointer(operands), code.stack(8 * 256)

    def entry(position: Word | int) -> Word:
        return code.scalar(f"load i64, ptr {code.at(calls, position, 8)}")

    with code.loop(code.begin, code.end, _TILE) as tile:
        end = (tile.index + _TILE).at_most(code.end)
        # A step finds vector i of a temporary at its address plus i vectors, as with any operand.
        base = code.scalar(f"ptrtoint ptr {code.scratch} to i64") - tile.index * (8 * LANES)
        with code.loop(0, entry(0), carried=["1"], kind="i64") as step:
            at = Word(code, step.carried[0])
            with code.loop(0, count := entry(at + 1)) as word:
                place = entry(at + word.index + 2)
                is_temporary = code.do(f"icmp slt i64 {place}, 0")
                position = code.do(f"select i1 {is_temporary}, i64 0, i64 {place}")
                given = code.do(f"load i64, ptr {code.at('%words', Word(code, position), 8)}")
                value = code.do(f"select i1 {is_temporary}, i64 {base - place}, i64 {given}")
                code.effect(f"store i64 {value}, ptr {code.at(own, word.index, 8)}")
            routine = code.do(f"inttoptr i64 {entry(at)} to ptr")
            code.effect(f"call void {routine}(ptr {own}, i64 {tile.index}, i64 {end}, ptr null)")
            step.carried = [str(at + count + 2)]
    return code.text()
