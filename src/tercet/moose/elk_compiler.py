"""Moose's compiler, of which only the check of a program is left: Tercet lowers at the run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tercet.ir.errors import InputError
from tercet.moose.computation.computation import Computation
from tercet.moose.computation.utils import deserialize_computation, serialize_computation
from tercet.moose.edsl.tracer import AbstractComputation, trace
from tercet.moose.errors import EvaluationError
from tercet.moose.text import SIZE_LIMIT, read, write
from tercet.runtime.private_files import write_private

Passes = Sequence[str] | None
_PASSES = (
    "typing", "deprecatedShape", "lowering", "prune", "networking", "toposort", "wellformed",
    "print", "dump",
)  # fmt: skip


@dataclass(frozen=True)
class MooseComputation:
    """Always the logical program, whatever passes were asked for."""

    logical: Computation

    @classmethod
    def from_bytes(cls, b: bytes) -> MooseComputation:
        return cls(deserialize_computation(bytes(b)))

    @classmethod
    def from_textual(cls, text: str) -> MooseComputation:
        return cls(read(text))

    @classmethod
    def from_disk(cls, path: str | os.PathLike[str]) -> MooseComputation:
        try:
            with open(path, "rb") as stream:
                data = stream.read(SIZE_LIMIT + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        return cls(deserialize_computation(data, os.fspath(path)))

    def to_bytes(self) -> bytes:
        return serialize_computation(self.logical)

    def to_textual(self) -> str:
        return write(self.logical)

    def to_disk(self, path: str | os.PathLike[str]) -> None:
        def store(stream: BinaryIO) -> None:
            stream.write(self.to_bytes())

        write_private(Path(path), store)


def compile_computation(computation: bytes, passes: Passes = None) -> MooseComputation:
    return compiled(deserialize_computation(computation), passes)


def trace_and_compile(
    abstract_computation: AbstractComputation, compiler_passes: Passes = None
) -> MooseComputation:
    return compiled(trace(abstract_computation), compiler_passes)


def compiled(logical: Computation, passes: Passes) -> MooseComputation:
    if unknown := [name for name in passes or () if name not in _PASSES]:
        raise EvaluationError(f"there is no pass {unknown[0]!r}; Moose has: {', '.join(_PASSES)}")
    if "dump" in (passes or ()):
        print(write(logical), end="")
    return MooseComputation(logical)
