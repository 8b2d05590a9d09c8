"""Render a transform as a routine. A unit of work is one polynomial.

A pass does several stages in registers. The root pass spans the polynomial, and takes the stages
that are left over; the middle passes are all alike; the leaf pass has the stages within a vector.
Between passes the values lie in scratch memory, which is aligned, and they go depth first, so that
the lower passes find them in the first-level cache.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from tercet.expr.llvm import vector_type
from tercet.ir.types import UINT64
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.registers import Registers, full_lanes
from tercet.lattice.residues import Factor, Lazy, excess, named
from tercet.native.processor import Processor
from tercet.native.routine import Routine, Word

_CHUNK = 1024  # Elements that go through all their remaining passes together.


class Passes(NamedTuple):
    """All that a routine knows of the size."""

    lanes: int
    root: int  # Stages in the root pass,
    middle: int  # and in a middle one: as many as the registers hold the values and factors of.
    vectors: int  # How many the leaf pass takes at a time.

    @staticmethod
    def of(processor: Processor, n: int) -> Passes:
        lanes = min(full_lanes(processor), n // 2)
        middle, stages = 3 if lanes == 8 else 2, (n // lanes).bit_length() - 1
        return Passes(lanes, (stages - 1) % middle + 1, middle, min(n // lanes, 8))

    @property
    def leaf(self) -> int:
        return self.lanes.bit_length() - 1


def render(processor: Processor, butterflies: Butterflies, passes: Passes) -> str:
    """Operands: source, target, a word that grows if a value is unreduced, table and constants.

    The one scalar is log2 n. The target may be the source.
    """
    code = Routine(processor, passes.lanes)
    writer = _Writer(code, butterflies, passes)
    writer.registers.store(writer.excess, [0], [named("zeroinitializer")])
    with code.loop(code.begin, code.end) as polynomials:
        writer.transform(
            *(code.at(code.pointer(k), polynomials.index * writer.n, 8) for k in (0, 1))
        )
    vector = f"{vector_type(code, UINT64)} {writer.registers.load(writer.excess, 0).value}"
    total = code.do(f"call i64 @llvm.vector.reduce.or.v{code.lanes}i64({vector})")
    with code.rarely(code.do(f"icmp slt i64 {total}, 0")):
        code.do(f"atomicrmw add ptr {code.pointer(2)}, i64 1 monotonic")
    return code.text()


class _Writer:
    """Where a pass is given no source or no target, that is the scratch memory."""

    def __init__(self, code: Routine, butterflies: Butterflies, passes: Passes) -> None:
        self.code, self.butterflies, self.passes = code, butterflies, passes
        self.registers, self.dtype = Registers(code, 4), butterflies.system.dtype
        self.stages, self.excess = code.word(5), code.stack(64)
        self.one = Word(code, "1")
        self.n = self.one.apply("shl", self.stages)
        self.table = code.pointer(3), code.at(code.pointer(3), self.n, 8)

    def transform(self, source: str, target: str) -> None:
        code, passes, is_inverse = self.code, self.passes, self.butterflies.is_inverse
        if not is_inverse:
            self.spaced(self.one, self.stages, passes.root, source=source)
        chunk = self.n.at_most(_CHUNK)
        with code.loop(0, self.n, _CHUNK) as chunks:
            start, stop = chunks.index, chunks.index + chunk
            if not is_inverse:
                self.middle(start, stop)
            with code.loop(start, stop, passes.vectors * passes.lanes) as leaves:
                self.leaf(leaves.index, *((source, "") if is_inverse else ("", target)))
            if is_inverse:
                self.middle(start, stop)
        if is_inverse:
            self.spaced(self.one, self.stages, passes.root, target=target)

    def middle(self, start: Word, stop: Word) -> None:
        """The nodes that begin in a chunk, largest first; or, inverse, those that end in it."""
        code, passes, is_inverse = self.code, self.passes, self.butterflies.is_inverse
        highest = self.stages - passes.root
        with code.loop(0, highest - passes.leaf, passes.middle) as done:
            height = (
                done.index + passes.leaf + passes.middle if is_inverse else highest - done.index
            )
            first, last = (
                (self.n + edge) >> height if is_inverse else ((self.n + edge - 1) >> height) + 1
                for edge in (start, stop)
            )
            with code.loop(first, last) as nodes:
                self.spaced(nodes.index, height, passes.middle)

    def spaced(
        self, node: Word, height: Word, count: int, source: str = "", target: str = ""
    ) -> None:
        """The top `count` stages of a node of 2^height elements."""
        start, gap = node.apply("shl", height) - self.n, self.one.apply("shl", height - count)
        factors = {
            (depth, k): self.factor(node * 2**depth + k, self.code.lanes)
            for depth in range(count)
            for k in range(2**depth)
        }
        one_nth = self.factor(0, self.code.lanes) if target else None
        offsets = [gap * k for k in range(2**count)]
        with self.code.loop(start, start + gap, self.code.lanes) as vectors:
            indices = [vectors.index + offset for offset in offsets]
            values = self.read(source, indices)
            values = self.butterflies.stages(values, lambda *place: factors[place], one_nth)
            self.write(target, indices, values)

    def leaf(self, start: Word, source: str, target: str) -> None:
        """Before each stage, two vectors are dealt out so that partners share a lane."""
        lanes, bits = self.code.lanes, range(self.passes.leaf)
        indices = [start + k * lanes for k in range(self.passes.vectors)]
        values = self.read(source, indices)
        held = natural = list(range(2 * lanes))  # Which element each lane of a pair holds.
        for bit in bits if self.butterflies.is_inverse else reversed(bits):
            wanted = [k for side in (0, 1) for k in natural if k >> bit & 1 == side]
            values, held = self.dealt(values, [held.index(k) for k in wanted]), wanted
            first = (self.n + start) >> bit + 1
            for k in range(0, len(values), 2):
                w = self.factor(first + (k * lanes >> bit + 1), 2**bit)
                values[k : k + 2] = self.butterflies.one(
                    values[k], values[k + 1], w, is_shared=False
                )
        if not target:  # Only the sums need it, and they are about to mix with the products.
            values = [self.butterflies.system.within(x, self.butterflies.resting) for x in values]
        self.write(target, indices, self.dealt(values, [held.index(k) for k in natural]))

    def dealt(self, values: list[Lazy], picks: list[int]) -> list[Lazy]:
        code, kind = self.code, vector_type(self.code, self.dtype)
        names = self.registers.computed([x.tree for x in values])
        return [
            Lazy(
                named(code.shuffle(kind, names[k], names[k + 1], half), self.dtype),
                max(values[k].bound, values[k + 1].bound),
            )
            for k in range(0, len(values), 2)
            for half in (picks[: code.lanes], picks[code.lanes :])
        ]

    def factor(self, index: Word | int, each: int) -> Factor:
        return Factor(
            *(self.registers.load_repeated(x, index, self.dtype, each) for x in self.table)
        )

    def read(self, source: str, indices: Sequence[Word]) -> list[Lazy]:
        registers = self.registers
        if not source:
            resting = self.butterflies.resting
            return [
                Lazy(registers.load(self.code.scratch, k, self.dtype), resting) for k in indices
            ]
        words = [registers.load(source, k) for k in indices]
        seen = functools.reduce(operator.or_, map(excess, words))
        registers.store(self.excess, [0], [registers.load(self.excess, 0) | seen])
        return [self.butterflies.system.enter(x) for x in words]

    def write(self, target: str, indices: Sequence[Word], values: Sequence[Lazy]) -> None:
        trees = self.butterflies.stored(values, is_last=bool(target))
        self.registers.store(target or self.code.scratch, indices, trees)
