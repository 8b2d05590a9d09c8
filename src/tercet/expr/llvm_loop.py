"""Render a fused loop as a routine."""

import itertools
from typing import Any

import numpy as np

from tercet.expr import aes, packing
from tercet.expr.llvm import element_type, lane_numbers, live_lanes, render_with, vector_type
from tercet.expr.loop import Code, Operand
from tercet.expr.tree import Expr
from tercet.ir.types import BOOL, UINT64
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine, Word


def render_loop(processor: Processor, loop: Code) -> str:
    """A unit of work is one vector. The scalars are the element count, then the arguments."""
    code = Routine(processor, loop.lanes)
    count, nodes = code.word(len(loop.operands)), loop.trees()
    singles = {
        slot: _load(code, code.pointer(slot), loop.operands[slot], step.dtype)
        for step in loop.steps
        if step.op == "load" and loop.operands[slot := step.value[0]].layout == "single"
    }
    folds = [sink for sink in loop.sinks if sink[0] != "store"]
    with code.loop(code.begin, code.end, carried=["zeroinitializer"] * len(folds)) as vectors:
        numbers = lane_numbers(code, vectors.index * LANES) if code.lanes == LANES else ""
        loaded: dict[tuple[int, str], list[str]] = {}  # A detour's loads are not seen after it.

        def fetch(node: Expr, args: list[str]) -> str | None:
            if node.op == "load":
                slot, limb = node.value
                if slot not in singles and (slot, code.block) not in loaded:
                    address = _address(code, loop, slot, vectors.index)
                    loaded[slot, code.block] = _load(code, address, loop.operands[slot], node.dtype)
                return (singles.get(slot) or loaded[slot, code.block])[int(limb)]
            if node.op == "argument":
                kind = element_type(node.dtype)
                return code.splat(code.word(len(loop.operands) + 1 + node.value, kind), kind)
            if node.op == "stream":
                return aes.stream(code, code.pointer(node.value), args[0])
            return numbers if node.op == "index" else None

        ends = list(itertools.chain(*(trees for _, _, trees, _ in loop.sinks)))
        names = dict(zip(ends, render_with(code, [nodes[k] for k in ends], fetch), strict=True))
        for kind, slot, trees, _ in loop.sinks:
            if kind == "store":
                address = _address(code, loop, slot, vectors.index)
                limbs, dtype = [names[k] for k in trees], loop.steps[trees[0]].dtype
                _store(code, address, loop.operands[slot].itemsize, limbs, dtype)
        live = live_lanes(code, numbers, count) if folds else ""
        for k, (kind, _, trees, key_slot) in enumerate(folds):
            if kind == "flag":
                new = code.do(f"and {WORDS} {names[trees[0]]}, {live}")
            else:
                positions, values = names[trees[0]], names[trees[1]]
                new = aes.digest(code, code.pointer(key_slot), positions, values, live)
            fold = "or" if kind == "flag" else "xor"
            vectors.carried[k] = code.do(f"{fold} {WORDS} {vectors.carried[k]}, {new}")
    for (kind, slot, _, _), total in zip(folds, vectors.carried, strict=True):
        fold, words = ("or", 1) if kind == "flag" else ("xor", 2)
        for word in range(words):  # Atomic, since threads share the loop's range.
            lanes = LANES // words
            part = code.shuffle(WORDS, total, "poison", range(word, LANES, words))
            part = code.do(
                f"call i64 @llvm.vector.reduce.{fold}.v{lanes}i64(<{lanes} x i64> {part})"
            )
            code.do(
                f"atomicrmw {fold} ptr {code.at(code.pointer(slot), word, 8)}, i64 {part} monotonic"
            )
    return code.text()


def _address(code: Routine, loop: Code, slot: int, vector: Word) -> str:
    layout, itemsize = loop.operands[slot]
    return code.at(code.pointer(slot), vector, 1 if layout == "bits" else code.lanes * itemsize)


def _load(code: Routine, address: str, operand: Operand, dtype: np.dtype[Any]) -> list[str]:
    layout, itemsize = operand
    if layout == "bits":
        bits = code.do(f"bitcast i8 {code.do(f'load i8, ptr {address}')} to <8 x i1>")
        return [code.do(f"zext <8 x i1> {bits} to {WORDS}")]
    if dtype == UINT64 and itemsize != 8:
        return (packing.load if layout == "dense" else packing.load_splat)(code, address, itemsize)
    kind = "i8" if dtype == BOOL else element_type(dtype)
    stored = f"<{code.lanes} x {kind}>"
    if layout == "dense":
        vector = code.do(f"load {stored}, ptr {address}, align 1")
    else:
        vector = code.splat(code.do(f"load {kind}, ptr {address}, align 1"), kind)
    return [code.do(f"icmp ne {stored} {vector}, zeroinitializer") if dtype == BOOL else vector]


def _store(
    code: Routine, address: str, itemsize: int, values: list[str], dtype: np.dtype[Any]
) -> None:
    if dtype == UINT64 and itemsize != 8:
        packing.store(code, address, itemsize, values)
        return
    value, kind = values[0], vector_type(code, dtype)
    if dtype == BOOL:
        value = code.do(f"zext {kind} {value} to {(kind := f'<{code.lanes} x i8>')}")
    code.effect(f"store {kind} {value}, ptr {address}, align 1")
