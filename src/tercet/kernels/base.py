"""What the virtual machine needs to know about a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tercet.ir.types import Array
from tercet.native.processor import Processor
from tercet.native.threads import Native

WRITE_SLACK = 128  # A kernel may write this many bytes past an operand: one vector of elements.
READ_SLACK = 2048  # It may read this many.


class Extent(NamedTuple):
    """The operand that a kernel expects: at least `length` items of exactly `itemsize` bytes."""

    length: int
    itemsize: int
    is_written: bool = False


PythonKernel = Callable[[Sequence[Array]], None]


class Kernel(ABC):
    @property
    def overreach(self) -> int:
        """How many bytes it may read past an operand that holds clear values."""
        return READ_SLACK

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
