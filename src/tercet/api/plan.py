"""A computation traced and compiled for one set of shapes, dtypes and public arguments."""

import inspect
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from tercet.api.inputs import Input, name_of, tracing_bundle
from tercet.api.results import Results
from tercet.compiler.pipeline import Compiled, compile_logical, without_collection
from tercet.frontend.primitives import record
from tercet.frontend.privacy import share
from tercet.frontend.sizes import StageEnd
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import DISCLOSING, Trace
from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Placement
from tercet.ir.source import NOWHERE
from tercet.ir.types import Array
from tercet.runtime.forms import AnyForm, BundleForm
from tercet.runtime.local import LocalParties
from tercet.vm.fibers import Progress
from tercet.vm.machine import Machine


class Stage(NamedTuple):
    """The sizes that are known so far, and the plan that was traced with placeholders."""

    sizes: tuple[int, ...]
    outline: Plan


class Plan:
    def __init__(
        self,
        function: Callable[..., Any],
        on: Placement,
        inputs: Mapping[str, Input],
        forms: Mapping[str, AnyForm],
        call: inspect.BoundArguments,
        stage: Stage | None = None,
        compiler: Callable[..., Compiled] = compile_logical,
    ) -> None:
        """Without a `stage`, sizes that depend on data get placeholders."""
        self.inputs, self.forms = inputs, forms
        self.descriptions: dict[str, str] = {}  # Of the inputs that are bundles.
        self.largest_size: int | None = None  # If its one result is the next size.
        self.trace = trace = Trace(on, stage.sizes if stage else None)
        trace.parties = dict.fromkeys(stage.outline.trace.parties if stage else on.names)
        call = inspect.BoundArguments(call.signature, call.arguments.copy())
        with trace.active(), without_collection():
            for name, form in forms.items():
                call.arguments[name] = self._input(name, inputs[name], form, call.arguments[name])
            try:
                result = function(*call.args, **call.kwargs)
            except StageEnd as end:
                result, self.largest_size = Tensor(end.size), end.most
            self._results = Results(trace, result)
        if stage:
            self._require_disclosures_of(stage.outline)
        else:  # So that `explain` has them.
            trace.program.results += [size for size, _ in trace.sizes.values()]
        self._compiler = compiler
        self._compiled: Compiled | None = None
        self._idle: dict[str | None, list[Any]] = defaultdict(list)
        self._lock = threading.Lock()

    @property
    def compiled(self) -> Compiled:
        """At first use, since a run in one process has none for a plan with placeholders."""
        if self._compiled is None:
            with self._lock:
                args = self.trace.program, list(self.trace.parties), self.trace.secure
                self._compiled = self._compiled or self._compiler(*args)
        return self._compiled

    def _disclosures(self) -> list[tuple[Any, ...]]:
        nodes = (node for graph in self.trace.program.graphs() for node in graph.nodes)
        found = sorted((x for x in nodes if x.op in DISCLOSING), key=lambda x: x.number)
        return [(x.op, x.holders, x.source, x.dtype, len(x.shape)) for x in found]

    def _require_disclosures_of(self, outline: Plan) -> None:
        own, promised = self._disclosures(), outline._disclosures()
        if own != (promised if self.largest_size is None else promised[: len(own)]):
            raise TraceError(
                "with the real sizes, this job would disclose other things than `explain` showed; "
                "what it reveals must not depend on the size of a join or a selection",
                next((x[2] for x in own if x not in promised), NOWHERE),
            )

    def _input(self, name: str, declared: Input, form: AnyForm, value: Any) -> Any:
        holders = self.trace.join(declared.owner)
        if isinstance(form, BundleForm):
            return self._bundle(name, declared, form, value)
        if isinstance(declared.bound, Mapping):
            raise InputError(f"the input {name!r} is an array, so its bound is one number")
        if form.encoding:
            return record("kept", (), (name, form.encoding), form.dtype, form.shape, holders)
        owner = holders or frozenset(declared.owner.names[:1])  # A sample, for a kept secret.
        value = record("input", (), (name, declared.bound), form.dtype, form.shape, owner)
        return value if holders else share(value)

    def _bundle(self, name: str, declared: Input, form: BundleForm, value: Any) -> Any:
        bundle = tracing_bundle(name, form, value)
        self.descriptions[name] = bundle.description()
        if isinstance(declared.bound, Mapping) and (
            unknown := declared.bound.keys() - dict(form.parts).keys()
        ):
            raise InputError(f"a bound names {min(unknown)!r}, which the input {name!r} lacks")
        tensors = {}
        for part, (dtype, shape, _) in form.parts:
            params = name_of(name, part), bundle.bound_of(part, declared.bound)
            tensors[part] = record("input", (), params, dtype, shape, declared.owner.holders)
        return bundle.traced(tensors)

    def results(self, outputs: Mapping[int, Array], run: str = "") -> Any:
        return self._results.filled(outputs, self.compiled.circuit.kept, run)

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
