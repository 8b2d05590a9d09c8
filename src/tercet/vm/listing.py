"""Bytecode as text, and the LLVM text of its kernels."""

import dataclasses
from collections.abc import Iterable, Iterator

from tercet.kernels.base import Kernel
from tercet.kernels.elementwise import Elementwise
from tercet.native import jit
from tercet.native.processor import this_processor
from tercet.vm.bytecode import Apply, Block, Buffer, Exchange, Instruction, Program, Require, Run


def bytecode_text(program: Program) -> str:
    """A buffer reads s3[0:100]x8: in storage 3, items 0 to 100, of 8 bytes each."""
    names = {block: f"block{number}" for number, block in enumerate(_blocks(program.main))}
    lines = [f"{program.party}: {program.memory:,} bytes of memory"]
    lines += [f"  input {name} = {_buffer(x.buffer)}" for name, x in program.inputs.items()]
    lines += [f"  key {name} = {_buffer(x)}" for name, x in program.keys.items()]
    lines += [f"  result {k} = {_buffer(x.buffer)}" for k, x in program.outputs.items()]
    for block, name in names.items():
        lines += [f"  {name}:", *(f"    {_line(step, names)}" for step in block.instructions)]
    return "\n".join(lines)


def llvm_text(programs: Iterable[Program]) -> str:
    """Each routine once, for this processor. A call to NumPy has none."""
    routines: dict[str, str] = {}
    for block in (block for program in programs for block in _blocks(program.main)):
        for kernel in (step.kernel for step in block.instructions if isinstance(step, Apply)):
            with jit.transcript() as texts:
                kernel.tuned(this_processor())
            for text in texts:
                routines.setdefault(text, _kernel(kernel))
    return "\n\n".join(f"; {name}\n{text}" for text, name in routines.items())


def _blocks(block: Block) -> Iterator[Block]:
    yield block
    for called in dict.fromkeys(x.block for x in block.instructions if isinstance(x, Run)):
        yield from _blocks(called)


def _line(step: Instruction, names: dict[Block, str]) -> str:
    if isinstance(step, Apply):
        pairs = list(zip(step.operands, step.kernel.extents, strict=True))
        written = _buffers(x for x, extent in pairs if extent.is_written)
        read = _buffers(x for x, extent in pairs if not extent.is_written)
        return f"{written} = {_kernel(step.kernel)} of {read}"
    if isinstance(step, Exchange):
        frames = [f"to {peer} {_buffers(frame)}" for peer, frame in step.sends.items()]
        frames += [f"from {peer} {_buffers(frame)}" for peer, frame in step.receives.items()]
        return f"exchange {'; '.join(frames) or 'nothing'}"
    if isinstance(step, Require):
        return f"require {_buffer(step.flags)}: {step.check or 'the verdict on the guards'}"
    limit = f"while {_buffer(step.condition)}, up to " if step.condition else ""
    return f"run {names[step.block]} {limit}{step.passes:,} times"


def _kernel(kernel: Kernel) -> str:
    if isinstance(kernel, Elementwise):
        return f"Elementwise({kernel.count} elements, {len(kernel.recipe.items)} ops)"
    assert dataclasses.is_dataclass(kernel)
    shown = (getattr(kernel, x.name) for x in dataclasses.fields(kernel) if x.repr)
    return f"{type(kernel).__name__}({', '.join(map(str, shown))})"


def _buffers(buffers: Iterable[Buffer]) -> str:
    return ", ".join(map(_buffer, buffers)) or "nothing"


def _buffer(buffer: Buffer) -> str:
    return f"s{buffer.storage}[{buffer.first}:{buffer.first + buffer.length}]x{buffer.itemsize}"
