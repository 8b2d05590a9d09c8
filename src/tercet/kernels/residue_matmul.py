"""Wide matrix products through residues of 13 bits, of which one instruction multiplies sixteen.

Each operand is read as a signed integer and reduced modulo some primes, whose product is over four
times any sum of products. The Chinese remainder theorem then gives each sum exactly. The work grows
with the width, where that of digits grows with its square, so it pays for large, wide matrices.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import llvm, packing, wide
from tercet.expr.loop import load
from tercet.expr.tree import Expr, apply, argument, bit_pattern, bitcast, constant, convert
from tercet.ir.types import FLOAT64, INT64, UINT64, Array
from tercet.kernels.base import Extent, Kernel
from tercet.kernels.dots import best_dot
from tercet.kernels.reductions import block_span, store_some
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import LANES, Routine, Word
from tercet.native.threads import Native

_PRIMES = [n for n in range(8179, 7900, -2) if all(n % k for k in range(3, 91, 2))]
_SLAB = 128  # So many products of residues, and one residue more, fit in 32 bits.
_TILE_ROWS, _PANEL = 6, 16
_BLOCK_ROWS, _BLOCK_COLUMNS = 96, 128  # A unit of work. Its sums for all primes fit the scratch.
_ANCHOR = 1.5 * 2**52  # Adding it rounds to an integer, which is then in the low bits.
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
_DOUBLES = f"<{LANES} x double>"


@dataclass(frozen=True)
class Layout:
    """(batch, rows, length) @ (batch, length, columns), of operands with so many signed bits."""

    shape: tuple[int, int, int, int]
    bits: tuple[int, int]

    @functools.cached_property
    def primes(self) -> list[int]:
        products = itertools.accumulate(_PRIMES, int.__mul__)
        needed = self.shape[2] << sum(self.bits)
        return _PRIMES[: next(k for k, product in enumerate(products, 1) if product > needed)]

    @property
    def depth(self) -> int:
        """The length, padded."""
        return -(-self.shape[2] // LANES) * LANES

    def residues_shape(self, side: int) -> tuple[int, ...]:
        """Neighbouring terms share a 32-bit lane, and the right side comes in panels of columns."""
        batch, rows, _, columns = self.shape
        each = (-(-columns // _PANEL), self.depth // 2, _PANEL, 2) if side else (rows, self.depth)
        return batch, len(self.primes), *each

    def factor(self, side: int, prime: int) -> int:
        """The left side carries the inverses that the theorem needs."""
        return 1 if side else pow(math.prod(self.primes) // prime, -1, prime)

    def is_worthwhile(self, processor: Processor, width: int) -> bool:
        """By nanoseconds for each multiplication, as measured with AVX2, against digits."""
        _, rows, length, columns = self.shape
        digits = -(-width // 26)
        own = len(self.primes) * (0.015 + 0.6 / rows + 0.55 / columns + 0.3 / length)
        is_small = max(math.prod(self.residues_shape(side)) for side in (0, 1)) < 2**28
        has_no_better = "avx2" in processor.features and "avx512ifma" not in processor.features
        return width > 64 and own < digits * (digits + 1) / 33 and is_small and has_no_better


@dataclass(frozen=True)
class Residues(Kernel):
    """Of one side, as the 16-bit integers nearest to zero. The right side is padded with zeros."""

    layout: Layout
    side: int
    itemsize: int

    @property
    def extents(self) -> Sequence[Extent]:
        batch, rows, length, columns = self.layout.shape
        count = math.prod(self.layout.residues_shape(self.side))
        source = Extent(batch * length * (columns if self.side else rows), self.itemsize)
        return source, Extent(count, 2, True)

    def reference(self, operands: Sequence[Array]) -> None:
        layout, (batch, rows, length, columns) = self.layout, self.layout.shape
        half, shape = 2 ** (layout.bits[self.side] - 1), layout.residues_shape(self.side)
        values = (packing.to_integers(operands[0], self.itemsize) + half) % (2 * half) - half
        values = values.reshape(batch, 1, *((length, columns) if self.side else (rows, length)))
        planes = np.concatenate(
            [(values * layout.factor(self.side, p) + p // 2) % p - p // 2 for p in layout.primes], 1
        ).astype(np.int16)
        spare = (0, layout.depth - length)
        if self.side:
            planes = np.pad(planes, [(0, 0), (0, 0), spare, (0, -columns % _PANEL)])
            planes = planes.reshape(*shape[:2], -1, 2, shape[2], _PANEL).transpose(0, 1, 4, 2, 5, 3)
        else:
            planes = np.pad(planes, [(0, 0), (0, 0), (0, 0), spare])
        operands[1].view(np.int16)[:] = planes.reshape(-1)

    def tuned(self, processor: Processor) -> Native:
        layout, (batch, rows, length, columns) = self.layout, self.layout.shape
        bits, primes = layout.bits[self.side], layout.primes
        digits, constants = -(-bits // 32), list[float]()
        for prime in primes:
            weights = (-(2 ** (bits - 1)), *(2 ** (32 * k) for k in range(digits)))
            constants += [1 / prime, -prime]
            constants += [weight * layout.factor(self.side, prime) % prime for weight in weights]
        top = bits - 32 * (digits - 1)
        scalars = [len(primes), layout.depth, length, columns if self.side else rows]
        scalars += [2 ** (top - 1), 2**top - 1, *(bit_pattern(x, FLOAT64) for x in constants)]
        render = _render_right if self.side else _render_left
        address = jit.address_of(render, processor, self.itemsize, digits)
        units = batch * (-(-columns // _PANEL) if self.side else rows)
        return Native(address, scalars, units, self.extents[1].length / 3)


@dataclass(frozen=True)
class ResidueProduct(Kernel):
    layout: Layout
    itemsize: int

    @property
    def extents(self) -> Sequence[Extent]:
        batch, rows, _, columns = self.layout.shape
        sides = (Extent(math.prod(self.layout.residues_shape(side)), 2) for side in (0, 1))
        return *sides, Extent(batch * rows * columns, self.itemsize, True)

    def reference(self, operands: Sequence[Array]) -> None:
        layout, modulus = self.layout, math.prod(self.layout.primes)
        left, right = (operands[k].view(np.int16).reshape(layout.residues_shape(k)) for k in (0, 1))
        right = right.transpose(0, 1, 3, 5, 2, 4).reshape(*left.shape[:2], layout.depth, -1)
        sums = (left.astype(INT64) @ right[..., : layout.shape[3]]).astype(object)
        total = sum(sums[:, k] * (modulus // prime) for k, prime in enumerate(layout.primes))
        signed = (np.asarray(total) + modulus // 2) % modulus - modulus // 2
        operands[2][:] = packing.from_integers(signed, self.itemsize)

    def tuned(self, processor: Processor) -> Native:
        layout, (batch, rows, _, columns) = self.layout, self.layout.shape
        modulus, constants = math.prod(layout.primes), list[float]()
        for prime in -1, *layout.primes:  # The first row takes whole moduli away.
            constants += [
                prime,
                1 / prime,
                *(modulus // prime >> 32 * k & 2**32 - 1 for k in range(4)),
            ]
        down, across = -(-rows // _BLOCK_ROWS), -(-columns // _BLOCK_COLUMNS)
        scalars = [len(layout.primes), rows, layout.depth, columns, down, across]
        scalars += [bit_pattern(x, FLOAT64) for x in constants]
        address = jit.address_of(_render_product, processor, self.itemsize)
        cost = math.prod(layout.shape) * len(layout.primes) / 90
        return Native(address, scalars, batch * down * across, cost, uses_scratch=True)


def _multiply_add(a: Expr, b: Expr, c: Expr | float) -> Expr:
    return apply("multiply_add", a, b, c)


def _constants(code: Routine, first: Word, count: int) -> dict[Expr, str]:
    """A row of the table of floats among the words, each in all lanes."""
    addresses = (code.at("%words", first + k, 8) for k in range(count))
    vectors = (code.splat(code.do(f"load double, ptr {x}"), "double") for x in addresses)
    return {load(1, FLOAT64, k): vector for k, vector in enumerate(vectors)}


def _digits(code: Routine, address: str, itemsize: int, count: int) -> dict[Expr, str]:
    """Of eight elements, 32 bits each, as floats. Half the range is added, so none is negative."""
    leaves = {load(0, limb=k): x for k, x in enumerate(packing.load(code, address, itemsize))}
    limbs = wide.padded(tuple(leaves), 2)
    leaves |= {argument(k): code.splat(code.word(6 + k)) for k in (0, 1)}
    digits = [limbs[k // 2] >> 32 if k % 2 else limbs[k // 2] & 2**32 - 1 for k in range(count)]
    digits[-1] = (digits[-1] + argument(0)) & argument(1)
    anchor = constant(2.0**52, FLOAT64)
    trees = [bitcast(digit | anchor.value, FLOAT64) - anchor for digit in digits]
    return {load(2, FLOAT64, k): x for k, x in enumerate(llvm.render_trees(code, trees, leaves))}


def _residue(code: Routine, digits: dict[Expr, str], constants: dict[Expr, str]) -> str:
    """Every step is exact, since no sum passes 2^48."""
    inverse, minus_prime, total, *weights = constants
    for digit, weight in zip(digits, weights, strict=True):
        total = _multiply_add(digit, weight, total)
    quotient = _multiply_add(total, inverse, _ANCHOR) - _ANCHOR
    residue = convert(_multiply_add(quotient, minus_prime, total), _INT32)
    return llvm.render_trees(code, [residue], digits | constants)[0]


def _render_left(processor: Processor, itemsize: int, count: int) -> str:
    """A unit of work is a row."""
    code = Routine(processor)
    primes, depth, length, rows = code.words(2, 4)
    with code.loop(code.begin, code.end) as units, code.loop(0, depth, LANES) as terms:
        address = code.at(code.pointer(0), units.index * length + terms.index, itemsize)
        digits = _digits(code, address, itemsize, count)
        first = (units.index // rows * primes * rows + units.index % rows) * depth + terms.index
        with code.loop(0, primes) as prime:
            constants = _constants(code, prime.index * (count + 3) + 8, count + 3)
            short = code.do(f"trunc <8 x i32> {_residue(code, digits, constants)} to <8 x i16>")
            target = code.at(code.pointer(1), first + prime.index * rows * depth, 2)
            code.effect(f"store <8 x i16> {short}, ptr {target}, align 1")
    return code.text()


def _render_right(processor: Processor, itemsize: int, count: int) -> str:
    """A unit of work is a panel."""
    code = Routine(processor)
    primes, depth, length, columns = code.words(2, 4)
    with code.loop(code.begin, code.end) as units:
        panels = (columns + (_PANEL - 1)) // _PANEL
        batch, panel = units.index // panels, units.index % panels
        with code.loop(0, depth, 2) as terms, code.loop(0, _PANEL, LANES) as lanes:
            pair, masks = [], []
            for term in terms.index, terms.index + 1:
                at = (batch * length + term.at_most(length - 1)) * columns + panel * _PANEL
                address = code.at(code.pointer(0), at + lanes.index, itemsize)
                pair.append(_digits(code, address, itemsize, count))
                is_live = code.do(f"sext i1 {code.do(f'icmp ult i64 {term}, {length}')} to i32")
                masks.append(code.splat(is_live, "i32"))
            first = ((batch * primes * panels + panel) * depth + terms.index) * _PANEL
            with code.loop(0, primes) as prime:
                constants = _constants(code, prime.index * (count + 3) + 8, count + 3)
                names = [*(_residue(code, digits, constants) for digits in pair), *masks]
                low, high, *live = leaves = [load(k, _INT32) for k in range(4)]
                both = (low & live[0] & 0xFFFF) | (high & live[1]) << 16
                (lane,) = llvm.render_trees(code, [both], dict(zip(leaves, names, strict=True)))
                at = first + lanes.index * 2 + prime.index * panels * depth * _PANEL
                code.effect(
                    f"store <8 x i32> {lane}, ptr {code.at(code.pointer(1), at, 2)}, align 1"
                )
    return code.text()


def _render_product(processor: Processor, itemsize: int) -> str:
    """A block's sums for one prime after another go to the scratch, and are then combined."""
    code = Routine(processor)
    primes, rows, depth, columns, down, across = code.words(3, 6)

    def sums_at(prime: Word, row: Word, column: Word) -> str:
        return code.at(code.scratch, (prime * _BLOCK_ROWS + row) * _BLOCK_COLUMNS + column, 4)

    with code.loop(code.begin, code.end) as units:
        batch, panels = units.index // (down * across), (columns + (_PANEL - 1)) // _PANEL
        top, height = block_span(units.index // across % down, _BLOCK_ROWS, rows)
        side, breadth = block_span(units.index % across, _BLOCK_COLUMNS, columns)
        with (
            code.loop(0, primes) as prime,
            code.loop(0, breadth, _PANEL) as column,
            code.loop(0, height, _TILE_ROWS) as row,
        ):
            plane = batch * primes + prime.index
            own = ((top + row.index + r).at_most(rows - 1) for r in range(_TILE_ROWS))
            lefts = [code.at(code.pointer(0), (plane * rows + each) * depth, 2) for each in own]
            right = code.at(
                code.pointer(1), (plane * panels * _PANEL + side + column.index) * depth, 2
            )
            for r, vector in _tile(code, lefts, right, depth, prime.index * 6 + 15):
                address = sums_at(prime.index, row.index + r // 2, column.index + r % 2 * LANES)
                code.effect(f"store <8 x i32> {vector}, ptr {address}")
        with code.loop(0, height) as row, code.loop(0, breadth, LANES) as column:
            with code.loop(0, primes, carried=["zeroinitializer"] * 5, kind=_DOUBLES) as prime:
                residue = code.do(
                    f"load <8 x i32>, ptr {sums_at(prime.index, row.index, column.index)}"
                )
                factor = code.do(f"sitofp <8 x i32> {residue} to {_DOUBLES}")
                prime.carried = _gathered(code, prime.carried, factor, prime.index * 6 + 16)
            moduli = code.do(
                f"call {_DOUBLES} @llvm.roundeven.v8f64({_DOUBLES} {prime.carried[0]})"
            )
            limbs = _limbs(code, _gathered(code, prime.carried, moduli, primes * 0 + 10)[1:])
            at = (batch * rows + top + row.index) * columns + side + column.index
            address = code.at(code.pointer(2), at, itemsize)
            store_some(code, address, itemsize, limbs, breadth - column.index)
    return code.text()


def _tile(
    code: Routine, lefts: Sequence[str], right: str, depth: Word, table: Word
) -> list[tuple[int, str]]:
    """The sums of a tile, two vectors a row, reduced after each slab so that they never wrap."""
    dot, zeros = best_dot(code.processor, 2), ["zeroinitializer"] * (2 * _TILE_ROWS)
    dot = dot._replace(lanes=LANES, instruction="pmaddwd" if dot.lanes >= LANES else "multiply")
    with code.loop(0, depth, _SLAB, zeros, dot.sums) as slab:
        end = (slab.index + _SLAB).at_most(depth)
        with code.loop(slab.index, end, 2, slab.carried, dot.sums) as terms:
            first = code.at(right, terms.index, 2 * _PANEL)
            rights = [
                code.do(f"load {dot.factors}, ptr {code.at(first, v, 32)}, align 1") for v in (0, 1)
            ]
            for r, left in enumerate(lefts):
                pair = code.do(f"load i32, ptr {code.at(left, terms.index, 2)}, align 1")
                copies = code.do(f"bitcast {dot.sums} {code.splat(pair, 'i32')} to {dot.factors}")
                for k, vector in enumerate(rights, 2 * r):
                    terms.carried[k] = dot.accumulate(code, terms.carried[k], copies, vector)
        constants = _constants(code, table, 2)
        prime, inverse = constants
        leaves = {load(0, _INT32, k): x for k, x in enumerate(terms.carried)}
        quotients = (
            convert(convert(x, _FLOAT32) * convert(inverse, _FLOAT32), _INT32) for x in leaves
        )
        trees = [x - q * convert(prime, _INT32) for x, q in zip(leaves, quotients, strict=True)]
        slab.carried = llvm.render_trees(code, trees, leaves | constants)
    return list(enumerate(slab.carried))


def _gathered(code: Routine, totals: Sequence[str], factor: str, table: Word) -> list[str]:
    """Add a multiple of a row: of a prime's inverse, and of the four digits of its cofactor."""
    constants, x = _constants(code, table, 5), load(0, FLOAT64)
    leaves = {load(2, FLOAT64, k): total for k, total in enumerate(totals)}
    trees = [_multiply_add(x, *pair) for pair in zip(constants, leaves, strict=True)]
    return llvm.render_trees(code, trees, {x: factor} | leaves | constants)


def _limbs(code: Routine, digits: Sequence[str]) -> list[str]:
    """From four signed digits of under 2^51, at places 32 bits apart."""
    leaves = {load(0, FLOAT64, k): digit for k, digit in enumerate(digits)}
    a, b, c, d = (bitcast(x + _ANCHOR, INT64) - bit_pattern(_ANCHOR, FLOAT64) for x in leaves)
    trees = [a + (b << 32), ((b + (a >> 32)) >> 32) + c + (d << 32)]
    return llvm.render_trees(code, [bitcast(tree, UINT64) for tree in trees], leaves)
