"""Matrix products in the ring."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.expr import llvm, packing, wide
from tercet.expr.loop import load
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel
from tercet.kernels.digits import Scheme, best_scheme
from tercet.kernels.reductions import block_span, contraction, store_some
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, WORDS, Routine, Word
from tercet.native.threads import SCRATCH, Native

# A unit of work is a block of the result. Its operands are cut into digits a slab at a time, so
# that the left slab stays in the second-level cache and one panel of the right in the first.
_BLOCK_ROWS, _BLOCK_COLUMNS, _SLAB = 168, 256, 128


@dataclass(frozen=True)
class Matmul(Kernel):
    """(batch, rows, length) @ (batch, length, columns), modulo 2^width."""

    shape: tuple[int, int, int, int]
    width: int
    itemsizes: tuple[int, int, int]  # Of left, right and target.

    @property
    def extents(self) -> Sequence[Extent]:
        batch, rows, length, columns = self.shape
        return (
            Extent(batch * rows * length, self.itemsizes[0]),
            Extent(batch * length * columns, self.itemsizes[1]),
            Extent(batch * rows * columns, self.itemsizes[2], True),
        )

    def reference(self, operands: Sequence[Array]) -> None:
        """Bits above the width are not defined, and a tuned form may differ in them."""
        batch, rows, length, columns = self.shape
        left = packing.to_integers(operands[0], self.itemsizes[0]).reshape(batch, rows, length)
        right = packing.to_integers(operands[1], self.itemsizes[1]).reshape(batch, length, columns)
        operands[2][:] = packing.from_integers(left @ right, self.itemsizes[2])

    def tuned(self, processor: Processor) -> Native:
        batch, rows, length, columns = self.shape
        if min(rows, length, columns) < 4 or rows * length * columns < 16**3:
            return contraction(processor, self.shape, self.itemsizes)
        scheme = best_scheme(processor, self.width)
        address = jit.address_of(_render, processor, scheme, self.itemsizes)
        down, across = -(-rows // _BLOCK_ROWS), -(-columns // _BLOCK_COLUMNS)
        cost = batch * rows * length * columns * scheme.digits**2 / 40
        scalars = [rows, length, columns, down, across]
        return Native(address, scalars, batch * down * across, cost, uses_scratch=True)


class _Blocks:
    """Writes the steps of one block. All scratch arrays hold 64-bit digits or accumulators."""

    def __init__(self, code: Routine, scheme: Scheme, itemsizes: tuple[int, int, int]) -> None:
        self.code, self.scheme, self.itemsizes = code, scheme, itemsizes
        # A tile of accumulators fills most of the registers.
        tiles = {1: (6, 4), 2: (6, 2), 3: (4, 2)} if code.processor.vector_registers > 8 else {}
        small = (
            (4, 1) if scheme.accumulators == 1 else (2, 1) if scheme.accumulators == 2 else (1, 1)
        )
        self.tile_rows, self.tile_vectors = tiles.get(scheme.accumulators, small)
        self.left_digits, self.right_digits = (
            len(scheme.cut((wide.ZERO,), is_left)) for is_left in (True, False)
        )
        self.limbs = wide.limb_count(8 * itemsizes[2])
        sizes = (
            _BLOCK_ROWS * _SLAB * self.left_digits,
            _SLAB * self.tile_vectors * LANES * self.right_digits,
            _BLOCK_ROWS * _BLOCK_COLUMNS * self.limbs,
        )
        assert 8 * sum(sizes) <= SCRATCH
        self.left, self.right, self.totals = (
            code.at(code.scratch, sum(sizes[:k]), 8) for k in range(3)
        )

    def cut(self, address: str, is_left: bool) -> list[str]:
        limbs = packing.load(self.code, address, self.itemsizes[0 if is_left else 1])
        leaves = {load(0, limb=k): name for k, name in enumerate(limbs)}
        return llvm.render_trees(self.code, self.scheme.cut(tuple(leaves), is_left), leaves)

    def cut_left(self, source: str, stride: Word, rows: Word, depth: Word) -> None:
        code = self.code
        with code.loop(0, rows) as row, code.loop(0, depth, LANES) as term:
            address = code.at(source, row.index * stride + term.index, self.itemsizes[0])
            for k, digit in enumerate(self.cut(address, True)):
                at = (row.index * self.left_digits + k) * _SLAB + term.index
                code.effect(f"store {WORDS} {digit}, ptr {code.at(self.left, at, 8)}")

    def cut_right(self, source: str, stride: Word, depth: Word) -> None:
        code = self.code
        with code.loop(0, depth) as term:
            for vector in range(self.tile_vectors):
                address = code.at(source, term.index * stride + vector * LANES, self.itemsizes[1])
                for k, digit in enumerate(self.cut(address, False)):
                    code.effect(
                        f"store {WORDS} {digit}, ptr {self.right_at(term.index, vector, k)}"
                    )

    def right_at(self, term: Word, vector: int, digit: int) -> str:
        at = (term * self.tile_vectors + vector) * self.right_digits + digit
        return self.code.at(self.right, at, 64)

    def total_at(self, row: Word, column: Word, limb: int) -> str:
        return self.code.at(self.totals, (row * self.limbs + limb) * _BLOCK_COLUMNS + column, 8)

    def tile(self, row: Word, column: Word, depth: Word, kept: str) -> None:
        """Add a slab's products to one tile. `kept` is zero for the first slab, else all ones."""
        code, each = self.code, self.scheme.accumulators
        cells = [(r, v) for r in range(self.tile_rows) for v in range(self.tile_vectors)]
        left = code.at(self.left, row * self.left_digits * _SLAB, 8)
        with code.loop(0, depth, carried=["zeroinitializer"] * (each * len(cells))) as term:
            rights = [
                [
                    code.do(f"load {WORDS}, ptr {self.right_at(term.index, v, k)}")
                    for k in range(self.right_digits)
                ]
                for v in range(self.tile_vectors)
            ]
            first = code.at(left, term.index, 8)
            for n, (r, v) in enumerate(cells):
                if v == 0:
                    lefts = [
                        packing.load_splat(code, code.at(first, k * _SLAB, 8), 8)[0]
                        for k in range(r * self.left_digits, (r + 1) * self.left_digits)
                    ]
                own = slice(n * each, (n + 1) * each)
                term.carried[own] = self.scheme.accumulate(
                    code, term.carried[own], lefts, rights[v]
                )
        for n, (r, v) in enumerate(cells):
            addresses = [self.total_at(row + r, column + v * LANES, k) for k in range(self.limbs)]
            before = [code.do(f"load {WORDS}, ptr {address}") for address in addresses]
            old = {
                load(0, limb=k): code.do(f"and {WORDS} {x}, {kept}") for k, x in enumerate(before)
            }
            new = {load(1, limb=k): term.carried[n * each + k] for k in range(each)}
            trees = wide.add(tuple(old), self.scheme.combine(list(new), self.limbs), self.limbs)
            for address, limb in zip(
                addresses, llvm.render_trees(code, trees, old | new), strict=True
            ):
                code.effect(f"store {WORDS} {limb}, ptr {address}")

    def write(self, target: str, stride: Word, rows: Word, columns: Word) -> None:
        code, size, whole = self.code, self.itemsizes[2], columns & -LANES
        with code.loop(0, rows) as row:
            for is_tail in (False, True):
                with code.loop(whole if is_tail else 0, columns if is_tail else whole, LANES) as at:
                    limbs = [
                        code.do(f"load {WORDS}, ptr {self.total_at(row.index, at.index, k)}")
                        for k in range(self.limbs)
                    ]
                    address = code.at(target, row.index * stride + at.index, size)
                    if is_tail:
                        store_some(code, address, size, limbs, columns - whole)
                    else:
                        packing.store(code, address, size, limbs)


def _render(processor: Processor, scheme: Scheme, itemsizes: tuple[int, int, int]) -> str:
    code = Routine(processor)
    rows, length, columns, down, across = code.words(3, 5)
    blocks = _Blocks(code, scheme, itemsizes)
    with code.loop(code.begin, code.end) as units:
        batch = units.index // (down * across)
        top, height = block_span(units.index // across % down, _BLOCK_ROWS, rows)
        side, breadth = block_span(units.index % across, _BLOCK_COLUMNS, columns)
        with code.loop(0, length, _SLAB) as slab:
            depth = (length - slab.index).at_most(_SLAB)
            kept = code.splat(slab.index.at_most(1) * -1)
            left = code.at(
                code.pointer(0), (batch * rows + top) * length + slab.index, itemsizes[0]
            )
            blocks.cut_left(left, length, height, depth)
            with code.loop(0, breadth, blocks.tile_vectors * LANES) as panel:
                first = (batch * length + slab.index) * columns + side + panel.index
                blocks.cut_right(code.at(code.pointer(1), first, itemsizes[1]), columns, depth)
                with code.loop(0, height, blocks.tile_rows) as tile:
                    blocks.tile(tile.index, panel.index, depth, kept)
        target = code.at(code.pointer(2), (batch * rows + top) * columns + side, itemsizes[2])
        blocks.write(target, columns, height, breadth)
    return code.text()
