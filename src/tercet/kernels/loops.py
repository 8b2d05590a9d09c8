"""A loop over trees as a kernel, with machine code of its own."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.expr import aes, reference
from tercet.expr.llvm_loop import render_loop
from tercet.expr.loop import Code, Operand, Step
from tercet.ir.types import UINT64, Array
from tercet.kernels.base import Extent, Kernel, PythonKernel
from tercet.native import jit
from tercet.native.builtin import builtin
from tercet.native.processor import Processor
from tercet.native.routine import LANES
from tercet.native.threads import Native


@dataclass(frozen=True)
class Loop(Kernel):
    code: Code
    arguments: tuple[int, ...]
    count: int

    @property
    def extents(self) -> Sequence[Extent]:
        return extents_of(self.code.operands, {sink[1] for sink in self.code.sinks}, self.count)

    def reference(self, operands: Sequence[Array]) -> None:
        reference.run(self.code, self.arguments, self.count, operands)

    def tuned(self, processor: Processor) -> Native | PythonKernel:
        if self.code.uses_aes and processor.aes == "openssl":
            return _AroundOpenSSL(self, processor)
        weight = len(self.code.steps) + 10 * len(self.code.counters)
        scalars, cost = (self.count, *self.arguments), self.count * (0.2 + weight / 60)
        address = jit.address_of(render_loop, processor, self.code)
        return Native(address, scalars, -(-self.count // LANES), cost)


def extents_of(operands: Sequence[Operand], written: Container[int], count: int) -> list[Extent]:
    return [
        Extent(operand.size(count) // operand.itemsize, operand.itemsize, slot in written)
        for slot, operand in enumerate(operands)
    ]


class _AroundOpenSSL:
    """For a processor without AES: streams become inputs, and digested words become outputs."""

    def __init__(self, kernel: Loop, processor: Processor) -> None:
        self.kernel, code = kernel, kernel.code
        self.streams = [step for step in code.steps if step.op == "stream"]
        self.digests = [sink for sink in code.sinks if sink[0] == "digest"]
        extra = range(len(code.operands), len(code.operands) + len(self.streams + self.digests))
        slots = iter(extra)
        steps = tuple(
            Step("load", (), UINT64, (next(slots), 0)) if step.op == "stream" else step
            for step in code.steps
        )
        sinks = tuple(
            ("store", next(slots), sink[2][1:], -1) if sink[0] == "digest" else sink
            for sink in code.sinks
        )
        operands = (*code.operands, *(Operand("dense", 8) for _ in extra))
        address = jit.address_of(render_loop, processor, Code(operands, steps, sinks))
        self.routine = builtin(address)

    def __call__(self, operands: Sequence[Array]) -> None:
        count, padded = self.kernel.count, self.kernel.count + LANES

        def key(slot: int) -> bytes:
            return operands[slot][: aes.KEY_BYTES].tobytes()

        starts = (
            int(operands[slot].view(UINT64)[0]) + self.kernel.arguments[offset]
            for slot, offset in self.kernel.code.counters
        )
        streams = [aes.reference_stream(key(s.value), next(starts), padded) for s in self.streams]
        digested = [np.empty(padded, UINT64) for _ in self.digests]
        addresses = [array.ctypes.data for array in (*operands, *streams, *digested)]
        words = np.array([*addresses, count, *self.kernel.arguments], UINT64)
        self.routine(words.ctypes.data, 0, -(-count // LANES), 0)
        for (_, slot, _, key_slot), values in zip(self.digests, digested, strict=True):
            total = aes.reference_digest(key(key_slot), next(starts), values[:count])
            operands[slot].view(UINT64)[:] ^= total
