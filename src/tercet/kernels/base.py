"""What the virtual machine needs to know about a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tercet.expr.processor import Processor
from tercet.ir.types import Array

WRITE_SLACK = 128  # A kernel may write this many bytes past an operand: one vector of elements.
READ_SLACK = 2048  # It may read this many.
SCRATCH = 2**21  # Bytes of working memory for each thread, aligned to 64.


class Extent(NamedTuple):
    """The operand that a kernel expects: at least `length` items of exactly `itemsize` bytes."""

    length: int
    itemsize: int
    is_written: bool = False


class Native(NamedTuple):
    """A routine and its scalars. Its units of work can be done in any order, on any threads."""

    address: int
    scalars: Sequence[int]
    units: int
    cost: float  # Roughly, in nanoseconds; it only decides whether to use threads.
    uses_scratch: bool = False


PythonKernel = Callable[[Sequence[Array]], None]


class Kernel(ABC):
    @property
    @abstractmethod
    def extents(self) -> Sequence[Extent]:
        """One for each operand."""

    @abstractmethod
    def reference(self, operands: Sequence[Array]) -> None:
        """Do the work in plain NumPy. Operands are arrays of bytes."""

    def tuned(self, processor: Processor) -> Native | PythonKernel:
        """The fastest form for this processor, with the same result bit for bit."""
        return self.reference
