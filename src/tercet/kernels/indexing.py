"""Move items to or from the places that an array of indices names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import packing
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import Routine
from tercet.native.threads import Native


@dataclass(frozen=True)
class Index(Kernel):
    """target = source[indices], or target[indices] = source if it `scatters`.

    Indices may come from another party, so they are capped at the last item.
    """

    scatters: bool
    count: int
    length: int  # Of the operand that is indexed.
    itemsizes: tuple[int, int, int]  # Of source, indices and target.

    @property
    def extents(self) -> Sequence[Extent]:
        source, target = (self.count, self.length) if self.scatters else (self.length, self.count)
        sizes = self.itemsizes
        return (
            Extent(source, sizes[0]),
            Extent(self.count, sizes[1]),
            Extent(target, sizes[2], True),
        )

    def reference(self, operands: Sequence[Array]) -> None:
        source_size, index_size, target_size = self.itemsizes
        indices = np.minimum(packing.unpack(operands[1], index_size)[0], self.length - 1)
        items = packing.pack(packing.unpack(operands[0], source_size), target_size)
        source, target = items.reshape(-1, target_size), operands[2].reshape(-1, target_size)
        if self.scatters:
            target[indices] = source
        else:
            target[:] = source[indices]

    def tuned(self, processor: Processor) -> Native:
        address = jit.address_of(_render_index, processor, self.scatters, *self.itemsizes)
        return Native(address, [self.length - 1], self.count, 0.7 * self.count)


def _render_index(
    processor: Processor, scatters: bool, source_size: int, index_size: int, target_size: int
) -> str:
    code = Routine(processor)
    with code.loop(code.begin, code.end) as items:
        address = code.at(code.pointer(1), items.index, index_size)
        index = code.scalar(f"freeze i64 {packing.load_one(code, address, index_size, 64)}")
        index = index.at_most(code.word(3))
        source, target = (items.index, index) if scatters else (index, items.index)
        address = code.at(code.pointer(0), source, source_size)
        item = packing.load_one(code, address, source_size, 8 * target_size)
        address = code.at(code.pointer(2), target, target_size)
        packing.store_one(code, address, target_size, item, 8 * target_size)
    return code.text()


@dataclass(frozen=True)
class Permutation(Kernel):
    """A random order for each row, as flat 32-bit indices, from one random word an element.

    It is the inside-out Fisher-Yates shuffle. Step i scales its word to [0, i], which departs
    from uniform by less than i / 2^64.
    """

    rows: int
    length: int

    @property
    def extents(self) -> Sequence[Extent]:
        return Extent(self.rows * self.length, 8), Extent(self.rows * self.length, 4, True)

    def reference(self, operands: Sequence[Array]) -> None:
        order = operands[1].view(np.uint32)
        for at, word in enumerate(operands[0].view(np.uint64).tolist()):
            step = at % self.length
            other = at - step + (word * (step + 1) >> 64)
            order[at] = order[other]
            order[other] = at

    def tuned(self, processor: Processor) -> Native:
        address = jit.address_of(_render_permutation, processor)
        return Native(address, [self.length], self.rows, self.rows * self.length)


def _render_permutation(processor: Processor) -> str:
    code = Routine(processor)
    words, order, length = code.pointer(0), code.pointer(1), code.word(2)
    with code.loop(code.begin, code.end) as rows:
        first = rows.index * length
        with code.loop(0, length) as steps:
            at = first + steps.index
            word = packing.load_one(code, code.at(words, at, 8), 8, 128)
            product = code.do(f"mul i128 {word}, {code.do(f'zext i64 {steps.index + 1} to i128')}")
            pick = code.scalar(f"trunc i128 {code.do(f'lshr i128 {product}, 64')} to i64")
            other = code.at(order, first + pick, 4)
            packing.store_one(
                code, code.at(order, at, 4), 4, packing.load_one(code, other, 4, 32), 32
            )
            packing.store_one(code, other, 4, at.name, 64)
    return code.text()
