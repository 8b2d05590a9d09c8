"""Let kernels read a caller's large inputs and write its results in place, without a copy."""

from dataclasses import dataclass, field

import numpy as np

from tercet.ir.types import Array
from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.vm.bytecode import Buffer, Program

_WORTH_A_LOAN = 2**17  # Bytes. Fewer are copied sooner than the kernels are pointed at them.
_PAGE = 4096


def lendable(program: Program) -> list[Buffer]:
    """The inputs and results that are large, fill their storage, and are nothing else too."""
    inputs = [tensor.buffer for tensor in program.inputs.values()]
    results = [tensor.buffer for tensor in program.outputs.values()]
    fixed = {x.storage for x in inputs} & {x.storage for x in results}
    fixed.update(buffer.storage for buffer, _ in program.constants)
    return [
        x
        for x in (*inputs, *results)
        if _WORTH_A_LOAN <= x.size == program.sizes[x.storage] and x.storage not in fixed
    ]


@dataclass
class Loan:
    """Every operand that lies in one storage, so that all can be pointed at other memory."""

    home: Array  # The storage's own bytes.
    address: int
    overreach: int = 0  # How far its kernels may read past its end.
    _words: list[tuple[Array, int, int]] = field(default_factory=list)
    _arrays: list[tuple[list[Array], int, slice]] = field(default_factory=list)

    def follow_address(self, words: Array, position: int, buffer: Buffer) -> None:
        self._words.append((words, position, buffer.first * buffer.itemsize))

    def follow_array(self, operands: list[Array], position: int, buffer: Buffer) -> None:
        start = buffer.first * buffer.itemsize
        self._arrays.append((operands, position, slice(start, start + operands[position].size)))

    def read_from(self, array: Array) -> bool:
        """Whether the array can serve. A stray read is harmless within its last page."""
        if not array.flags.c_contiguous or array.nbytes != self.home.size:
            return False
        data = array.reshape(-1).view(np.uint8)
        address = data.ctypes.data
        if (address + data.size - 1) % _PAGE + self.overreach >= _PAGE:
            return False
        self._point(data, address)
        return True

    def write_to_new(self) -> Array:
        memory = np.empty(self.home.size + 64 + WRITE_SLACK + READ_SLACK, np.uint8)
        address = memory.ctypes.data
        data = memory[-address % 64 :][: self.home.size]
        self._point(data, address + -address % 64)
        return data

    def end(self) -> None:
        self._point(self.home, self.address)

    def _point(self, data: Array, address: int) -> None:
        for words, position, offset in self._words:
            words[position] = address + offset
        for operands, position, part in self._arrays:
            operands[position] = data[part]
