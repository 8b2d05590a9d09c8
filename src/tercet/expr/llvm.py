"""Render trees and fused loops as LLVM text with explicit vectors."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tercet.expr import aes, packing
from tercet.expr.loop import Code, Step
from tercet.expr.ops import OPS
from tercet.expr.tree import Expr, in_order
from tercet.ir.types import BOOL, UINT64
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine, Word

IOTA = f"<{', '.join(f'i64 {lane}' for lane in range(LANES))}>"


def element_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_type(dtype: np.dtype[Any]) -> str:
    return f"<{LANES} x {element_type(dtype)}>"


def lane_numbers(code: Routine, first: Word) -> str:
    return code.do(f"add {WORDS} {code.splat(first)}, {IOTA}")


def live_lanes(code: Routine, numbers: str, count: Word) -> str:
    """All ones in the lanes that hold one of `count` elements, and zero in the padding."""
    live = code.do(f"icmp slt {WORDS} {numbers}, {code.splat(count)}")
    return code.do(f"sext <{LANES} x i1> {live} to {WORDS}")


def render_trees(code: Routine, trees: Sequence[Expr], leaves: Mapping[Expr, str]) -> list[str]:
    """Compute trees inside a hand-written routine, which has the leaves in registers."""
    names = dict(leaves)
    for node in in_order(trees):
        if node not in names:
            args = [(names[arg], arg.dtype) for arg in node.args]
            op = "constant" if node.op == "argument" else node.op
            names[node] = _compute(code, Step(op, (), node.dtype, node.value), args)
    return [names[tree] for tree in trees]


def render_loop(processor: Processor, loop: Code) -> str:
    """A unit of work is one vector. The scalars are the element count, then the arguments."""
    code = Routine(processor)
    count = code.word(len(loop.operands))
    singles = {
        slot: _load(code, code.pointer(slot), loop, slot, step.dtype)
        for step in loop.steps
        if step.op == "load" and loop.operands[slot := step.value[0]].layout == "single"
    }
    folds = [sink for sink in loop.sinks if sink[0] != "store"]
    with code.loop(code.begin, code.end, carried=["zeroinitializer"] * len(folds)) as vectors:
        first = vectors.index * LANES
        numbers = lane_numbers(code, first)
        loaded, names = dict(singles), list[str]()
        for step in loop.steps:
            if step.op == "load":
                slot, limb = step.value
                if slot not in loaded:
                    address = _address(code, loop, slot, vectors.index)
                    loaded[slot] = _load(code, address, loop, slot, step.dtype)
                names.append(loaded[slot][limb])
            elif step.op == "argument":
                kind = element_type(step.dtype)
                names.append(code.splat(code.word(len(loop.operands) + 1 + step.value, kind), kind))
            elif step.op == "index":
                names.append(numbers)
            elif step.op == "stream":
                names.append(aes.stream(code, code.pointer(step.value), names[step.args[0]]))
            else:
                args = [(names[k], loop.steps[k].dtype) for k in step.args]
                names.append(_compute(code, step, args))
        for kind, slot, trees, _ in loop.sinks:
            if kind == "store":
                address = _address(code, loop, slot, vectors.index)
                limbs, dtype = [names[k] for k in trees], loop.steps[trees[0]].dtype
                _store(code, address, loop.operands[slot].itemsize, limbs, dtype)
        live = live_lanes(code, numbers, count)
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
    return code.at(code.pointer(slot), vector, 1 if layout == "bits" else LANES * itemsize)


def _load(code: Routine, address: str, loop: Code, slot: int, dtype: np.dtype[Any]) -> list[str]:
    layout, itemsize = loop.operands[slot]
    if layout == "bits":
        bits = code.do(f"bitcast i8 {code.do(f'load i8, ptr {address}')} to <8 x i1>")
        return [code.do(f"zext <8 x i1> {bits} to {WORDS}")]
    if dtype == UINT64:
        return (packing.load if layout == "dense" else packing.load_splat)(code, address, itemsize)
    kind = "i8" if dtype == BOOL else element_type(dtype)
    if layout == "dense":
        vector = code.do(f"load <{LANES} x {kind}>, ptr {address}, align 1")
    else:
        vector = code.splat(code.do(f"load {kind}, ptr {address}, align 1"), kind)
    return [code.do(f"icmp ne <8 x i8> {vector}, zeroinitializer") if dtype == BOOL else vector]


def _store(
    code: Routine, address: str, itemsize: int, values: list[str], dtype: np.dtype[Any]
) -> None:
    if dtype == UINT64:
        packing.store(code, address, itemsize, values)
    elif dtype == BOOL:
        widened = code.do(f"zext <8 x i1> {values[0]} to <8 x i8>")
        code.effect(f"store <8 x i8> {widened}, ptr {address}, align 1")
    else:
        code.effect(f"store {vector_type(dtype)} {values[0]}, ptr {address}, align 1")


def _compute(code: Routine, step: Step, args: list[tuple[str, np.dtype[Any]]]) -> str:
    result = vector_type(step.dtype)
    if step.op == "constant":
        kind = "i1" if step.dtype == BOOL else f"i{8 * step.dtype.itemsize}"
        return code.once(f"bitcast <{LANES} x {kind}> splat ({kind} {step.value}) to {result}")
    first, dtype = args[0]
    if step.op in ("cast", "bitcast"):
        instruction = "bitcast" if step.op == "bitcast" else _conversion(dtype, step.dtype)
        return code.do(f"{instruction} {vector_type(dtype)} {first} to {result}")
    bits = 8 * dtype.itemsize
    spelling = (
        OPS[step.op]
        .spelling(dtype.kind)
        .format(
            *(name for name, _ in args),
            t=vector_type(dtype),
            b=vector_type(BOOL),
            s=f"v{LANES}{'f' if dtype.kind == 'f' else 'i'}{bits}",
            bits=f"splat (i{bits} {bits})",
        )
    )
    names: list[str] = []
    for instruction in spelling.split("; "):
        names.append(code.do(re.sub(r"\$(\d)", lambda found: names[int(found[1])], instruction)))
    return names[-1]


def _conversion(source: np.dtype[Any], target: np.dtype[Any]) -> str:
    if source.kind == "f" and target.kind == "f":
        return "fpext" if source.itemsize < target.itemsize else "fptrunc"
    if source.kind == "f":
        return "fptosi" if target.kind == "i" else "fptoui"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source == BOOL or source.itemsize < target.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "bitcast" if source.itemsize == target.itemsize else "trunc"
