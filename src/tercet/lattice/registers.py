"""Vectors of residues inside a hand-written routine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.expr.expansions import expanded
from tercet.expr.llvm import element_type, render_with, vector_type
from tercet.expr.tree import Expr, in_order
from tercet.ir.types import UINT64
from tercet.lattice.residues import named
from tercet.native.processor import Processor
from tercet.native.routine import Routine, Word


def full_lanes(processor: Processor) -> int:
    """Eight to a register with AVX-512. Elsewhere the register file holds sixteen times four."""
    return 8 if "avx512f" in processor.features else 4


class Registers:
    """Moves trees from and to memory. `constants` is the operand that holds the modulus's."""

    def __init__(self, code: Routine, constants: int) -> None:
        self.code, self._constants = code, code.pointer(constants)

    def load(self, array: str, index: Word | int, dtype: np.dtype[Any] = UINT64) -> Expr:
        return self.load_repeated(array, index, dtype, 1)

    def load_repeated(self, array: str, index: Word | int, dtype: np.dtype[Any], each: int) -> Expr:
        """As many elements as fill a vector when there are `each` copies of each."""
        code = self.code
        kind = f"<{code.lanes // each} x {element_type(dtype)}>"
        few = code.do(f"load {kind}, ptr {code.at(array, index, 8)}, align 8")
        picks = [lane // each for lane in range(code.lanes)]
        return named(few if each == 1 else code.shuffle(kind, few, "poison", picks), dtype)

    def store(self, array: str, indices: Sequence[Word | int], trees: Sequence[Expr]) -> None:
        code = self.code
        for index, tree, name in zip(indices, trees, self.computed(trees), strict=True):
            address = code.at(array, index, 8)
            code.effect(f"store {vector_type(code, tree.dtype)} {name}, ptr {address}, align 8")

    def computed(self, trees: Sequence[Expr]) -> list[str]:
        """Independent chains are interleaved: a processor looks too short a way ahead for that."""
        trees = expanded(trees, self.code.processor.abilities)
        heights = dict.fromkeys(in_order(trees), 0)
        for node in reversed(heights):
            for arg in node.args:
                heights[arg] = max(heights[arg], heights[node] + 1)
        nodes = sorted(heights, key=lambda node: -heights[node])
        return render_with(self.code, [*nodes, *trees], self._fetch)[len(nodes) :]

    def _fetch(self, node: Expr, args: list[str]) -> str | None:
        if node.op == "of_modulus":
            code, kind = self.code, element_type(node.dtype)
            address = code.once(f"getelementptr i64, ptr {self._constants}, i64 {node.value}")
            return code.splat(code.once(f"load {kind}, ptr {address}"), kind)
        return str(node.value) if node.op == "named" else None
