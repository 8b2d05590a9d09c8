"""One party's program: kernel calls on planned buffers, between exchanges of messages."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.disclosures import Check
from tercet.ir.placements import Holders
from tercet.ir.types import Array, Shape
from tercet.kernels.base import Kernel


class Buffer(NamedTuple):
    """Items within one storage. `Program.places` says where in memory that lies."""

    storage: int
    length: int
    itemsize: int
    first: int = 0

    @property
    def size(self) -> int:
        return self.length * self.itemsize


class Apply(NamedTuple):
    kernel: Kernel
    operands: tuple[Buffer, ...]


class Exchange(NamedTuple):
    """One round: a frame to and from each peer. Every party has one for every round."""

    sends: dict[str, list[Buffer]]
    receives: dict[str, list[Buffer]]


class Require(NamedTuple):
    """Stop the run if a word of flags says that its check failed. None is the guards' verdict."""

    flags: Buffer
    check: Check | None


class Run(NamedTuple):
    """Run a block some times, counting in its index. A call is one pass.

    Pass i draws from the streams at the caller's counter + offset + i * block.span. With a
    `condition`, a byte that the block may change, the passes end as soon as that is zero.
    """

    block: Block
    passes: int
    offset: int
    condition: Buffer | None = None


Instruction = Apply | Exchange | Require | Run


@dataclass(eq=False)
class Block:
    """The main program, a function or a loop body."""

    index: Buffer
    counter: Buffer  # The first AES block that this pass may use.
    span: int  # How many it may use.
    is_function: bool = False
    instructions: list[Instruction] = field(default_factory=list)


class Tensor(NamedTuple):
    buffer: Buffer
    dtype: np.dtype[Any]
    shape: Shape


class KeyName(NamedTuple):
    """A key is fresh for each run. Masks and digests never share one."""

    holders: Holders
    purpose: str = "masks"

    def __repr__(self) -> str:
        return f"{self.purpose}({', '.join(sorted(self.holders))})"


@dataclass(eq=False)
class Program:
    party: str
    main: Block
    sizes: list[int]  # Of each storage, in bytes.
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[int, Tensor] = field(default_factory=dict)
    keys: dict[KeyName, Buffer] = field(default_factory=dict)
    constants: list[tuple[Buffer, Array]] = field(default_factory=list)
    zeroed: list[Buffer] = field(default_factory=list)  # Flags and digests, cleared for each run.
    digests: Buffer | None = None  # One for each guard.
    places: list[int] = field(default_factory=list)  # Of each storage, in bytes.
    memory: int = 0
