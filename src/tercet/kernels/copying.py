"""Copy between strided views, which is every layout op but indexing by an array."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import packing
from tercet.ir.types import INT64, Array
from tercet.ir.views import View
from tercet.kernels.base import Extent, Kernel
from tercet.native import jit
from tercet.native.processor import Processor, this_processor
from tercet.native.routine import LANES, Routine
from tercet.native.threads import Native

_PAGE = 4096
_PIECE = 512  # Elements of a row in one unit of work: a transposition's lines stay in cache.


@dataclass(frozen=True)
class Copy(Kernel):
    """target[target_view] = source[source_view], cutting or zero-extending the items.

    With `steps`, a third operand holds an index, and the views move by that many steps. The index
    is capped at `last`, so no value of it can leave the operands.
    """

    source: View
    source_itemsize: int
    target: View
    target_itemsize: int
    steps: tuple[int, int] | None = None
    last: int = 0

    overreach = 0

    @functools.cached_property
    def extents(self) -> Sequence[Extent]:
        source_step, target_step = self.steps or (0, 0)
        return [
            Extent(self.source.reach[1] + self.last * source_step + 1, self.source_itemsize),
            Extent(self.target.reach[1] + self.last * target_step + 1, self.target_itemsize, True),
            *([Extent(1, 8)] if self.steps else []),
        ]

    def reference(self, operands: Sequence[Array]) -> None:
        index = min(int(operands[2].view(INT64)[0]) % 2**64, self.last) if self.steps else 0
        source_step, target_step = self.steps or (0, 0)
        source = operands[0].reshape(-1, self.source_itemsize)
        items = np.zeros((*self.source.shape, 16), np.uint8)
        items[..., : self.source_itemsize] = source[self.source.positions() + index * source_step]
        target = operands[1].reshape(-1, self.target_itemsize)
        target[self.target.positions() + index * target_step] = items[..., : self.target_itemsize]

    def tuned(self, processor: Processor) -> Native:
        *outer, (length, source_stride, target_stride) = self._axes()
        row = "strided"
        if target_stride == 1 and length >= LANES:
            row = {0: "repeated", 1: "dense"}.get(source_stride, row)
        sizes = self.source_itemsize, self.target_itemsize
        address = jit.address_of(_render, processor, *sizes, row, len(outer), bool(self.steps))
        rows = self.source.size // length
        scalars = [self.source.offset, self.target.offset, *(self.steps or (0, 0)), self.last]
        scalars += [
            rows,
            length,
            source_stride,
            target_stride,
            *(n for axis in outer for n in axis),
        ]
        cost = self.source.size * (1 if row == "strided" else 0.2)
        return Native(address, scalars, rows * -(-length // _PIECE), cost)

    def _axes(self) -> list[tuple[int, int, int]]:
        """(length, source stride, target stride), with neighbours merged where they can be."""
        axes: list[tuple[int, int, int]] = []
        for length, source, target in zip(
            self.source.shape, self.source.strides, self.target.strides, strict=True
        ):
            if length > 1 and axes and axes[-1][1:] == (length * source, length * target):
                axes[-1] = (axes[-1][0] * length, source, target)
            elif length > 1:
                axes.append((length, source, target))
        if len(axes) > 1 and axes[-1][0] < LANES:  # A short row would be all overhead.
            axes.append(axes.pop(axes.index(max(axes))))
        return axes or [(1, 1, 1)]


def _render(
    processor: Processor, source_size: int, target_size: int, row: str, rank: int, moves: bool
) -> str:
    """A unit of work is a piece of one row; neighbouring units are the same piece of the next."""
    code = Routine(processor)
    source_at, target_at, source_step, target_step, last, *rest = code.words(
        2 + moves, 9 + 3 * rank
    )
    rows, length, source_stride, target_stride, *outer = rest
    if moves:
        index = code.scalar(f"load i64, ptr {code.pointer(2)}, align 1").at_most(last)
        source_at, target_at = source_at + index * source_step, target_at + index * target_step
    with code.loop(code.begin, code.end) as units:
        start, remaining = units.index // rows * _PIECE, units.index % rows
        count = (length - start).at_most(_PIECE)
        source_at, target_at = source_at + start * source_stride, target_at + start * target_stride
        for axis in reversed(range(rank)):
            extent, source_by, target_by = outer[3 * axis : 3 * axis + 3]
            position, remaining = (
                (remaining % extent, remaining // extent) if axis else (remaining,) * 2
            )
            source_at, target_at = (
                source_at + position * source_by,
                target_at + position * target_by,
            )
        source = code.at(code.pointer(0), source_at, source_size)
        target = code.at(code.pointer(1), target_at, target_size)
        whole = count & (0 if row == "strided" else -LANES)
        if row != "strided":
            with code.loop(0, whole, LANES) as vectors:
                if row == "dense":
                    address = code.at(source, vectors.index, source_size)
                    limbs = packing.load(code, address, source_size)
                else:
                    limbs = packing.load_splat(code, source, source_size)
                packing.store(code, code.at(target, vectors.index, target_size), target_size, limbs)
        with code.loop(whole, count) as items:
            address = code.at(source, items.index * source_stride, source_size)
            item = packing.load_one(code, address, source_size, 8 * target_size)
            address = code.at(target, items.index * target_stride, target_size)
            packing.store_one(code, address, target_size, item, 8 * target_size)
    return code.text()


@functools.lru_cache(maxsize=256)
def transfer(size: int) -> Native:
    """Copy exactly `size` bytes from one address to another."""
    address = jit.address_of(_render_transfer, this_processor())
    return Native(address, [size], -(-size // _PAGE), size / 20)


def _render_transfer(processor: Processor) -> str:
    code = Routine(processor)
    start, end = code.begin * _PAGE, (code.end * _PAGE).at_most(code.word(2))
    code.copy(code.at(code.pointer(1), start, 1), code.at(code.pointer(0), start, 1), end - start)
    return code.text()
