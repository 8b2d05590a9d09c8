"""Copy one strided array into another, by the fastest means for the way that they lie.

NumPy's copy runs along the target's rows. It is as fast as any, unless they are very short, or
cross the source's rows: then each element comes from another cache line.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tercet import expr
from tercet.expr.strided import merged_axes
from tercet.ir.types import Array, Shape
from tercet.kernels.public import checks
from tercet.native import jit
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import Processor, this_processor
from tercet.native.routine import Routine
from tercet.native.threads import Native

_FEW = 4096  # Elements: so few are not worth a plan, however they lie.
_SHORT = 8  # Elements of a row.
_ROW = 16  # Bytes in a row of a square: every processor interleaves that much in one instruction.
_LINE = 64
_BAND = 256  # Columns in a unit of work.


def moved(source: Array) -> Array:
    """A new array in row-major order."""
    result = checks.allocate(source.shape, source.dtype)
    move(result, source)
    return result


def move(target: Array, source: Array) -> None:
    """They have one shape and type, and share no element."""
    if source.size < _FEW:
        target[...] = source
    else:
        _plan(source.itemsize, source.shape, source.strides, target.strides)((source, target))


@functools.lru_cache(maxsize=1024)
def _plan(
    itemsize: int, shape: Shape, source: Shape, target: Shape
) -> Callable[[tuple[Array, ...]], None]:
    *outer, columns = merged_axes(shape, source, target)
    dense = [axis for axis in outer if axis[1] == itemsize and axis[0] * itemsize >= _LINE]
    if dense and columns[2] == itemsize and columns[0] * itemsize >= _LINE:
        outer.remove(rows := dense[0])
        address = jit.address_of(_render_transposition, this_processor(), itemsize, len(outer))
        down, across = -(-rows[0] * itemsize // _LINE), -(-columns[0] // _BAND)
        scalars = [down, across, rows[0], rows[2], *columns[:2], *(n for x in outer for n in x)]
        units = math.prod(axis[0] for axis in outer) * down * across
        return ArrayCall(Native(address, scalars, units, math.prod(shape) * itemsize / 10), 2).run
    return _by_tiles if columns[0] < _SHORT else _by_rows


def _by_rows(arrays: tuple[Array, ...]) -> None:
    np.copyto(arrays[1], arrays[0])


def _by_tiles(arrays: tuple[Array, ...]) -> None:
    source, target = (x.view(f"u{x.itemsize}") for x in arrays)
    expr.map(expr._1, source, out=target)


def _render_transposition(processor: Processor, itemsize: int, rank: int) -> str:
    """A step turns a block of one cache line by one, so that each line is visited once.

    The last block of an axis overlaps the one before it, and stores some elements again.
    """
    code, side, block = Routine(processor), _ROW // itemsize, _LINE // itemsize
    kind = f"<{side} x i{8 * itemsize}>"
    down, across, rows, target_step, columns, source_step, *outer = code.words(2, 6 + 3 * rank)
    with code.loop(code.begin, code.end) as units:
        top = (units.index % down * block).at_most(rows - block)
        band, remaining = units.index // down % across * _BAND, units.index // down // across
        source = code.at(code.pointer(0), top, itemsize)
        target = code.at(code.pointer(1), top * target_step, 1)
        for axis in reversed(range(rank)):
            length, *steps = outer[3 * axis : 3 * axis + 3]
            position, remaining = remaining % length, remaining // length
            source = code.at(source, position * steps[0], 1)
            target = code.at(target, position * steps[1], 1)
        turned = code.stack(block * _LINE)
        with code.loop(band, (band + _BAND).at_most(columns), block) as blocks:
            left = blocks.index.at_most(columns - block)
            with code.loop(0, block, side) as column:
                lines = [
                    code.at(source, (left + column.index + k) * source_step, 1) for k in range(side)
                ]
                for row in range(0, block, side):
                    square = [
                        code.do(f"load {kind}, ptr {code.at(line, row, itemsize)}, align 1")
                        for line in lines
                    ]
                    for k, vector in enumerate(_turn(code, kind, square), row):
                        at = code.at(turned, column.index + k * block, itemsize)
                        code.effect(f"store {kind} {vector}, ptr {at}")
            with code.loop(0, block) as line:
                at = code.at(target, line.index * target_step + left * itemsize, 1)
                whole = code.do(f"load <8 x i64>, ptr {code.at(turned, line.index, _LINE)}")
                code.effect(f"store <8 x i64> {whole}, ptr {at}, align 1")
    return code.text()


def _turn(code: Routine, kind: str, square: list[str]) -> list[str]:
    """Each round of interleaving rotates the bits of (row, column) by one place."""
    side, half = len(square), len(square) // 2
    picks = [k // 2 + k % 2 * side for k in range(2 * side)]
    for _ in range(half.bit_length()):
        square = [
            code.shuffle(kind, a, b, part)
            for a, b in zip(square[:half], square[half:], strict=True)
            for part in (picks[:side], picks[side:])
        ]
    return square
