"""A fused loop: trees over the elements of some operands, and what to do with their values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tercet.expr.aes import SCHEDULE_BYTES
from tercet.expr.tree import Expr, from_rows, in_order
from tercet.ir.types import UINT64
from tercet.native.routine import LANES

Layout = Literal["dense", "bits", "single"]


class Operand(NamedTuple):
    """`dense` has an item for each element, `bits` a bit for each, and `single` one item."""

    layout: Layout
    itemsize: int

    def size(self, count: int) -> int:
        """In bytes, for a loop over `count` elements."""
        return {"dense": count, "bits": -(-count // 64), "single": 1}[self.layout] * self.itemsize


KEY, DIGEST = Operand("single", SCHEDULE_BYTES), Operand("single", 16)
COUNTER = FLAGS = Operand("single", 8)
INDEX = Expr("index", (), UINT64)


def load(slot: int, dtype: np.dtype[Any] = UINT64, limb: int = 0) -> Expr:
    """An operand's element. A 64-bit limb can be read from items of any size."""
    return Expr("load", (), dtype, (slot, limb))


def stream(key_slot: int, counter_slot: int, offset: Expr) -> Expr:
    """Element i is word i of the key's stream, from block counter + offset."""
    return Expr("stream", (load(counter_slot) + (INDEX >> 1) + offset,), UINT64, key_slot)


def positions(counter_slot: int, offset: Expr) -> Expr:
    """A position of its own for each element of a digest, from counter + offset."""
    return load(counter_slot) + INDEX + offset


def blocks_used(count: int, is_digest: bool) -> int:
    """How far a stream or a digest over `count` elements moves the counter."""
    return -(-count // LANES) * (LANES if is_digest else LANES // 2)


class Sink(NamedTuple):
    """`store` writes limbs; `flag` ORs words into one; `digest` XORs in (position, word)."""

    kind: Literal["store", "flag", "digest"]
    slot: int
    trees: tuple[Expr, ...]
    key_slot: int = -1


class Step(NamedTuple):
    op: str
    args: tuple[int, ...]
    dtype: np.dtype[Any]
    value: Any


@dataclass(frozen=True)
class Code:
    """All that the machine code of a loop depends on. Steps refer to earlier ones by position."""

    operands: tuple[Operand, ...]
    steps: tuple[Step, ...]
    sinks: tuple[tuple[str, int, tuple[int, ...], int], ...]
    lanes: int = LANES  # Ring elements, streams and folds come only eight to a vector.

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.operands, self.steps, self.sinks, self.lanes))

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def uses_aes(self) -> bool:
        return KEY in self.operands

    def trees(self) -> list[Expr]:
        """One for each step."""
        return from_rows(self.steps)

    @functools.cached_property
    def counters(self) -> list[tuple[int, int]]:
        """For each stream and then each digest: its counter's slot, and its offset's argument."""
        ends = [step.args[0] for step in self.steps if step.op == "stream"]
        ends += [trees[0] for kind, _, trees, _ in self.sinks if kind == "digest"]
        found = []
        for position in ends:
            base, offset = (self.steps[k] for k in self.steps[position].args)
            found.append((self.steps[base.args[0]].value[0], offset.value))
        return found


def linearise(
    operands: Sequence[Operand], sinks: Sequence[Sink], lanes: int = LANES
) -> tuple[Code, tuple[Any, ...]]:
    """Split a loop into its code and the values of its arguments."""
    steps: list[Step] = []
    arguments: list[int] = []
    numbers: dict[Expr, int] = {}
    for node in in_order(tree for sink in sinks for tree in sink.trees):
        value = node.value
        if node.op == "argument":
            value = len(arguments)
            arguments.append(node.value)
        numbers[node] = len(steps)
        steps.append(Step(node.op, tuple(numbers[arg] for arg in node.args), node.dtype, value))
    ends = tuple((s.kind, s.slot, tuple(numbers[t] for t in s.trees), s.key_slot) for s in sinks)
    return Code(tuple(operands), tuple(steps), ends, lanes), tuple(arguments)
