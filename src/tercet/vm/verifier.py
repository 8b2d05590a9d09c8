"""Check a program once, so that its kernels need check nothing."""

import bisect
import itertools
import math

from tercet.expr.aes import SCHEDULE_BYTES
from tercet.expr.loop import KEY
from tercet.expr.tree import in_order
from tercet.ir.errors import BytecodeError
from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.kernels.copying import Copy
from tercet.kernels.elementwise import Elementwise
from tercet.kernels.indexing import Index
from tercet.kernels.mapped import Mapped
from tercet.vm.bytecode import Apply, Block, Buffer, Exchange, Program, Require, Run

_DEEPEST = 64


def verify(program: Program) -> None:
    """Raise `BytecodeError` unless types, sizes, bounds, aliasing and nonces are all in order."""
    _require(len(program.places) == len(program.sizes), "a storage has no place")
    for place, size in zip(program.places, program.sizes, strict=True):
        end = place + size + WRITE_SLACK + READ_SLACK
        _require(place >= 0 and size >= 0 and end <= program.memory, "a storage is out of bounds")
        _require(place % 8 == 0, "a storage is misaligned")  # Flags and digests are atomic words.
    for buffer in program.keys.values():
        _require(buffer.size == SCHEDULE_BYTES, "a key has the wrong size")
    for buffer, dtype, shape in (*program.inputs.values(), *program.outputs.values()):
        _require(buffer.size == dtype.itemsize * math.prod(shape), "a tensor has the wrong size")
    _require(program.main.span < 2**64, "the random streams would repeat")
    _Verifier(program).verify()


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise BytecodeError(f"the bytecode is damaged: {fault}")


def _are_disjoint(buffers: list[Buffer]) -> bool:
    spans = sorted((x.storage, x.first * x.itemsize, x.size) for x in buffers)
    return all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in itertools.pairwise(spans))


def _is_silent(block: Block, depth: int = 0) -> bool:
    return depth < _DEEPEST and not any(
        isinstance(step, Exchange)
        or (isinstance(step, Run) and not _is_silent(step.block, depth + 1))
        for step in block.instructions
    )


class _Verifier:
    """Follows which storages hold their values: writing one spoils all that it overlaps."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.spans: list[tuple[int, int, int]] = []  # (start, end, storage), sorted and disjoint.
        self.missing: dict[int, int] = {}  # For each storage in place, the bytes yet to be written.
        fixed = (*program.keys.values(), *(buffer for buffer, _ in program.constants))
        fixed += tuple(x.buffer for x in program.inputs.values())  # A caller's array may stand in.
        self.fixed = {buffer.storage for buffer in fixed}  # Only the machine writes these.
        self.keys = set(program.keys.values())
        self.checked: set[Block] = set()

    def verify(self) -> None:
        program = self.program
        # Constants serve the next run, and keys are wiped before the results are taken.
        lasting = [*(buffer for buffer, _ in program.constants), *program.keys.values()]
        given = [tensor.buffer for tensor in program.inputs.values()]
        for buffer in (*lasting, *given, *program.zeroed):
            self.write(buffer)
        for buffer, data in program.constants:
            _require(data.nbytes == buffer.size, "a constant has the wrong size")
        self.block(program.main, 0)
        for buffer in (*lasting, *(tensor.buffer for tensor in program.outputs.values())):
            self.read(buffer)

    def block(self, block: Block, depth: int, is_repeat: bool = False) -> None:
        _require(depth < _DEEPEST, "blocks nest too deeply")
        self.write(block.index)
        self.write(block.counter)
        if block not in self.checked:
            self.checked.add(block)
            self.forms(block)
            for word in block.index, block.counter:  # An outer block would go on from this value.
                _require(word.storage not in self.fixed, "a counter has no storage of its own")
                self.fixed.add(word.storage)
        for step in block.instructions:
            if isinstance(step, Apply):
                self.apply(step, is_repeat)
            elif isinstance(step, Exchange):
                received = list(itertools.chain(*step.receives.values()))
                _require(_are_disjoint(received), "messages alias")
                sent = {buffer.storage for frame in step.sends.values() for buffer in frame}
                for buffer in received:
                    _require(buffer.storage not in sent, "messages alias")
                    self.change(buffer, buffer.size)
                for buffer in itertools.chain(received, *step.sends.values()):
                    self.read(buffer)
            elif isinstance(step, Require):
                self.read(step.flags)
            else:
                for k in range(min(step.passes, 2)):  # A second pass shows what the first spoils.
                    if step.condition:
                        self.read(step.condition)
                    self.block(step.block, depth + 1, is_repeat=k > 0)
                    self.read(block.counter)

    def apply(self, step: Apply, is_repeat: bool) -> None:
        kernel, times = step.kernel, 1
        if isinstance(kernel, Elementwise):
            for slot in kernel.recipe.folds:  # They add to what is there.
                self.read(step.operands[slot])
        elif isinstance(kernel, Copy) and kernel.steps and kernel.steps[1]:
            times = kernel.last + 1  # It stacks a row in each pass, and the earlier ones must last.
            if is_repeat:
                self.read(step.operands[1])
        pairs = list(zip(step.operands, kernel.extents, strict=True))
        for buffer, extent in pairs:
            if extent.is_written:
                items = times * kernel.target.size if isinstance(kernel, Copy) else extent.length
                self.change(buffer, items * buffer.itemsize)
        for buffer, extent in pairs:  # After the writes, so that any overlap shows.
            if extent.is_written:
                _require(buffer.storage in self.missing, "operands alias")
            else:
                self.read(buffer)

    def forms(self, block: Block) -> None:
        """What does not depend on the state of memory."""
        _require(block.index.size == block.counter.size == 8, "a counter is one word")
        drawn: set[tuple[int, int]] = set()  # Equal ones are one draw, made in several kernels.
        unique: list[tuple[int, int]] = []  # A digest that is made twice would cancel.
        for step in block.instructions:
            if isinstance(step, Apply):
                self.operands(step)
                if isinstance(step.kernel, Elementwise):
                    starts = [start for _, start, end, _ in step.kernel.counters if start != end]
                    _require(len(set(starts)) == len(starts), "two draws share a nonce")
                    for slot, start, end, is_digest in step.kernel.counters:
                        _require(step.operands[slot] == block.counter, "a nonce has the wrong base")
                        (unique.append if is_digest else drawn.add)((start, end))
            elif isinstance(step, Run):
                _require(step.passes > 0, "a block is run a wrong number of times")
                if step.condition:
                    _require(step.condition.size == 1, "a condition is one byte")
                    _require(_is_silent(step.block), "only this party would know of a round")
                unique.append((step.offset, step.offset + step.passes * step.block.span))
            elif isinstance(step, Require):
                _require(step.flags.size == 8, "flags are one word")
        stretches = sorted((start, end) for start, end in (*drawn, *unique) if start != end)
        ends = [0, *itertools.chain(*stretches), block.span]
        _require(ends == sorted(ends), "two draws share a nonce")

    def operands(self, step: Apply) -> None:
        extents = step.kernel.extents
        _require(len(extents) == len(step.operands), "a kernel has the wrong number of operands")
        for buffer in step.operands:
            self.bounds(buffer)
        if isinstance(kernel := step.kernel, Copy):
            firsts = kernel.source.reach[0], kernel.target.reach[0]
            _require(min(*firsts, *kernel.steps or (), kernel.last) >= 0, "a view is out of bounds")
            _require(kernel.source.shape == kernel.target.shape, "two views differ in shape")
        elif isinstance(kernel, Mapped):
            _require(all(x.reach[0] >= 0 for x in kernel.views), "a view is out of bounds")
            _require(
                all(x.shape == kernel.shape for x in kernel.views), "two views differ in shape"
            )
            loads = {(x.value[0], x.dtype) for x in in_order([kernel.tree]) if x.op == "load"}
            _require(loads <= set(enumerate(kernel.dtypes)), "an operand has the wrong type")
        elif isinstance(kernel, Index):
            _require(kernel.length > 0 or kernel.count == 0, "an index is out of bounds")
        elif isinstance(kernel, Elementwise):
            self.fused(kernel, step.operands)
        pairs = list(zip(step.operands, extents, strict=True))
        read = {buffer.storage for buffer, extent in pairs if not extent.is_written}
        for buffer, extent in pairs:
            _require(buffer.itemsize == extent.itemsize, "an operand has the wrong type")
            _require(buffer.length >= extent.length, "an operand is too small")
            _require(not extent.is_written or buffer.storage not in read, "operands alias")
        _require(_are_disjoint([x for x, extent in pairs if extent.is_written]), "operands alias")

    def fused(self, kernel: Elementwise, operands: tuple[Buffer, ...]) -> None:
        recipe = kernel.recipe
        _require(len(kernel.numbers) == sum(x.numbers for x in recipe.items), "a number is missing")
        for buffer, operand in zip(operands, recipe.operands, strict=True):
            _require(operand != KEY or buffer in self.keys, "a stream has no key")
        for slot in recipe.stores:
            buffer = operands[slot]
            end = (buffer.first + kernel.count) * buffer.itemsize
            is_last = end == self.program.sizes[buffer.storage]  # Only slack may follow it.
            _require(is_last, "a vector would spill into other values")

    def bounds(self, buffer: Buffer) -> None:
        sizes = self.program.sizes
        _require(0 <= buffer.storage < len(sizes), "a buffer has no storage")
        end = (buffer.first + buffer.length) * buffer.itemsize
        _require(min(buffer) >= 0 and end <= sizes[buffer.storage], "a buffer is out of bounds")

    def read(self, buffer: Buffer) -> None:
        self.bounds(buffer)
        _require(self.missing.get(buffer.storage, 1) <= 0, "a buffer is read while it has no value")

    def change(self, buffer: Buffer, size: int) -> None:
        """An instruction writes `size` bytes of the buffer."""
        is_free = buffer.storage not in self.fixed
        _require(is_free, "a key, an input, a constant or a counter is overwritten")
        self.write(buffer, size)

    def write(self, buffer: Buffer, size: int | None = None) -> None:
        self.bounds(buffer)
        if buffer.storage not in self.missing:
            self.occupy(buffer.storage)
        self.missing[buffer.storage] -= buffer.size if size is None else size

    def occupy(self, storage: int) -> None:
        start = self.program.places[storage]
        end = start + self.program.sizes[storage] + WRITE_SLACK
        first, last = bisect.bisect(self.spans, (start,)), bisect.bisect(self.spans, (end,))
        if first and self.spans[first - 1][1] > start:
            first -= 1
        for _, _, spoiled in self.spans[first:last]:
            del self.missing[spoiled]
        self.spans[first:last] = [(start, end, storage)]
        self.missing[storage] = self.program.sizes[storage]
