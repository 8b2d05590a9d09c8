"""The interpreter: binds a verified program to memory and kernels once, and then only calls."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tercet.expr import aes
from tercet.expr.items import NOT_FINITE, REFUSED, SOME_GIVEN, SOME_KEPT
from tercet.ir.disclosures import Check
from tercet.ir.errors import RangeError
from tercet.ir.types import Array
from tercet.kernels.base import Kernel, PythonKernel
from tercet.kernels.elementwise import Elementwise
from tercet.native import jit
from tercet.native.processor import Processor, this_processor
from tercet.native.threads import Batch, Native, aligned
from tercet.vm import bytecode
from tercet.vm.bytecode import Apply, Block, Buffer, Exchange, KeyName, Program, Require, Tensor
from tercet.vm.effort import worth_compiling
from tercet.vm.loans import Loan, lendable
from tercet.vm.verifier import verify


class _NotFiniteError(RangeError):
    """A host would share NaN or infinity."""


class GuardError(RangeError):
    """The verdict on the guards was bad. It does not say which one failed."""


@dataclass(eq=False, slots=True)
class Round:
    """What a fiber yields: it goes on when these bytes have been sent and those received."""

    sends: dict[str, list[Array]]
    receives: dict[str, list[Array]]


@dataclass(slots=True)
class _Passes:
    block: Block
    steps: list[_Step]
    index: memoryview
    counter: memoryview
    count: int
    offset: int
    condition: memoryview | None


class _Call(NamedTuple):
    native: Native
    operands: Sequence[Buffer]


_Step = Callable[[], Any] | Round | _Passes


class Machine:
    """One party's memory and bound program. It serves one run at a time."""

    def __init__(
        self, program: Program, processor: Processor | None = None, *, tuned: bool = True
    ) -> None:
        verify(program)
        self.program, self._tuned = program, tuned
        self._processor = processor or this_processor()
        self._compiled = worth_compiling(program)
        self._memory = aligned(program.memory)
        self._start = self._memory.ctypes.data
        for buffer, data in program.constants:
            self.bytes_of(buffer)[:] = data.reshape(-1).view(np.uint8)
        self._batches: list[Batch] = []
        self._blocks: dict[Block, list[_Step]] = {}
        self._keys = {name: self.bytes_of(buffer) for name, buffer in program.keys.items()}
        self._zeroed = [self.bytes_of(buffer) for buffer in program.zeroed if buffer.size]
        self._outputs = {key: self._array(tensor) for key, tensor in program.outputs.items()}
        self._loans = {
            x.storage: Loan(self.bytes_of(x), self._address(x)) for x in lendable(program)
        }
        self._made: dict[int, Array] = {}  # By storage, the results that were written in place.
        self._main = self._passes(program.main, 1, 0)
        self._inputs = {
            name: (self._array(tensor), self._loans.get(tensor.buffer.storage))
            for name, tensor in program.inputs.items()
        }
        stored = {tensor.buffer.storage for tensor in program.outputs.values()}
        self._results = {storage: self._loans[storage] for storage in stored & self._loans.keys()}
        if program.keys and self._processor.aes != "openssl":
            expand = Native(jit.address_of(aes.render_key_schedule, self._processor), (), 1, 0)
            calls = [_Call(expand, [buffer]) for buffer in program.keys.values()]
            self._main.steps.insert(0, self._batch(calls))

    def fiber(self, inputs: Mapping[str, Array], keys: Mapping[KeyName, bytes]) -> Generator[Round]:
        """One run, which pauses at each round."""
        try:
            for name, (array, loan) in self._inputs.items():
                value = inputs[name]
                if not (loan and value.dtype == array.dtype and loan.read_from(value)):
                    array[...] = value
            self._made = {storage: loan.write_to_new() for storage, loan in self._results.items()}
            for data in self._zeroed:
                data[:] = 0
            for key, data in self._keys.items():
                data.data[: aes.KEY_BYTES] = keys[key]
            yield from self._run(self._main, 0)
        except _NotFiniteError as error:  # Only the owner sees this message.
            places = [x for name in self._inputs if (x := _first_gap(name, inputs[name]))]
            where = f". Counting from 0, the first: {'; '.join(places[:20])}" if places else ""
            raise RangeError(error.reason + where, error.source) from None
        finally:
            for data in self._keys.values():
                data[:] = 0
            for loan in self._loans.values():
                loan.end()

    def outputs(self, positions: Iterable[int]) -> dict[int, Array]:
        """Those of the last run, once."""
        made, self._made, results = self._made, {}, {}
        unclaimed = set(made)
        for position in positions:
            buffer, dtype, shape = self.program.outputs[position]
            if (data := made.get(buffer.storage)) is None:
                results[position] = self._outputs[position].copy()
                continue
            array = data[buffer.first * buffer.itemsize :][: buffer.size].view(dtype).reshape(shape)
            results[position] = array if buffer.storage in unclaimed else array.copy()
            unclaimed.discard(buffer.storage)
        return results

    def digests(self) -> Array:
        """Two words for each guard."""
        assert self.program.digests
        return self.bytes_of(self.program.digests).view(np.uint64).reshape(-1, 2)

    def bytes_of(self, buffer: Buffer) -> Array:
        start = self._address(buffer) - self._start
        return self._memory[start : start + buffer.size]

    def _run(self, passes: _Passes, counter: int) -> Iterator[Round]:
        for index in range(passes.count):
            if passes.condition is not None and not passes.condition[0]:
                return
            passes.index[0] = index
            passes.counter[0] = first = counter + passes.offset + index * passes.block.span
            for step in passes.steps:
                if isinstance(step, Round):
                    yield step
                elif isinstance(step, _Passes):
                    yield from self._run(step, first)
                else:
                    step()

    def _passes(
        self, block: Block, count: int, offset: int, condition: Buffer | None = None
    ) -> _Passes:
        if block not in self._blocks:
            steps: list[_Step] = []
            bound = (self._bind(instruction) for instruction in block.instructions)
            for is_native, group in itertools.groupby(bound, lambda step: isinstance(step, _Call)):
                members = list(group)
                steps += [self._batch(members)] if is_native else members
            self._blocks[block] = steps
        index, counter = (self.bytes_of(x).data.cast("Q") for x in (block.index, block.counter))
        flag = self.bytes_of(condition).data if condition else None
        return _Passes(block, self._blocks[block], index, counter, count, offset, flag)

    def _bind(self, step: bytecode.Instruction) -> Any:
        """A step, or a native call that can join a batch."""
        if isinstance(step, Apply):
            form = self._form(step.kernel)
            for _, _, loan in self._lent(step.operands):
                loan.overreach = max(loan.overreach, step.kernel.overreach)
            if isinstance(form, Native):
                return _Call(form, step.operands)
            pairs = zip(step.operands, step.kernel.extents, strict=True)
            operands = [self.bytes_of(x._replace(length=extent.length)) for x, extent in pairs]
            for position, buffer, loan in self._lent(step.operands):
                loan.follow_array(operands, position, buffer)
            return functools.partial(form, operands)
        if isinstance(step, Exchange):
            for buffer in itertools.chain(*step.sends.values(), *step.receives.values()):
                self._loans.pop(buffer.storage, None)  # Frames are bound to their addresses.
            sends, receives = (
                {peer: [self.bytes_of(x) for x in frame] for peer, frame in frames.items()}
                for frames in step
            )
            return Round(sends, receives)
        if isinstance(step, Require):
            return functools.partial(_require, self.bytes_of(step.flags).data.cast("Q"), step.check)
        return self._passes(*step)

    def _form(self, kernel: Kernel) -> Native | PythonKernel:
        if not self._tuned:
            return kernel.reference
        if isinstance(kernel, Elementwise):
            return kernel.tuned(self._processor, by_steps=kernel.recipe not in self._compiled)
        return kernel.tuned(self._processor)

    def _batch(self, calls: list[_Call]) -> Callable[[], Any]:
        batch = Batch([(native, list(map(self._address, operands))) for native, operands in calls])
        self._batches.append(batch)  # It owns the table that its `run` points into.
        for start, call in zip(batch.starts, calls, strict=True):
            for position, buffer, loan in self._lent(call.operands):
                loan.follow_address(batch.memory, start + position, buffer)
        return batch.run

    def _lent(self, operands: Sequence[Buffer]) -> list[tuple[int, Buffer, Loan]]:
        loans = self._loans
        return [(k, x, loans[x.storage]) for k, x in enumerate(operands) if x.storage in loans]

    def _address(self, buffer: Buffer) -> int:
        return self._start + self.program.places[buffer.storage] + buffer.first * buffer.itemsize

    def _array(self, tensor: Tensor) -> Array:
        return self.bytes_of(tensor.buffer).view(tensor.dtype).reshape(tensor.shape)


def _first_gap(name: str, values: Array) -> str | None:
    """Where the first NaN or infinity is. A table's column has the name `table[column]`."""
    if (is_finite := np.isfinite(values)).all():
        return None
    index = ", ".join(map(str, np.unravel_index(is_finite.argmin(), is_finite.shape)))
    whole, _, column = name.removesuffix("]").partition("[")
    if column and values.ndim == 1:
        return f"row {index} of the column {column!r} in {whole}"
    return f"{name}[{index}]" if index else name


def _require(word: memoryview, check: Check | None) -> None:
    flags = word[0]
    if check is None:
        if flags:
            raise GuardError(
                "a secret value left its range or its domain; explain() lists the guards, and "
                "check() on sample data finds the line"
            )
    elif flags & NOT_FINITE:
        raise _NotFiniteError(
            f"{check.subject} holds NaN or infinity, which cannot be shared; fill or drop such "
            "values first, with np.nan_to_num or a table's .fillna(...) or .dropna()",
            check.source,
        )
    elif flags & REFUSED:
        raise check.failure()
    elif flags & SOME_GIVEN and not flags & SOME_KEPT:
        raise RangeError(
            f"{check.subject} is so small that all of it would be shared as zero; rescale it, or "
            "give the placement a tc.fixed(...) with more fractional bits",
            check.source,
        )
