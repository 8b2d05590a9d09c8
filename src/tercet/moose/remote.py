"""Ask Tercet's workers for a Moose program that their operators have installed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.moose.computation.placements import HostPlacement
from tercet.moose.current_runtime import Runtime
from tercet.moose.edsl.tracer import as_traced
from tercet.moose.errors import as_evaluation_errors
from tercet.moose.job import MooseJob

if TYPE_CHECKING:
    from tercet.worker.client import Client

File = str | os.PathLike[str]


class GrpcMooseRuntime(Runtime):
    """`identities` gives each role's worker. The program itself is never sent, only its digest.

    Workers speak only mutual TLS, so this needs the `cluster` file and the name of a `caller`;
    TERCET_CLUSTER and TERCET_CALLER stand in for them. `job` picks among several installations.
    """

    def __init__(
        self,
        identities: Mapping[str | HostPlacement, str],
        *,
        cluster: File | None = None,
        caller: str | None = None,
        key: File | None = None,
        job: str | None = None,
    ) -> None:
        self._addresses = {x if isinstance(x, str) else x.name: at for x, at in identities.items()}
        self._cluster = cluster or os.environ.get("TERCET_CLUSTER")
        self._caller = caller or os.environ.get("TERCET_CALLER")
        self._key, self._job_name = key, job

    def evaluate_computation(
        self, computation: Any, arguments: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, int]]:
        """The outputs, and the microseconds that each worker took."""
        program = as_traced(computation)
        with as_evaluation_errors():
            job = MooseJob(program)
            inputs = _inputs_by_owner(job, arguments or {})
            with self._client(job) as client:
                run = client.prepare(self._installed(client, job))
                if closed := [x for x in job.outputs.values() if x not in run.sharing]:
                    raise InputError(
                        f"{closed[0]} gets an output, and would keep it; its operator must write "
                        f"results = true under this caller in {run.job}.toml"
                    )
                run.start({}, inputs)
                results = run.results()
                timings = {x.party: x.microseconds for x in client.status(run.job, run.name)}
        return job.outputs_in({x: results[at].get(x) for x, at in job.outputs.items()}), timings

    def _client(self, job: MooseJob) -> Client:
        if not (self._cluster and self._caller):
            raise InputError(
                "workers take only callers that they know: set TERCET_CLUSTER to the cluster file "
                "and TERCET_CALLER to a name from `tercet keygen`, or give cluster= and caller="
            )
        if absent := [role for role in job.roles if role not in self._addresses]:
            raise InputError(f"the identities have no address for {absent[0]}")
        try:
            from tercet.worker.client import Client
        except ImportError:
            raise InputError("this runtime needs gRPC: pip install 'tercet[worker]'") from None
        workers = {role: self._addresses[role] for role in job.roles}
        return Client(self._caller, self._cluster, key=self._key, workers=workers)

    def _installed(self, client: Client, job: MooseJob) -> str:
        found = client.installations(job.digest)
        if lacking := [role for role in job.roles if not found[role]]:
            raise InputError(_how_to_install(job, lacking, str(self._caller)))
        names = set.intersection(*map(set, found.values()))
        if len(names := names & {self._job_name} if self._job_name else names) != 1:
            listed = "; ".join(f"{role}: {', '.join(x)}" for role, x in found.items())
            raise InputError(
                f"the workers have this program under these names: {listed}. It needs one name "
                "that all of them use; if there are several, pick one with job="
            )
        return names.pop()


def _inputs_by_owner(job: MooseJob, arguments: Mapping[str, Any]) -> dict[str, dict[str, Array]]:
    for stored in (*job.loads.values(), *job.saves.values()):
        for text in stored.key, stored.query:
            if text.is_argument and text.content in arguments:
                raise InputError(
                    f"the argument {text.content!r} names a file of {stored.host}, and only that "
                    "worker's operator chooses those; leave it out"
                )
    inputs: dict[str, dict[str, Array]] = {role: {} for role in job.roles}
    for name, argument in job.arguments.items():
        if any(x in arguments for x in argument.names):  # Or else the operator's file serves.
            for owner in argument.owners:
                inputs[owner][name] = argument.value(arguments)
    return inputs


def _how_to_install(job: MooseJob, roles: list[str], caller: str) -> str:
    lines = [
        f"no job with this program is installed for {caller} at {', '.join(roles)}. Write it out "
        'with pm.trace_and_compile(computation).to_disk("NAME.moose"). Each operator reads it, '
        "puts it in the jobs folder beside this NAME.toml, and restarts the worker:"
    ]
    for role in roles:
        lines += ["", f"# At {role}", "version = 1", 'computation = "NAME.moose"']
        if files := [name for name, stored in job.loads.items() if stored.host == role]:
            lines += ["[inputs]", *(f'{name} = "FILE"' for name in files)]
        lines += [f'[callers."{caller}"]', f'certificate = "{caller}.crt"']
        if given := [f'"{name}"' for name, x in job.arguments.items() if role in x.owners]:
            lines.append(f"inputs = [{', '.join(given)}]")
        if role in job.outputs.values():
            lines.append("results = true")
    return "\n".join(lines)
