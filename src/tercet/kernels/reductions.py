"""Sums in the ring: along an axis, running, and of products for thin matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import llvm, packing, wide
from tercet.expr.loop import load
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine, Word
from tercet.native.threads import Native


@dataclass(frozen=True)
class Sum(Kernel):
    """Sum an array of shape (outer, length, inner) over its middle axis."""

    shape: tuple[int, int, int]
    itemsizes: tuple[int, int]  # Of source and target.

    @property
    def extents(self) -> Sequence[Extent]:
        outer, length, inner = self.shape
        source, target = self.itemsizes
        return Extent(outer * length * inner, source), Extent(outer * inner, target, True)

    def reference(self, operands: Sequence[Array]) -> None:
        values = packing.to_integers(operands[0], self.itemsizes[0]).reshape(self.shape)
        operands[1][:] = packing.from_integers(values.sum(axis=1), self.itemsizes[1])

    def tuned(self, processor: Processor) -> Native:
        outer, length, inner = self.shape
        return contraction(processor, (outer, 1, length, inner), self.itemsizes)


def contraction(
    processor: Processor, shape: tuple[int, int, int, int], itemsizes: tuple[int, ...]
) -> Native:
    """(batch, rows, length) @ (batch, length, columns). With two operands, the left is all ones."""
    batch, rows, length, columns = shape
    address = jit.address_of(_render_contraction, processor, columns == 1, itemsizes)
    vectors = -(-columns // LANES)
    work = batch * rows * (length * vectors if columns > 1 else length / LANES + 2)
    cost = work * (3 if itemsizes[-1] > 8 else 1)
    return Native(address, [rows, length, columns, vectors], batch * rows * vectors, cost)


def _render_contraction(
    processor: Processor, along_length: bool, itemsizes: tuple[int, ...]
) -> str:
    """A vector runs along the summed axis if there is one column, else along the columns."""
    code = Routine(processor)
    *lefts, right_size, target_size = itemsizes
    rows, length, columns, vectors = code.words(len(itemsizes), 4)
    count = wide.limb_count(8 * target_size)
    with code.loop(code.begin, code.end) as units:
        row, column = units.index // vectors, units.index % vectors * LANES
        first = row // rows * length * columns + column
        right = code.at(code.pointer(len(lefts)), first, right_size)
        left = [(code.at(code.pointer(0), row * length, size), size) for size in lefts]
        zeros = ["zeroinitializer"] * count
        with code.loop(0, length, LANES if along_length else 1, zeros) as terms:
            at = terms.index if along_length else terms.index * columns
            term = packing.load(code, code.at(right, at, right_size), right_size)
            if along_length:
                live = llvm.live_lanes(code, llvm.lane_numbers(code, terms.index), length)
                term = [code.do(f"and {WORDS} {limb}, {live}") for limb in term]
            for start, size in left:
                read = packing.load if along_length else packing.load_splat
                factor = read(code, code.at(start, terms.index, size), size)
                term = _apply(code, wide.multiply, term, factor, count)
            terms.carried = _apply(code, wide.add, terms.carried, term, count)
        total = terms.carried
        for distance in (4, 2, 1) if along_length else ():
            picks = [lane ^ distance for lane in range(LANES)]
            turned = [code.shuffle(WORDS, limb, "poison", picks) for limb in total]
            total = _apply(code, wide.add, total, turned, count)
        target = code.at(code.pointer(len(lefts) + 1), row * columns + column, target_size)
        store_some(code, target, target_size, total, 1 if along_length else columns - column)
    return code.text()


def block_span(position: Word, size: int, length: Word) -> tuple[Word, Word]:
    """Where a block starts along an axis, and its length: the last one may be short."""
    start = position * size
    return start, (length - start).at_most(size)


def store_some(
    code: Routine, address: str, itemsize: int, limbs: Sequence[str], count: Word | int
) -> None:
    """Store the first `count` lanes, or all eight if there are more."""
    spare = code.stack(LANES * itemsize)
    packing.store(code, spare, itemsize, limbs)
    with code.loop(0, count if isinstance(count, int) else count.at_most(LANES)) as lanes:
        item = packing.load_one(code, code.at(spare, lanes.index, itemsize), itemsize, 8 * itemsize)
        packing.store_one(
            code, code.at(address, lanes.index, itemsize), itemsize, item, 8 * itemsize
        )


def _apply(
    code: Routine,
    op: Callable[[wide.Limbs, wide.Limbs, int], wide.Limbs],
    x: Sequence[str],
    y: Sequence[str],
    count: int,
) -> list[str]:
    leaves = [
        {load(slot, limb=k): name for k, name in enumerate(z)} for slot, z in enumerate((x, y))
    ]
    trees = op(tuple(leaves[0]), tuple(leaves[1]), count)
    return llvm.render_trees(code, trees, leaves[0] | leaves[1])


@dataclass(frozen=True)
class RunningSum(Kernel):
    """The cumulative sums of an array of shape (outer, length, inner) along its middle axis."""

    shape: tuple[int, int, int]
    itemsizes: tuple[int, int]

    @property
    def extents(self) -> Sequence[Extent]:
        count = self.shape[0] * self.shape[1] * self.shape[2]
        return Extent(count, self.itemsizes[0]), Extent(count, self.itemsizes[1], True)

    def reference(self, operands: Sequence[Array]) -> None:
        values = packing.to_integers(operands[0], self.itemsizes[0]).reshape(self.shape)
        operands[1][:] = packing.from_integers(np.cumsum(values, axis=1), self.itemsizes[1])

    def tuned(self, processor: Processor) -> Native:
        outer, length, inner = self.shape
        address = jit.address_of(_render_running_sum, processor, *self.itemsizes)
        return Native(address, [length, inner], outer * inner, 0.4 * outer * length * inner)


def _render_running_sum(processor: Processor, source_size: int, target_size: int) -> str:
    code = Routine(processor)
    length, inner = code.words(2, 2)
    bits = 8 * target_size
    with code.loop(code.begin, code.end) as lines:
        first = lines.index // inner * length * inner + lines.index % inner
        with code.loop(0, length, carried=["0"], kind=f"i{bits}") as items:
            at = first + items.index * inner
            item = packing.load_one(
                code, code.at(code.pointer(0), at, source_size), source_size, bits
            )
            items.carried = [code.do(f"add i{bits} {items.carried[0]}, {item}")]
            address = code.at(code.pointer(1), at, target_size)
            packing.store_one(code, address, target_size, items.carried[0], bits)
    return code.text()
