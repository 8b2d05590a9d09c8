"""Bit transposition: from one integer an element to planes of one bit an element."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import packing
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine
from tercet.native.threads import Native


def word_count(elements: int) -> int:
    return -(-elements // 64)


@dataclass(frozen=True)
class Planes(Kernel):
    """Plane k holds bit `positions[k]` of each element, 64 to a word; the padding is zero."""

    count: int
    itemsize: int
    positions: tuple[int, ...]

    @property
    def extents(self) -> Sequence[Extent]:
        words = len(self.positions) * word_count(self.count)
        return Extent(self.count, self.itemsize), Extent(words, 8, True)

    def reference(self, operands: Sequence[Array]) -> None:
        bits = np.zeros((64 * word_count(self.count), 128), np.uint8)
        items = operands[0].reshape(-1, self.itemsize)
        bits[: self.count, : 8 * self.itemsize] = np.unpackbits(items, axis=1, bitorder="little")
        operands[1][:] = np.packbits(bits.T[list(self.positions)], bitorder="little")

    def tuned(self, processor: Processor) -> Native:
        used = min(max(self.positions) // 8 + 1, self.itemsize)
        address = jit.address_of(_render, processor, self.itemsize)
        words = word_count(self.count)
        # A bit beyond the item is zero, and so is the row of bytes after the last.
        positions = [min(position, 8 * self.itemsize) for position in self.positions]
        scalars = [self.count, words, used, len(positions), *positions]
        return Native(address, scalars, words, words * (10 * used + len(positions)))


def _render(processor: Processor, itemsize: int) -> str:
    """A unit is 64 elements: gather each of their bytes in a row, then test a bit of a row."""
    code = Routine(processor)
    count, words, used, planes = code.words(2, 4)
    rows = code.stack(64 * (itemsize + 1))
    code.effect(f"store <64 x i8> zeroinitializer, ptr {code.at(rows, itemsize, 64)}")
    with code.loop(code.begin, code.end) as units:
        first = units.index * 64
        vectors = [
            packing.load(code, code.at(code.pointer(0), first + start, itemsize), itemsize)
            for start in range(0, 64, LANES)
        ]
        for limb in range(len(vectors[0])):
            with code.loop(8 * limb, used.at_most(8 * limb + 8)) as byte:
                shift = code.splat((byte.index & 7) * 8)
                shifted = [code.do(f"lshr {WORDS} {vector[limb]}, {shift}") for vector in vectors]
                parts = [code.do(f"trunc {WORDS} {vector} to <8 x i8>") for vector in shifted]
                row = code.join(parts, "i8", LANES)
                code.effect(f"store <64 x i8> {row}, ptr {code.at(rows, byte.index, 64)}")
        padding = (count - first).at_most(64) * -1 + 64
        live = code.scalar(f"lshr i64 -1, {padding}")
        with code.loop(0, planes) as plane:
            position = code.scalar(f"load i64, ptr {code.at('%words', plane.index + 6, 8)}")
            row = code.do(f"load {WORDS}, ptr {code.at(rows, position >> 3, 64)}")
            row = code.do(f"shl {WORDS} {row}, {code.splat((position & 7).apply('xor', 7))}")
            row = code.do(f"bitcast {WORDS} {row} to <64 x i8>")
            tops = code.do(f"icmp slt <64 x i8> {row}, zeroinitializer")
            word = code.scalar(f"bitcast <64 x i1> {tops} to i64") & live
            address = code.at(code.pointer(1), plane.index * words + units.index, 8)
            code.effect(f"store i64 {word}, ptr {address}, align 1")
    return code.text()
