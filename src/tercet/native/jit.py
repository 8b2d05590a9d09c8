"""From LLVM text to an address that can be called, through the kernel cache."""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tercet.native import cache
from tercet.native.processor import Processor

_lock = threading.Lock()
_addresses: dict[Hashable, int] = {}
_transcript: ContextVar[list[str] | None] = ContextVar("transcript", default=None)
# A child forked in the middle of a compile would inherit the lock, and half-changed LLVM state.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def address_of(render: Callable[..., str], processor: Processor, *structure: Hashable) -> int:
    """The routine that `render(processor, *structure)` writes. It stays loaded for good."""
    key = (render, processor, structure)
    if (texts := _transcript.get()) is not None:
        texts.append(render(processor, *structure))
    if (address := _addresses.get(key)) is None:
        with _lock:
            address = _addresses[key] = _load(render(processor, *structure), processor)
    return address


@contextmanager
def transcript() -> Iterator[list[str]]:
    """Collects the text of each routine that the block asks for."""
    texts: list[str] = []
    token = _transcript.set(texts)
    try:
        yield texts
    finally:
        _transcript.reset(token)


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file. The text is vectorised already, so no middle-end pass is run."""
    module = _llvm().parse_assembly(text)
    module.triple = processor.triple
    module.verify()
    return bytes(_machine(processor).emit_object(module))


def _load(text: str, processor: Processor) -> int:
    llvm = _llvm()
    target = (processor.triple, processor.name, processor.feature_text, llvm.llvm_version_info)
    name = "k" + hashlib.sha256(f"{target}{text}".encode()).hexdigest()
    engine = _engine(processor.triple)
    if address := engine.get_function_address(name):
        return int(address)
    if (code := cache.read(name)) is None:
        code = machine_code(text.replace("@routine(", f"@{name}("), processor)
        cache.write(name, code)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(name))


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@functools.cache
def _machine(processor: Processor) -> Any:
    target = _llvm().Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.feature_text, opt=1, jit=True)


@functools.cache
def _engine(triple: str) -> Any:
    llvm = _llvm()
    machine = llvm.Target.from_triple(triple).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
