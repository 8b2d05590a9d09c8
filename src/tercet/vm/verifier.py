"""Check a program once, so that its kernels need check nothing."""

from __future__ import annotations

import bisect
import itertools

from tercet.ir.errors import BytecodeError
from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.kernels.copy import Copy
from tercet.kernels.elementwise import Elementwise
from tercet.vm.bytecode import Apply, Block, Buffer, Exchange, Program, Require, Run

_DEEPEST = 64


def verify(program: Program) -> None:
    """Raise `BytecodeError` unless types, sizes, bounds, aliasing and nonces are all in order."""
    _require(len(program.places) == len(program.sizes), "a storage has no place")
    for place, size in zip(program.places, program.sizes, strict=True):
        end = place + size + WRITE_SLACK + READ_SLACK
        _require(place >= 0 and size >= 0 and end <= program.memory, "a storage is out of bounds")
    _require(program.main.span < 2**64, "the random streams would repeat")
    _Verifier(program).verify()


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise BytecodeError(f"the bytecode is damaged: {fault}")


class _Verifier:
    """Follows which storages hold their values: writing one spoils all that it overlaps."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.spans: list[tuple[int, int, int]] = []  # (start, end, storage), sorted and disjoint.
        self.valid: set[int] = set()
        self.checked: set[Block] = set()

    def verify(self) -> None:
        program = self.program
        lasting = [buffer for buffer, _ in program.constants]
        given = [tensor.buffer for tensor in program.inputs.values()]
        for buffer in (*lasting, *given, *program.keys.values(), *program.zeroed):
            self.write(buffer)
        for buffer, data in program.constants:
            _require(data.nbytes == buffer.size, "a constant has the wrong size")
        self.block(program.main, 0)
        for buffer in (*lasting, *(tensor.buffer for tensor in program.outputs.values())):
            self.read(buffer)

    def block(self, block: Block, depth: int) -> None:
        _require(depth < _DEEPEST, "blocks nest too deeply")
        self.write(block.index)
        self.write(block.counter)
        if block not in self.checked:
            self.checked.add(block)
            self.forms(block)
        for step in block.instructions:
            if isinstance(step, Apply):
                pairs = list(zip(step.operands, step.kernel.extents, strict=True))
                for buffer, extent in pairs:
                    if extent.is_written:
                        self.write(buffer)
                for buffer, _ in pairs:  # After the writes, so that any overlap shows.
                    self.read(buffer)
            elif isinstance(step, Exchange):
                received = list(itertools.chain(*step.receives.values()))
                for buffer in received:
                    self.write(buffer)
                for buffer in itertools.chain(received, *step.sends.values()):
                    self.read(buffer)
            elif isinstance(step, Require):
                self.read(step.flags)
            else:
                for _ in range(min(step.passes, 2)):  # A second pass shows what the first spoils.
                    self.block(step.block, depth + 1)
                    self.read(block.counter)

    def forms(self, block: Block) -> None:
        """What does not depend on the state of memory."""
        drawn: set[tuple[int, int]] = set()
        runs: list[tuple[int, int]] = []
        for step in block.instructions:
            if isinstance(step, Apply):
                self.operands(step)
                if isinstance(step.kernel, Elementwise):
                    for slot, start, end in step.kernel.counters:
                        _require(step.operands[slot] == block.counter, "a nonce has the wrong base")
                        drawn.add((start, end))  # One draw may be computed in several kernels.
            elif isinstance(step, Run):
                _require(step.passes > 0, "a block is run a wrong number of times")
                runs.append((step.offset, step.offset + step.passes * step.block.span))
            elif isinstance(step, Require):
                _require(step.flags.size == 8, "flags are one word")
        ends = [
            0,
            *itertools.chain(*sorted(r for r in (*drawn, *runs) if r[0] != r[1])),
            block.span,
        ]
        _require(ends == sorted(ends), "two draws share a nonce")

    def operands(self, step: Apply) -> None:
        extents = step.kernel.extents
        _require(len(extents) == len(step.operands), "a kernel has the wrong number of operands")
        if isinstance(step.kernel, Copy):
            first = min(step.kernel.source.reach[0], step.kernel.target.reach[0])
            _require(first >= 0 and min(step.kernel.steps or (0,)) >= 0, "a view is out of bounds")
        pairs = list(zip(step.operands, extents, strict=True))
        read = {buffer.storage for buffer, extent in pairs if not extent.is_written}
        for buffer, extent in pairs:
            _require(buffer.itemsize == extent.itemsize, "an operand has the wrong type")
            _require(buffer.length >= extent.length, "an operand is too small")
            _require(not extent.is_written or buffer.storage not in read, "operands alias")

    def bounds(self, buffer: Buffer) -> None:
        sizes = self.program.sizes
        _require(0 <= buffer.storage < len(sizes), "a buffer has no storage")
        end = (buffer.first + buffer.length) * buffer.itemsize
        _require(min(buffer) >= 0 and end <= sizes[buffer.storage], "a buffer is out of bounds")

    def read(self, buffer: Buffer) -> None:
        self.bounds(buffer)
        _require(buffer.storage in self.valid, "a buffer is read while it holds no value")

    def write(self, buffer: Buffer) -> None:
        self.bounds(buffer)
        if (storage := buffer.storage) in self.valid:
            return
        start = self.program.places[storage]
        end = start + self.program.sizes[storage] + WRITE_SLACK
        first, last = bisect.bisect(self.spans, (start,)), bisect.bisect(self.spans, (end,))
        if first and self.spans[first - 1][1] > start:
            first -= 1
        self.valid.difference_update([spoiled for _, _, spoiled in self.spans[first:last]])
        self.spans[first:last] = [(start, end, storage)]
        self.valid.add(storage)
