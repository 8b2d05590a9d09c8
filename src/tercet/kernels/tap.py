"""Hand a buffer to an observer in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tercet.expr import packing
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel


@dataclass(frozen=True)
class Tap(Kernel):
    """The observer gets a copy, as two 64-bit limbs for each element."""

    observer: Callable[[Array, Array], None]
    length: int
    itemsize: int

    @property
    def extents(self) -> Sequence[Extent]:
        return [Extent(self.length, self.itemsize)]

    def reference(self, operands: Sequence[Array]) -> None:
        low, *high = packing.unpack(operands[0], self.itemsize)
        self.observer(low, high[0] if high else low & 0)
