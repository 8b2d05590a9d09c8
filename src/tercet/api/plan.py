"""A computation traced and compiled for one set of shapes, dtypes and public arguments."""

from __future__ import annotations

import copy
import inspect
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tercet.api.inputs import Input
from tercet.compiler.pipeline import Compiled, compile_logical, without_collection
from tercet.frontend.primitives import record
from tercet.frontend.privacy import Keeping, share
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import Trace
from tercet.ir import nests
from tercet.ir.calls import Hole
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import Holders, Placement
from tercet.ir.types import Array
from tercet.runtime.forms import Form
from tercet.runtime.kept import Kept
from tercet.runtime.local import LocalParties
from tercet.vm.fibers import Progress
from tercet.vm.machine import Machine


@dataclass(frozen=True)
class _KeptResult:
    node: Node
    parts: dict[Holders, Hole]


class Plan:
    def __init__(
        self,
        function: Callable[..., Any],
        on: Placement,
        inputs: Mapping[str, Input],
        forms: Mapping[str, Form],
        call: inspect.BoundArguments,
        compiler: Callable[..., Compiled] = compile_logical,
    ) -> None:
        self.inputs, self.forms = inputs, forms
        self.trace = trace = Trace(on)
        with trace.active(), without_collection():
            for name, form in forms.items():
                call.arguments[name] = self._input(name, inputs[name], form)
            self._nest = nests.transform(self._output, function(*call.args, **call.kwargs))
        self.compiled = compiler(trace.program, list(trace.parties), trace.secure)
        self._idle: dict[str | None, list[Any]] = defaultdict(list)
        self._lock = threading.Lock()

    def _input(self, name: str, declared: Input, form: Form) -> Any:
        holders = self.trace.join(declared.owner)
        if form.encoding:
            return record("kept", (), (name, form.encoding), form.dtype, form.shape, holders)
        owner = holders or frozenset(declared.owner.names[:1])  # A sample, for a kept secret.
        value = record("input", (), (name, declared.bound), form.dtype, form.shape, owner)
        return value if holders else share(value)

    def _output(self, leaf: Any) -> Any:
        if isinstance(leaf, Keeping):
            return _KeptResult(
                leaf.value.node, {part.node.holders: self._output(part) for part in leaf.parts}
            )
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.node.is_secret:
            raise TraceError(
                "a secret cannot be returned; say who may see it, as in "
                f"`return tc.reveal(value, to={self.trace.on.names[0]})`",
                leaf.node.source,
            )
        self.trace.require_visible(leaf.node)
        self.trace.program.results.append(leaf.node)
        return Hole(len(self.trace.program.results) - 1)

    def results(self, outputs: Mapping[int, Array], run: str = "") -> Any:
        """In the function's own nesting, with None for those that are missing."""

        def result(leaf: Any) -> Any:
            if isinstance(leaf, _KeptResult):
                return self._kept(leaf, outputs, run)
            if not isinstance(leaf, Hole):
                return copy.copy(leaf)
            return outputs[leaf.position][()] if leaf.position in outputs else None

        return nests.transform(result, self._nest)

    def _kept(self, result: _KeptResult, outputs: Mapping[int, Array], run: str) -> Kept | None:
        node, placement = result.node, self.trace.secure
        parts = {at: outputs[x.position] for at, x in result.parts.items() if x.position in outputs}
        if not (parts and placement):
            return None
        form = Form(node.dtype, node.shape, self.compiled.circuit.kept[node])
        return Kept(f"{run}-{node.number}", placement.names, repr(placement.dtype), form, parts)

    def run_here(self, arrays: Mapping[str, Array], progress: Progress | None) -> Any:
        parties = self._borrow(None) or LocalParties(self.compiled)
        try:
            outputs = parties.run(arrays, progress)
        finally:
            self._idle[None].append(parties)
        return self.results(outputs, os.urandom(16).hex() if self.compiled.circuit.kept else "")

    @contextmanager
    def machine(self, party: str) -> Iterator[Machine]:
        with without_collection():
            machine = self._borrow(party) or Machine(self.compiled.program(party))
        try:
            yield machine
        finally:
            self._idle[party].append(machine)

    def _borrow(self, party: str | None) -> Any:
        """Memory and bound kernels serve run after run, but one thread at a time."""
        with self._lock:
            return self._idle[party].pop() if self._idle[party] else None
