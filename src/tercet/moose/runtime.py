"""Moose's runtimes: all hosts in this process, or workers elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tercet as tc
from tercet.ir.types import Array
from tercet.moose import text
from tercet.moose.computation.computation import Computation
from tercet.moose.current_runtime import Runtime, get_current_runtime, set_current_runtime
from tercet.moose.edsl.tracer import as_traced
from tercet.moose.elk_compiler import MooseComputation, Passes, compiled
from tercet.moose.errors import BadValueError, EvaluationError, as_evaluation_errors
from tercet.moose.job import MooseJob
from tercet.moose.remote import GrpcMooseRuntime

__all__ = ["GrpcMooseRuntime", "LocalMooseRuntime", "get_current_runtime", "set_current_runtime"]

Arguments = Mapping[str, Any] | None
_JOBS_KEPT = 8


class LocalMooseRuntime(Runtime):
    """Runs the real protocol. Each identity has a storage, which outlives the runs."""

    def __init__(
        self, identities: Sequence[str], storage_mapping: dict[str, dict[str, Any]] | None = None
    ) -> None:
        storage_mapping = {} if storage_mapping is None else storage_mapping
        if unknown := [name for name in storage_mapping if name not in identities]:
            raise BadValueError(f"storage_mapping has {unknown[0]!r}, which is no identity")
        self._storage: dict[str, dict[str, Any]] = {name: {} for name in identities}
        self._jobs: dict[str, MooseJob] = {}
        for name in identities:
            for key, value in storage_mapping.setdefault(name, {}).items():
                self.write_value_to_storage(name, key, value)

    def evaluate_computation(
        self, computation: Any, arguments: Arguments = None, compiler_passes: Passes = None
    ) -> dict[str, Array]:
        return self.evaluate_compiled(compiled(as_traced(computation), compiler_passes), arguments)

    def evaluate_compiled(
        self, comp_bin: MooseComputation, arguments: Arguments = None
    ) -> dict[str, Array]:
        if not isinstance(comp_bin, MooseComputation):
            raise BadValueError(f"expected a MooseComputation, not {type(comp_bin).__name__}")
        with as_evaluation_errors():
            job, arguments = self._job(comp_bin.logical), arguments or {}
            keys = {name: stored.key.resolved(arguments) for name, stored in job.saves.items()}
            results = job.run(self._inputs(job, arguments))
        for name, stored in job.saves.items():
            self.write_value_to_storage(stored.host, keys[name], results[name])
        return job.outputs_in(results)

    def explain(self, computation: Any, arguments: Arguments = None) -> tc.Explanation:
        """Who learns what. Moose has no such call."""
        is_compiled = isinstance(computation, MooseComputation)
        program = computation.logical if is_compiled else as_traced(computation)
        with as_evaluation_errors():
            job = MooseJob(program)
            return job.explain(**self._inputs(job, arguments or {}))

    def read_value_from_storage(self, identity: str, key: str) -> Any:
        if key not in (storage := self._storage_of(identity)):
            raise EvaluationError(f"the storage of {identity} has no key {key!r}")
        return _copied(storage[key])

    def write_value_to_storage(self, identity: str, key: str, value: Any) -> None:
        self._storage_of(identity)[key] = _copied(value)

    def _storage_of(self, identity: str) -> dict[str, Any]:
        if identity not in self._storage:
            raise EvaluationError(f"{identity!r} is not one of {', '.join(self._storage)}")
        return self._storage[identity]

    def _job(self, program: Computation) -> MooseJob:
        """A function is traced at each call, as in Moose, but an equal program is compiled once."""
        job = self._jobs.pop(text.digest(program), None) or MooseJob(program)
        self._jobs[job.digest] = job
        if len(self._jobs) > _JOBS_KEPT:
            del self._jobs[next(iter(self._jobs))]
        return job

    def _inputs(self, job: MooseJob, arguments: Mapping[str, Any]) -> dict[str, Any]:
        for role in job.roles:
            self._storage_of(role)
        inputs = {name: argument.value(arguments) for name, argument in job.arguments.items()}
        for name, (host, key, query) in job.loads.items():
            if query.resolved(arguments):
                raise EvaluationError("Load takes no query")
            inputs[name] = self.read_value_from_storage(host, key.resolved(arguments))
        return inputs


def _copied(value: Any) -> Any:
    return value if isinstance(value, str) else np.array(value)
