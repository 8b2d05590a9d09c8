"""Plan memory: storages that are never live together share it."""

import bisect
import itertools
from collections import defaultdict

from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.kernels.copying import Copy
from tercet.vm.bytecode import Apply, Block, Buffer, Exchange, Instruction, Program, Require, Run
from tercet.vm.loans import lendable


def allocate(program: Program) -> None:
    lives = _Lives(program)
    sizes = [-(-(size + WRITE_SLACK) // 64) * 64 for size in program.sizes]
    program.places = [0] * len(sizes)
    end = 0
    for storage in sorted(lives.lasting):
        program.places[storage], end = end, end + sizes[storage]
    for spans in lives.regions:
        events = [
            (t, k, s)
            for s, span in spans.items()
            if s not in lives.lasting
            for k, t in enumerate(span)
        ]
        heap = _Heap(end)
        for _, is_end, storage in sorted(events):
            if is_end:
                heap.release(program.places[storage], sizes[storage])
            else:
                program.places[storage] = heap.take(sizes[storage])
        end = heap.end
    program.memory = max(end, *sizes) + READ_SLACK


def _buffers(step: Instruction) -> list[Buffer]:
    if isinstance(step, Apply):
        return list(step.operands)
    if isinstance(step, Exchange):
        return list(itertools.chain(*step.sends.values(), *step.receives.values()))
    if isinstance(step, Require):
        return [step.flags]
    return [step.condition] if step.condition else []


def _stacks(block: Block) -> list[int]:
    """The storages that gain a row in each pass."""
    steps = [step for step in block.instructions if isinstance(step, Apply)]
    return [
        step.operands[1].storage
        for step in steps
        if isinstance(step.kernel, Copy) and step.kernel.steps and step.kernel.steps[1]
    ]


class _Lives:
    """The first and last use of each storage. The main block and each function has a region."""

    def __init__(self, program: Program) -> None:
        kept = [
            *program.keys.values(),
            *program.zeroed,
            *lendable(program),  # A caller's array stands in, so their own pages stay untouched.
            *(buffer for buffer, _ in program.constants),
        ]
        self.lasting = {buffer.storage for buffer in kept}
        self.regions: list[dict[int, list[int]]] = []
        self._functions: set[Block] = set()
        self._loops: list[tuple[dict[int, list[int]], int, int, set[int]]] = []
        self._clock = itertools.count(1)
        main = self._region(program.main)
        for tensor in program.inputs.values():
            main.setdefault(tensor.buffer.storage, [0, 0])[0] = 0
        for tensor in program.outputs.values():
            main.setdefault(tensor.buffer.storage, [0, 0])[1] = next(self._clock)
        for spans, start, end, touched in self._loops:
            for span in (spans[storage] for storage in touched):
                if span[0] < start or span[1] > end:  # It is needed from one pass to the next.
                    span[:] = min(span[0], start), max(span[1], end)
        regions = defaultdict(list)
        for spans in self.regions:
            for storage in spans:
                regions[storage].append(spans)
        self.lasting.update(storage for storage, found in regions.items() if len(found) > 1)

    def _region(self, block: Block) -> dict[int, list[int]]:
        spans: dict[int, list[int]] = {}
        self.regions.append(spans)
        self._walk(block, spans)
        return spans

    def _walk(self, block: Block, spans: dict[int, list[int]]) -> set[int]:
        self.lasting.update((block.index.storage, block.counter.storage))
        touched: set[int] = set()
        for step in block.instructions:
            now = next(self._clock)
            for buffer in _buffers(step):
                spans.setdefault(buffer.storage, [now, now])[1] = now
                touched.add(buffer.storage)
            if isinstance(step, Run) and not step.block.is_function:
                inside = self._walk(step.block, spans)
                self._loops.append((spans, now, end := next(self._clock), inside))
                for storage in _stacks(step.block):  # Even if nothing reads them afterwards.
                    spans[storage] = [now, end]
                touched |= inside
            elif isinstance(step, Run) and step.block not in self._functions:
                self._functions.add(step.block)
                self._region(step.block)
        return touched


class _Heap:
    """Best fit, with neighbouring gaps merged."""

    def __init__(self, start: int) -> None:
        self.end = start
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order.

    def take(self, size: int) -> int:
        fitting = [
            (end - start, k) for k, (start, end) in enumerate(self._gaps) if end - start >= size
        ]
        if fitting:
            _, position = min(fitting)
            start, end = self._gaps[position]
            self._gaps[position : position + 1] = (
                [(start + size, end)] if start + size < end else []
            )
            return start
        start = self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.end else self.end
        self.end = start + size
        return start

    def release(self, start: int, size: int) -> None:
        end = start + size
        first = last = bisect.bisect(self._gaps, (start, end))
        if first and self._gaps[first - 1][1] == start:
            first, start = first - 1, self._gaps[first - 1][0]
        if last < len(self._gaps) and self._gaps[last][0] == end:
            last, end = last + 1, self._gaps[last][1]
        self._gaps[first:last] = [(start, end)]
