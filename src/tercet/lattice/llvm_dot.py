"""Render a product of two matrices of transformed polynomials as a routine."""

import math

from tercet.expr.tree import constant
from tercet.lattice.registers import Registers, full_lanes
from tercet.lattice.residues import Lazy, System
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import Routine
from tercet.native.threads import Native

_STRETCH = (
    512  # Coefficients: long enough to stream, and short enough that reused ones stay cached.
)
_TERMS = 4  # Added up in registers at a time.


def native(processor: Processor, system: System, shape: tuple[int, ...]) -> Native:
    """Operands: left, right, target and constants."""
    batch, rows, terms, columns, n = shape
    stretch = math.gcd(n, _STRETCH)
    address = jit.address_of(_render, processor, system, min(stretch, full_lanes(processor)))
    scalars = [rows, terms, columns, n, stretch]
    return Native(address, scalars, batch * rows * n // stretch, math.prod(shape) / 4, True)


def _render(processor: Processor, system: System, lanes: int) -> str:
    """A unit of work is one stretch of coefficients, in each polynomial of one row of results."""
    code = Routine(processor, lanes)
    registers, (rows, terms, columns, n, stretch) = Registers(code, 3), code.words(4, 5)
    left, right, target = map(code.pointer, range(3))
    whole = terms & -_TERMS
    with code.loop(code.begin, code.end) as units, code.loop(0, columns) as column:
        place = units.index // rows * stretch
        batch, start = place // n, place % n
        row = batch * rows + units.index % rows
        with code.loop(0, stretch, lanes) as at:
            registers.store(code.scratch, [at.index], [constant(0, system.dtype)])
        for first, stop, step in (0, whole, _TERMS), (whole, terms, 1):
            with code.loop(first, stop, step) as term:
                pairs = [
                    (
                        code.at(left, (row * terms + k) * n + start, 8),
                        code.at(
                            right, ((batch * terms + k) * columns + column.index) * n + start, 8
                        ),
                    )
                    for k in (term.index + k for k in range(step))
                ]
                with code.loop(0, stretch, lanes) as at:
                    total = Lazy(registers.load(code.scratch, at.index, system.dtype), 2)
                    for pair in pairs:
                        product = system.multiply(*(registers.load(x, at.index) for x in pair))
                        total = system.add(total, product)
                    registers.store(code.scratch, [at.index], [system.within(total, 2).tree])
        result = code.at(target, (row * columns + column.index) * n + start, 8)
        with code.loop(0, stretch, lanes) as at:
            total = Lazy(registers.load(code.scratch, at.index, system.dtype), 2)
            registers.store(result, [at.index], [system.leave(total)])
    return code.text()
