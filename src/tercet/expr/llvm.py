"""Render trees as LLVM text with explicit vectors."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tercet.expr.expansions import expanded, spelling
from tercet.expr.maths.floats import HALF
from tercet.expr.tree import Expr, bit_pattern, from_pattern, in_order
from tercet.ir.types import BOOL, FLOAT64
from tercet.native.routine import LANES, WORDS, Routine, Word

Fetch = Callable[[Expr, list[str]], str | None]

_LONGEST_BLOCK = 600  # Nodes. LLVM recurses through a block, and would overflow a small stack.
IOTA = f"<{', '.join(f'i64 {lane}' for lane in range(LANES))}>"


def element_type(dtype: np.dtype[Any]) -> str:
    """A half travels as its bits: few processors compute with one."""
    if dtype.kind == "f" and dtype != HALF:
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_type(code: Routine, dtype: np.dtype[Any]) -> str:
    return f"<{code.lanes} x {element_type(dtype)}>"


def lane_numbers(code: Routine, first: Word) -> str:
    return code.do(f"add {WORDS} {code.splat(first)}, {IOTA}")


def live_lanes(code: Routine, numbers: str, count: Word) -> str:
    """All ones in the lanes that hold one of `count` elements, and zero in the padding."""
    live = code.do(f"icmp slt {WORDS} {numbers}, {code.splat(count)}")
    return code.do(f"sext <{LANES} x i1> {live} to {WORDS}")


def render_trees(code: Routine, trees: Sequence[Expr], leaves: Mapping[Expr, str]) -> list[str]:
    """Compute trees inside a hand-written routine, which has the leaves in registers."""
    return _Renderer(code, trees, None).results(dict(leaves))


def render_with(code: Routine, trees: Sequence[Expr], fetch: Fetch) -> list[str]:
    """`fetch` writes the nodes that only the routine knows, given their operands."""
    return _Renderer(code, trees, fetch).results({})


class _Renderer:
    def __init__(self, code: Routine, trees: Sequence[Expr], fetch: Fetch | None) -> None:
        self.code, self.fetch = code, fetch
        self.trees = expanded(trees, code.processor.abilities)

    def results(self, names: dict[Expr, str], trees: Sequence[Expr] | None = None) -> list[str]:
        def eager(node: Expr) -> Sequence[Expr]:
            return () if node in names else node.args[node.op == "rarely" :]

        nodes = in_order(trees := self.trees if trees is None else trees, eager)
        slow: dict[Expr, str] = {}  # For each `rarely`, its slow side.
        for position, node in enumerate((node for node in nodes if node not in names), 1):
            if position % _LONGEST_BLOCK == 0:
                self.end_block()
            args = [names[arg] for arg in eager(node)]
            if node.op == "rarely":
                if node not in slow:
                    slow |= self.detour(node, [x for x in nodes if x not in slow], names)
                args.insert(0, slow[node])
            names[node] = self.compute(node, args)
        return [names[tree] for tree in trees]

    def end_block(self) -> None:
        """By a branch that LLVM cannot remove, around no instruction at all."""
        with self.code.rarely(self.code.do("icmp eq ptr %words, null")):
            self.code.effect('call void asm sideeffect "", ""()')

    def detour(self, first: Expr, nodes: list[Expr], names: dict[Expr, str]) -> dict[Expr, str]:
        """Compute the slow sides that wait for one condition, if any lane meets it."""
        code, condition = self.code, first.args[2]
        group = [x for x in nodes if x.op == "rarely" and x.args[2] is condition]
        group = [x for x in group if first not in set(in_order(x.args[:1]))]
        lanes = f"{vector_type(code, BOOL)} {names[condition]}"
        is_needed = code.do(f"call i1 @llvm.vector.reduce.or.v{code.lanes}i1({lanes})")
        with code.rarely(is_needed, [vector_type(code, x.dtype) for x in group]) as values:
            values[:] = self.results(dict(names), [x.args[0] for x in group])
        return dict(zip(group, values, strict=True))

    def compute(self, node: Expr, args: list[str]) -> str:
        if self.fetch and (name := self.fetch(node, args)):
            return name
        if node.op in ("constant", "argument"):
            return _constant(node)
        if node.op in ("convert", "bitcast"):
            return _converted(self.code, node, args[0])
        code, dtype = self.code, node.args[0].dtype
        bits, text = 8 * dtype.itemsize, spelling(node)
        assert text, f"{node.op} has no spelling for {dtype}"
        names: list[str] = []
        for instruction in text.format(
            *args,
            t=vector_type(code, dtype),
            e=element_type(dtype),
            b=vector_type(code, BOOL),
            h=f"<{2 * code.lanes} x i{bits // 2}>",
            s=f"v{code.lanes}{f'f{bits}' if dtype.kind == 'f' else element_type(dtype)}",
            bits=f"splat (i{bits} {bits})",
        ).split("; "):
            names.append(
                code.do(re.sub(r"\$(\d)", lambda found: names[int(found[1])], instruction))
            )
        return names[-1]


def _constant(node: Expr) -> str:
    kind = element_type(node.dtype)
    if kind.startswith("i"):
        return f"splat ({kind} {node.value})"
    # LLVM spells a float of either size by the bits of the equal double.
    return f"splat ({kind} 0x{bit_pattern(from_pattern(node.value, node.dtype), FLOAT64):016X})"


def _converted(code: Routine, node: Expr, value: str) -> str:
    source, target = node.args[0].dtype, node.dtype
    before, after = vector_type(code, source), vector_type(code, target)
    halves = f"<{code.lanes} x half>"
    instruction = "bitcast" if node.op == "bitcast" else _conversion(source, target)
    if instruction == "fpext" and source == HALF:
        value, before = code.do(f"bitcast {before} {value} to {halves}"), halves
    elif instruction == "fptrunc" and target == HALF:
        value = code.do(f"fptrunc {before} {value} to {halves}")
        instruction, before = "bitcast", halves
    result = code.do(f"{instruction} {before} {value} to {after}")
    # A float that the integer cannot hold would give poison, which spreads even if it is unused.
    return code.do(f"freeze {after} {result}") if instruction in ("fptosi", "fptoui") else result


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
