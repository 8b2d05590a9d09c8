"""The jobs that an operator installed: one NAME.toml each, in format 1."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tercet.api.computation import Computation
from tercet.api.party import declared_parties
from tercet.ir.errors import InputError
from tercet.ir.placements import Replicated
from tercet.loading.inputs import is_stand_in, load_input
from tercet.loading.jobs import load_job, split_reference
from tercet.moose.job import MooseJob
from tercet.runtime.settings import allow_only, read_settings
from tercet.worker.credentials import read_certificate
from tercet.worker.protocol import JOB_NAME, Refusal
from tercet.worker.rules import Rule, read_rule

_VERSION = 1


@dataclass(frozen=True)
class Caller:
    name: str  # The operator's word for it. Only the certificate identifies it.
    certificate: bytes
    gets_results: bool
    inputs: tuple[str, ...] = ()  # Those of this party's that it may supply.

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.certificate).hexdigest()


@dataclass(frozen=True)
class Job:
    name: str
    party: str
    computation: Computation
    inputs: Mapping[str, Path]
    rules: Mapping[str, Rule]
    fixed: Mapping[str, Any]  # Arguments that have a value when the caller gives none.
    callers: Mapping[bytes, Caller]  # By certificate.

    @property
    def parties(self) -> list[str]:
        return sorted(declared_parties(self.computation))

    def admit(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """The public arguments of a run, if the operator allows what the caller asks for."""
        if forbidden := [name for name in asked if name not in self.rules]:
            allowed = ", ".join(self.rules) or "nothing"
            raise Refusal(f"a caller may not set {forbidden[0][:64]!r}; it may set: {allowed}")
        admitted = {name: self.rules[name].admit(name, value) for name, value in asked.items()}
        arguments = {**self.fixed, **admitted}
        if missing := [name for name in _required(self.computation) if name not in arguments]:
            raise Refusal(f"missing arguments: {' '.join(f'{name}=VALUE' for name in missing)}")
        return arguments

    def admit_inputs(self, caller: Caller, names: list[str]) -> None:
        """Those that a caller means to supply. Each of the others needs a file."""
        if forbidden := [name for name in names if name not in caller.inputs]:
            raise Refusal(
                f"this caller may not supply the input {forbidden[0][:64]!r}; the operator allows "
                "that by listing it in inputs = [...] under the caller",
                "PERMISSION_DENIED",
            )
        own = _owned(self.computation, self.party)
        if missing := [name for name in own if name not in (*names, *self.inputs)]:
            raise Refusal(f"the input {missing[0]!r} has no file here, and was not supplied")

    def runs_program(self, digest: Any) -> bool:
        return isinstance(self.computation, MooseJob) and self.computation.digest == digest

    def fetchable(self, results: Any) -> Any:
        job = self.computation
        return job.outputs_in(results) if isinstance(job, MooseJob) else results

    def read_inputs(self, supplied: Collection[str] = ()) -> dict[str, Any]:
        return {
            name: load_input(path, self.computation.inputs[name], self.party)[0]
            for name, path in self.inputs.items()
            if name not in supplied
        }


def load_jobs(folder: Path, party: str) -> dict[str, Job]:
    jobs = {}
    for path in sorted(folder.glob("[!.]*.toml")):
        try:
            jobs[path.stem] = _load(path, party)
        except InputError as error:
            raise InputError(f"{path}: {error.reason}", error.source) from None
    if not jobs:
        raise InputError(f"{folder} holds no jobs; install each as a file NAME.toml")
    return jobs


def _load(path: Path, party: str) -> Job:
    if not JOB_NAME.fullmatch(path.stem):
        raise InputError("a job's name has up to 64 letters, digits, dots, hyphens and underscores")
    settings = read_settings(path, _VERSION, ["computation", "inputs", "arguments", "callers"])
    reference, folder = settings.get("computation"), path.parent
    # Modules of one name in two folders would be mistaken for each other on import.
    if not isinstance(reference, str) or split_reference(reference)[0].parent != Path():
        raise InputError(
            'write computation = "FILE.py:FUNCTION" or "FILE.moose", with FILE in the jobs folder'
        )
    computation = load_job(str(folder / reference))
    inputs, arguments = _table(settings, "inputs"), _table(settings, "arguments")

    owned = _owned(computation, party)
    own = [name for name in computation.inputs if name in owned or is_stand_in(inputs.get(name))]
    allow_only(inputs, own, f"an input of {party}")
    clear = [name for name in owned if not isinstance(computation.inputs[name].owner, Replicated)]
    callers = _callers(_table(settings, "callers"), folder, clear)
    supplied = {name for caller in callers.values() for name in caller.inputs}
    files = {
        name: _path(folder, inputs.get(name), f"{name} under [inputs]")
        for name in own
        if name in inputs or name not in supplied
    }

    allow_only(arguments, _public(computation), f"a public argument of {computation.name}")
    if missing := [name for name in _required(computation) if name not in arguments]:
        raise InputError(f"{missing[0]!r} has no default, so [arguments] must list it")
    rules = {name: read_rule(name, entry) for name, entry in arguments.items()}
    fixed = {name: entry for name, entry in arguments.items() if not isinstance(entry, dict)}
    return Job(path.stem, party, computation, files, rules, fixed, callers)


def _callers(entries: Mapping[str, Any], folder: Path, inputs: list[str]) -> dict[bytes, Caller]:
    callers: dict[bytes, Caller] = {}
    for name in entries:
        entry = _table(entries, name)
        allow_only(entry, ["certificate", "results", "inputs"], "a caller's setting")
        file = _path(folder, entry.get("certificate"), f"certificate under [callers.{name}]")
        if not isinstance(gets_results := entry.get("results", False), bool):
            raise InputError(f"results under [callers.{name}] is true or false, without quotes")
        supplies = entry.get("inputs", [])
        if not isinstance(supplies, list) or not all(x in inputs for x in supplies):
            raise InputError(
                f"inputs under [callers.{name}] is a list of this party's inputs, kept secrets "
                f"apart; those are: {', '.join(inputs) or 'none'}"
            )
        if (certificate := read_certificate(file)) in callers:
            raise InputError(f"{callers[certificate].name} and {name} have the same certificate")
        callers[certificate] = Caller(name, certificate, gets_results, tuple(supplies))
    if not callers:
        raise InputError('nobody may run it; add [callers.NAME] with certificate = "FILE"')
    return callers


def _table(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := settings.get(key, {}), dict):
        raise InputError(f"{key!r} must be a table, with its name in square brackets")
    return table


def _path(folder: Path, text: Any, what: str) -> Path:
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"give {what} the name of a file, in quotes")
    return folder / os.path.expanduser(text)


def _owned(computation: Computation, party: str) -> list[str]:
    return [name for name, x in computation.inputs.items() if party in x.owner.names]


def _public(computation: Computation) -> list[str]:
    return [
        name
        for name, x in computation.signature.parameters.items()
        if name not in computation.inputs and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]


def _required(computation: Computation) -> list[str]:
    parameters = computation.signature.parameters
    return [x for x in _public(computation) if parameters[x].default is parameters[x].empty]
