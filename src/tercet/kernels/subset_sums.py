"""Sum the rows of a table that the bits of a word select: the local half of a table look-up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import packing
from tercet.ir.types import UINT64, Array
from tercet.kernels.base import Extent, Kernel
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine, Word
from tercet.native.threads import Native


def nibble_sums(table: Array, start: int) -> Array:
    """For each four rows of a table of up to eight columns, the sums of their 16 subsets.

    Every total also gets `start`, which lets signed entries give unsigned totals.
    """
    padded = np.zeros((-(-len(table) // 4) * 4, LANES), np.int64)
    padded[: len(table), : table.shape[1]] = table
    sums = (np.arange(16)[:, None] >> np.arange(4) & 1) @ padded.reshape(-1, 4, LANES)
    sums[0] += start
    return np.asarray(sums.view(UINT64))


@dataclass(frozen=True)
class SubsetSums(Kernel):
    """From selectors and `nibble_sums`, the totals as an array of shape (columns, count)."""

    count: int
    itemsize: int
    nibbles: int
    columns: int

    @property
    def extents(self) -> Sequence[Extent]:
        return (
            Extent(self.count, self.itemsize),
            Extent(self.nibbles * 16 * LANES, 8),
            Extent(self.columns * self.count, 8, True),
        )

    def reference(self, operands: Sequence[Array]) -> None:
        selectors = packing.to_integers(operands[0], self.itemsize)
        sums = operands[1].view(UINT64).reshape(self.nibbles, 16, LANES)
        picked = [sums[k, (selectors >> 4 * k & 15).astype(int)] for k in range(self.nibbles)]
        operands[2].view(UINT64)[:] = np.sum(picked, axis=0).T[: self.columns].reshape(-1)

    def tuned(self, processor: Processor) -> Native:
        address = jit.address_of(_render, processor, self.itemsize, self.nibbles, self.columns)
        return Native(address, [self.count], self.count, self.count * self.nibbles / 4)


def _render(processor: Processor, itemsize: int, nibbles: int, columns: int) -> str:
    """The lanes of a vector are the columns, so one load serves four rows of them all."""
    code = Routine(processor)
    with code.loop(code.begin, code.end) as items:
        selector = packing.load_one(
            code, code.at(code.pointer(0), items.index, itemsize), itemsize, 128
        )
        limbs = [
            code.do(f"trunc i128 {code.do(f'lshr i128 {selector}, {k}')} to i64") for k in (0, 64)
        ]
        total = "zeroinitializer"
        for k in range(nibbles):
            subset = Word(code, limbs[k // 16]) >> 4 * k % 64 & 15
            row = code.do(
                f"load {WORDS}, ptr {code.at(code.pointer(1), subset + 16 * k, 64)}, align 1"
            )
            total = code.do(f"add {WORDS} {total}, {row}")
        for column in range(columns):
            address = code.at(code.pointer(2), code.word(3) * column + items.index, 8)
            word = code.do(f"extractelement {WORDS} {total}, i32 {column}")
            code.effect(f"store i64 {word}, ptr {address}, align 1")
    return code.text()
