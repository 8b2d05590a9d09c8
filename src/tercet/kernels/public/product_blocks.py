"""The quantised product of matrices with many columns, in blocks that fit the caches."""

from typing import NamedTuple

from tercet.kernels.public.product_steps import OPERANDS, RESERVED, Form, ProductSteps
from tercet.native.processor import Processor
from tercet.native.routine import Word
from tercet.native.threads import SCRATCH

# A unit of work is a block of the result, summed a slab of terms at a time. The right slab is
# packed to stay in the second-level cache, and one tile's rows of the left in the first.
BLOCK_ROWS, BLOCK_COLUMNS, _SLAB = 1020, 256, 256  # A slab is counted in groups.
# With one tile of rows, nothing on the right is used twice: it is read in place, in long runs.
THIN_COLUMNS, _THIN_SLAB = 4096, 8
_LINE = 16  # Sums in a cache line. Rows of totals are padded by one, to fall in different sets.


class _Slab(NamedTuple):
    """The part of the right operand that is at hand: a range of terms, and one of columns."""

    start: Word
    stop: Word
    groups: Word
    side: Word
    breadth: Word


class _Blocks(ProductSteps):
    """Writes the steps of one block. Vectors run along the rows of the result."""

    def __init__(
        self, processor: Processor, form: Form, tile: tuple[int, int], is_thin: bool
    ) -> None:
        super().__init__(processor, form)
        (self.tile_rows, self.vectors), self.is_thin = tile, is_thin
        self.panel = self.vectors * self.dot.lanes
        self.breadth = (THIN_COLUMNS if is_thin else BLOCK_COLUMNS) + _LINE
        sizes = (
            self.tile_rows * self.breadth,
            self.tile_rows * _SLAB,
            (_SLAB + 1) * BLOCK_COLUMNS,
            self.breadth * (self.tile_rows if is_thin else BLOCK_ROWS),
        )
        assert RESERVED + 4 * sum(sizes) <= SCRATCH
        self.biases, self.packed_left, self.packed_right, self.totals = (
            self.code.at(self.scratch, sum(sizes[:k]), 4) for k in range(4)
        )

    def pack_biases(self, top: Word, is_first: Word) -> None:
        """A tile, laid out like the totals, from which the first slab starts."""
        code = self.code
        with code.loop(0, is_first * self.tile_rows) as rows:
            bias = self.bias((top + rows.index).at_most(self.rows - 1))
            address = code.at(self.biases, rows.index * self.breadth, 4)
            biases = code.splat(bias, "i32", self.panel)
            code.effect(f"store <{self.panel} x i32> {biases}, ptr {address}, align 4")

    def pack_left(self, top: Word, start: Word, stop: Word) -> None:
        code = self.code
        with code.loop(0, self.tile_rows) as rows:
            packed = code.at(self.packed_left, rows.index, 4 * _SLAB)

            def step(term: Word, factors: str, sums: list[str]) -> list[str]:
                address = code.at(packed, term - start, 4 // self.dot.group)
                code.effect(f"store {self.dot.factors} {factors}, ptr {address}")
                return sums

            self.along_left((top + rows.index).at_most(self.rows - 1), (start, stop), step)

    def interleaved(self, term: Word, column: Word) -> list[str]:
        """A panel of one group of rows on the right, with each column's terms side by side."""
        code, group, panel = self.code, self.dot.group, self.panel
        firsts = [(term + k).at_most(self.length - 1) * self.columns for k in range(group)]
        rows = code.join([self.right.load(x + column, panel) for x in firsts], self.item, panel)
        kind = f"<{group * panel} x {self.item}>"
        picks = [k % group * panel + k // group for k in range(group * panel)]
        return [
            self.factors(code.shuffle(kind, rows, "poison", picks[k : k + self.terms]), True)
            for k in range(0, len(picks), self.terms)
        ]

    def packed_at(self, group: Word, column: Word, vector: int) -> str:
        """Panels are a little more than a slab apart, so that they do not share cache sets."""
        at = column * (_SLAB + 1) + group * self.panel + vector * self.dot.lanes
        return self.code.at(self.packed_right, at, 4)

    def pack_right(self, terms: _Slab) -> None:
        code, dot, (start, _, groups, side, breadth) = self.code, self.dot, terms
        with code.loop(0, groups) as group, code.loop(0, breadth, self.panel) as panel:
            vectors = self.interleaved(start + group.index * dot.group, side + panel.index)
            for k, vector in enumerate(vectors):
                address = self.packed_at(group.index, panel.index, k)
                code.effect(f"store {dot.factors} {vector}, ptr {address}")

    def total_at(self, row: Word, column: Word) -> str:
        return self.code.at(self.totals, row * self.breadth + column, 4)

    def tile(self, source: str, target: tuple[str, Word], column: Word, terms: _Slab) -> None:
        """Add a slab's products to a tile of sums. The target comes with its rows' stride."""
        code, dot = self.code, self.dot
        cells = [(r, v * dot.lanes) for r in range(self.tile_rows) for v in range(self.vectors)]
        addresses = [code.at(source, r * self.breadth + at, 4) for r, at in cells]
        sums = [code.do(f"load {dot.sums}, ptr {address}") for address in addresses]
        with code.loop(0, terms.groups, 1, sums, dot.sums) as group:
            if self.is_thin:
                rights = self.interleaved(
                    terms.start + group.index * dot.group, terms.side + column
                )
            else:
                rights = [
                    code.do(f"load {dot.factors}, ptr {self.packed_at(group.index, column, v)}")
                    for v in range(self.vectors)
                ]
            first = code.at(self.packed_left, group.index, 4)
            for r in range(self.tile_rows):
                left = code.splat(code.do(f"load i32, ptr {code.at(first, r * _SLAB, 4)}"), "i32")
                left = code.do(f"bitcast {dot.sums} {left} to {dot.factors}")
                for n, right in enumerate(rights, r * self.vectors):
                    group.carried[n] = dot.accumulate(code, group.carried[n], left, right)
        for (r, at), total in zip(cells, group.carried, strict=True):
            address = code.at(code.at(target[0], target[1] * r, 4), at, 4)
            code.effect(f"store {dot.sums} {total}, ptr {address}, align 1")

    def stripe(self, row: Word, held: Word, height: Word, terms: _Slab) -> None:
        """One tile's rows across the block. Their totals are held from row `held` on."""
        code, is_last = self.code, terms.stop // self.length
        self.pack_biases(row, terms.start.at_most(1) * -1 + 1)
        self.pack_left(row, terms.start, terms.stop)
        # Whole tiles of raw sums go straight to the result.
        is_direct = is_last * (height // self.tile_rows) * int(self.result_itemsize == 4)
        direct = (terms.breadth & -self.panel) * is_direct
        with code.loop(0, terms.breadth, self.panel) as panels:
            column, totals = panels.index, self.total_at(held, panels.index)
            is_first = code.do(f"icmp eq i64 {terms.start}, 0")
            source = code.do(f"select i1 {is_first}, ptr {self.biases}, ptr {totals}")
            results = self.result_at(row, terms.side + column)
            is_final = code.do(f"icmp ult i64 {column}, {direct}")
            target = code.do(f"select i1 {is_final}, ptr {results}, ptr {totals}")
            stride = code.scalar(f"select i1 {is_final}, i64 {self.columns}, i64 {self.breadth}")
            self.tile(source, (target, stride), column, terms)
        with code.loop(0, height * is_last) as rows:
            totals = self.total_at(held + rows.index, direct)
            self.write(totals, row + rows.index, terms.side + direct, terms.breadth - direct)

    def write(self, totals: str, row: Word, side: Word, breadth: Word) -> None:
        code, lanes = self.code, _LINE
        finish, whole = self.finisher(row, lanes), breadth & -lanes
        spare, results = code.stack(4 * lanes), self.result_at(row, side)
        for is_last in (False, True):
            with code.loop(whole if is_last else 0, breadth if is_last else whole, lanes) as at:
                total = code.do(
                    f"load <{lanes} x i32>, ptr {code.at(totals, at.index, 4)}, align 4"
                )
                address = code.at(results, at.index, self.result_itemsize)
                self.store(spare if is_last else address, finish(total), lanes)
                if is_last:
                    code.copy(address, spare, (breadth - whole) * self.result_itemsize)


def render_blocks(processor: Processor, form: Form, tile: tuple[int, int], is_thin: bool) -> str:
    blocks = _Blocks(processor, form, tile, is_thin)
    code, length, group = blocks.code, blocks.length, form.dot.group
    block_rows, block_columns, across = code.words(OPERANDS + 5, 3)
    slab = (_THIN_SLAB if is_thin else _SLAB) * group
    is_deep = ((length - 1) // slab).at_most(1)  # If not, all tiles share a few rows of totals.
    with code.loop(code.begin, code.end) as units:
        top, side = units.index // across * block_rows, units.index % across * block_columns
        height = (blocks.rows - top).at_most(block_rows)
        breadth = (blocks.columns - side).at_most(block_columns)
        with code.loop(0, length, slab) as slabs:
            start, stop = slabs.index, (slabs.index + slab).at_most(length)
            terms = _Slab(start, stop, (stop - start + (group - 1)) // group, side, breadth)
            if not is_thin:
                blocks.pack_right(terms)
            with code.loop(0, height, blocks.tile_rows) as tiles:
                rows = (height - tiles.index).at_most(blocks.tile_rows)
                blocks.stripe(top + tiles.index, tiles.index * is_deep, rows, terms)
    return code.text()
