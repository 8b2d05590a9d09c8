"""A computation traced and compiled for one set of shapes, dtypes and public arguments."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tercet.api.inputs import Form, Input
from tercet.compiler.pipeline import Compiled, compile_logical, without_collection
from tercet.frontend.primitives import record
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import Trace
from tercet.ir import nests
from tercet.ir.calls import Hole
from tercet.ir.errors import TraceError
from tercet.ir.placements import Placement
from tercet.ir.types import Array
from tercet.runtime.local import LocalParties
from tercet.vm.fibers import Progress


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
            for name, (dtype, shape) in forms.items():
                holders = trace.join(inputs[name].owner)
                call.arguments[name] = record(
                    "input", (), (name, inputs[name].bound), dtype, shape, holders
                )
            self._nest = nests.transform(self._output, function(*call.args, **call.kwargs))
        self.compiled = compiler(trace.program, list(trace.parties), trace.replicated)
        self._idle: list[LocalParties] = []
        self._lock = threading.Lock()

    def _output(self, leaf: Any) -> Any:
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

    def results(self, outputs: Mapping[int, Array]) -> Any:
        """In the function's own nesting, with None for those that are missing."""

        def result(leaf: Any) -> Any:
            if not isinstance(leaf, Hole):
                return copy.copy(leaf)
            return outputs[leaf.position][()] if leaf.position in outputs else None

        return nests.transform(result, self._nest)

    def run_here(self, arrays: Mapping[str, Array], progress: Progress | None) -> Any:
        with self._lock:
            parties = self._idle.pop() if self._idle else None
        parties = parties or LocalParties(self.compiled)  # Other threads may be using the rest.
        try:
            return self.results(parties.run(arrays, progress))
        finally:
            self._idle.append(parties)
