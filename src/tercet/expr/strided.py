"""Run a fused loop over arrays of any shape and strides, and touch no byte outside them.

The loop itself knows only dense vectors. A walker cuts the last two axes into tiles, points the
loop at each operand whose tile is dense or constant, and copies the others through scratch memory.
So a tree is compiled once, however its operands lie.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tercet.expr.llvm_loop import render_loop
from tercet.expr.loop import Operand, Sink, linearise
from tercet.expr.tree import Expr, in_order
from tercet.ir.types import Shape
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import Routine, Word
from tercet.native.threads import SCRATCH, Native

_TILE = 1024  # Elements: a few such operands fit the first-level cache.
_SHORT = 16  # A row of fewer elements is not worth a call or a vector.
_SPACED_TILE = 128  # Operands are copied in turn, and short turns keep all their streams moving.
_UNROLLED = 8
_STAGE = 8 * _TILE + 64 * 5  # Room for a last vector, and stages do not share cache sets.
MOST_OPERANDS = SCRATCH // _STAGE
_WEIGHTS = {"pow": 90, "tan": 50, "gelu_erf": 50, "erf": 50, "cbrt": 60, "atan2": 40}
_WEIGHTS |= dict.fromkeys(["exp", "exp2", "expm1", "log", "log1p", "sin", "cos", "asin"], 25)
_WEIGHTS |= dict.fromkeys(["tanh", "sigmoid", "rem", "remainder", "floor_divide"], 30)

_Spaced = tuple[str, Word | int]  # An address, and the bytes from each item to the next.


class Layout(NamedTuple):
    """Where an operand's elements lie, in bytes from its address."""

    itemsize: int
    strides: Shape
    offset: int = 0


class _Access(NamedTuple):
    """`dense` and `single` tiles are used in place. The others name the way they are copied."""

    way: str
    itemsize: int
    is_written: bool


def walk(
    processor: Processor, trees: Sequence[Expr], shape: Shape, layouts: Sequence[Layout]
) -> Native:
    """Trees load the first operands, and are stored in the last ones."""
    *outer, rows, columns = _axes(shape, layouts)
    height, width = _tile(rows, columns, layouts)
    inputs = len(layouts) - len(trees)
    accesses = tuple(
        _Access(
            _way(x.itemsize, (height, width), columns[0], down, across), x.itemsize, slot >= inputs
        )
        for slot, (x, down, across) in enumerate(zip(layouts, rows[1:], columns[1:], strict=True))
    )
    operands = [
        Operand("single" if x.way == "single" and not x.is_written else "dense", x.itemsize)
        for x in accesses
    ]
    sinks = [Sink("store", inputs + k, (tree,)) for k, tree in enumerate(trees)]
    widest = max(node.dtype.itemsize for node in in_order(trees))
    code, arguments = linearise(operands, sinks, max(8, processor.vector_bytes // widest))
    body = jit.address_of(render_loop, processor, code)
    address = jit.address_of(_render, processor, accesses, len(outer), len(arguments), code.lanes)
    down, across = -(-rows[0] // height), -(-columns[0] // width)
    scalars = [body, height, width, down, across, *arguments, *(x.offset for x in layouts)]
    scalars += [n for axis in (columns, rows, *reversed(outer)) for n in axis]
    copied = sum(x.way not in ("dense", "single") for x in accesses)
    weight = sum(_WEIGHTS.get(step.op, 1) for step in code.steps) + 3 * len(layouts)
    cost = math.prod(shape) * (weight * widest / 600 + copied / 4)
    return Native(address, scalars, math.prod(x[0] for x in outer) * down * across, cost, True)


def merged_axes(shape: Shape, *operand_strides: Shape) -> list[Shape]:
    """As few as can be of (length, each operand's stride), in the order of the last operand."""
    axes: list[Shape] = []
    listed = zip(shape, *operand_strides, strict=True)
    for length, *strides in sorted(listed, key=lambda axis: -abs(axis[-1])):
        if length > 1 and axes and axes[-1][1:] == tuple(length * step for step in strides):
            axes[-1] = (axes[-1][0] * length, *strides)
        elif length > 1:
            axes.append((length, *strides))
    return axes


def _axes(shape: Shape, layouts: Sequence[Layout]) -> list[Shape]:
    """At least two, of which the last are the rows and the columns."""
    axes = merged_axes(shape, *(x.strides for x in layouts))
    axes = [(1, *(x.itemsize for x in layouts))] * (2 - len(axes)) + axes
    # The rows are best the axis along which a transposed operand is dense, or else a long one.
    dense = [x for x in axes[:-1] if _is_transposed(x, axes[-1], layouts)]
    if dense or axes[-2][0] * axes[-1][0] < 4 * _SHORT:
        axes.insert(-1, axes.pop(axes.index(max(dense or axes[:-1]))))
    return axes


def _is_transposed(rows: Shape, columns: Shape, layouts: Sequence[Layout]) -> bool:
    steps = zip(rows[1:], columns[1:], layouts, strict=True)
    return rows[0] > 1 and any(abs(a) == x.itemsize and abs(b) >= 64 for a, b, x in steps)


def _tile(rows: Shape, columns: Shape, layouts: Sequence[Layout]) -> tuple[int, int]:
    # Row by row, a transposed operand's cache lines last until the next row needs them, unless
    # they are too many or fall into a few cache sets.
    is_crowded = columns[0] > 2 * _TILE or any(step and step % 256 == 0 for step in columns[1:])
    is_blocked = is_crowded and _is_transposed(rows, columns, layouts) and rows[0] >= _SHORT
    width = min(columns[0], _SPACED_TILE if is_blocked else _TILE)
    steps = zip(columns[1:], layouts, strict=True)
    if width > _SPACED_TILE and any(step not in (0, x.itemsize) for step, x in steps):
        return 1, _SPACED_TILE
    if width >= _TILE // 4:
        return 1, width
    height = _TILE // width
    return min(height & -_SHORT or height, rows[0]), width


def _way(itemsize: int, tile: tuple[int, int], columns: int, down: int, across: int) -> str:
    height, width = tile
    if across == itemsize and (height == 1 or (width == columns and down == width * itemsize)):
        return "dense"
    if across == 0 and (height == 1 or down == 0):
        return "single"
    if height > 1 and (width < _SHORT // 2 or 0 < abs(down) < abs(across)):
        return "columns"
    return {itemsize: "rows", 0: "repeated"}.get(across, "elements")


def _render(
    processor: Processor, accesses: tuple[_Access, ...], rank: int, arguments: int, lanes: int
) -> str:
    """A unit of work is a tile."""
    code, count = Routine(processor), len(accesses)
    height, width, down, across = code.words(count + 1, 4)
    offsets = code.words(count + 5 + arguments, count)
    columns, rows, *outer = (
        code.words(2 * count + 5 + arguments + k * (count + 1), count + 1) for k in range(rank + 2)
    )
    table = code.stack(8 * (count + 1 + arguments))  # The words of the loop.
    for k, argument in enumerate(code.words(count + 5, arguments)):
        code.effect(f"store i64 {argument}, ptr {code.at(table, count + 1 + k, 8)}")
    stages = [code.at(code.scratch, slot, _STAGE) for slot in range(count)]

    def run(addresses: Sequence[str], vectors: Word | int) -> None:
        for slot, address in enumerate(addresses):
            code.effect(f"store ptr {address}, ptr {code.at(table, slot, 8)}")
        code.effect(f"call void {code.pointer(count)}(ptr {table}, i64 0, i64 {vectors}, ptr null)")

    with code.loop(code.begin, code.end) as units:
        left, top = units.index % across * width, units.index // across % down * height
        places, remaining = [(left, columns), (top, rows)], units.index // across // down
        for axis in outer:
            places.append((remaining % axis[0], axis))
            remaining //= axis[0]
        size = (rows[0] - top).at_most(height), (columns[0] - left).at_most(width)
        tiles = []
        for slot, access in enumerate(accesses):
            start = sum((at * axis[slot + 1] for at, axis in places), offsets[slot])
            address, steps = code.at(code.pointer(slot), start, 1), (rows, columns)
            tiles.append(
                _Tile(code, access, address, stages[slot], size, *(x[slot + 1] for x in steps))
            )
        for tile in tiles:
            tile.copy(is_written=False)
        elements = size[0] * size[1]
        whole, rest = elements & -lanes, elements & lanes - 1
        run([tile.used for tile in tiles], elements // lanes)
        with code.rarely(code.do(f"icmp ne i64 {rest}, 0")):
            for tile in tiles:
                tile.copy_last(whole, rest, is_written=False)
            run([tile.last(whole) for tile in tiles], 1)
            for tile in tiles:
                tile.copy_last(whole, rest, is_written=True)
        for tile in tiles:
            tile.copy(is_written=True)
    return code.text()


class _Tile(NamedTuple):
    """Writes the copies between one operand's tile and its stage."""

    code: Routine
    access: _Access
    address: str
    stage: str
    size: tuple[Word, Word]
    down: Word
    across: Word

    @property
    def used(self) -> str:
        return self.address if self.access.way in ("dense", "single") else self.stage

    def last(self, start: Word) -> str:
        """The last, partial vector, in memory that has room for all of it."""
        if self.access.way == "single":
            return self.address
        return self.code.at(self.stage, start, self.access.itemsize)

    def copy_last(self, start: Word, count: Word, *, is_written: bool) -> None:
        if self.access.way == "dense" and self.access.is_written == is_written:
            own = self.code.at(self.address, start, self.access.itemsize)
            self._move(own, self.last(start), count)

    def copy(self, *, is_written: bool) -> None:
        code, (way, itemsize, _), (height, width) = self.code, self.access, self.size
        if way in ("dense", "single") or self.access.is_written != is_written:
            return
        row_size = width * itemsize
        with code.loop(0, width if way == "columns" else height) as line:
            own = code.at(
                self.address, line.index * (self.across if way == "columns" else self.down), 1
            )
            staged = code.at(
                self.stage, line.index * (itemsize if way == "columns" else row_size), 1
            )
            if way == "rows":
                self._move(own, staged, width)
            elif way == "repeated":
                self._repeat(own, staged, width)
            elif way == "columns":
                self._move_spaced((own, self.down), (staged, row_size), height)
            else:
                self._move_spaced((own, self.across), (staged, itemsize), width)

    def _move(self, own: str, staged: str, count: Word) -> None:
        target, source = (own, staged) if self.access.is_written else (staged, own)
        self.code.copy(target, source, count * self.access.itemsize)

    def _repeat(self, own: str, staged: str, count: Word) -> None:
        """The next row overwrites what this one spills."""
        code, itemsize = self.code, self.access.itemsize
        kind, lanes = f"i{8 * itemsize}", 64 // itemsize
        copies = code.splat(code.do(f"load {kind}, ptr {own}, align 1"), kind, lanes)
        with code.loop(0, count, lanes) as items:
            target = code.at(staged, items.index, itemsize)
            code.effect(f"store <{lanes} x {kind}> {copies}, ptr {target}, align 1")

    def _move_spaced(self, own: _Spaced, staged: _Spaced, count: Word) -> None:
        """Several items at a time, since a turn of the loop costs more than the move of one."""
        code, whole = self.code, count & -_UNROLLED
        for start, stop, step in (0, whole, _UNROLLED), (whole, count, 1):
            with code.loop(start, stop, step) as items:
                here, there = ((code.at(x, items.index * gap, 1), gap) for x, gap in (own, staged))
                source, target = (there, here) if self.access.is_written else (here, there)
                self._store(target, self._load(source, step), step)

    def _load(self, source: _Spaced, count: int) -> str:
        code, (address, gap), kind = self.code, source, f"i{8 * self.access.itemsize}"
        vector = "poison"
        for k in range(count):
            item = code.do(f"load {kind}, ptr {code.at(address, gap * k, 1)}, align 1")
            vector = code.do(f"insertelement <{count} x {kind}> {vector}, {kind} {item}, i32 {k}")
        return vector

    def _store(self, target: _Spaced, vector: str, count: int) -> None:
        code, (address, gap), kind = self.code, target, f"i{8 * self.access.itemsize}"
        if gap == self.access.itemsize:
            code.effect(f"store <{count} x {kind}> {vector}, ptr {address}, align 1")
            return
        for k in range(count):
            item = code.do(f"extractelement <{count} x {kind}> {vector}, i32 {k}")
            code.effect(f"store {kind} {item}, ptr {code.at(address, gap * k, 1)}, align 1")
