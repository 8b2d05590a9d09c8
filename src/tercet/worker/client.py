"""A caller of a cluster's workers, which finds their jobs and its own runs."""

import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from tercet.ir.errors import InputError
from tercet.runtime.network import Cluster
from tercet.runtime.network.cluster import parse_address
from tercet.runtime.network.frames import printable
from tercet.worker.asking import PATIENCE, Status, ask_all, joined, pauses, statuses_in
from tercet.worker.connection import Connection, Unreachable
from tercet.worker.credentials import Credentials
from tercet.worker.protocol import Message, State, WorkerError
from tercet.worker.remote_run import RemoteRun


class Client:
    """A caller. Its files are NAME.key and NAME.crt beside the cluster file unless given.

    `workers` names the parties to ask, with addresses in place of the cluster file's.
    """

    def __init__(
        self,
        name: str,
        cluster: str | os.PathLike[str],
        *,
        key: str | os.PathLike[str] | None = None,
        certificate: str | os.PathLike[str] | None = None,
        workers: Mapping[str, str] | None = None,
    ) -> None:
        known = Cluster.load(Path(cluster))
        credentials = Credentials.load(known, name, key, certificate)
        known = known if workers is None else _with_workers(known, workers)
        self._workers = {
            party: Connection(known, party, credentials)
            for party, member in sorted(known.members.items())
            if member.worker
        }
        if not self._workers:
            raise InputError(f'{cluster} gives no party an entry worker = "host:port"')

    def submit(self, job: str, /, **arguments: Any) -> RemoteRun:
        """Return once the run has started at every worker, after any wait in their queues."""
        run = self.prepare(job)
        run.start(arguments)
        return run

    def prepare(self, job: str) -> RemoteRun:
        """A run with a fresh name, yet to be started."""
        return self.find(job, f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}")

    def find(self, job: str, run: str) -> RemoteRun:
        """A run that this caller submitted earlier."""
        offers = self._offers(job)
        workers = [self._workers[party] for party in offers]
        return RemoteRun(job, run, workers, [x for x in offers if offers[x].get("results")])

    def installations(self, digest: str) -> dict[str, list[str]]:
        """At each worker, the jobs that run this Moose program for this caller."""
        replies, errors = ask_all(self._workers.values(), "Find", {"program": digest})
        if errors:
            raise joined("cannot look for the program", errors.values())
        try:
            return {party: list(map(printable, x["jobs"])) for party, x in replies.items()}
        except KeyError, TypeError:
            raise WorkerError("a worker sent a list of jobs that makes no sense") from None

    def status(self, job: str, run: str | None = None) -> list[Status]:
        """Of one run, or of all this caller's runs of the job, at each worker."""
        return self._tell("Status", job, run)

    def abort(self, job: str, run: str | None = None) -> list[Status]:
        """Stop one run, or all this caller's runs of the job, and wait until they have ended."""
        statuses = self._tell("Abort", job, run)
        names, deadline = {x.run for x in statuses}, time.monotonic() + PATIENCE
        for _ in pauses():
            have_ended = all(x.state.is_final or x.state == State.UNKNOWN for x in statuses)
            if have_ended or time.monotonic() > deadline:
                break
            statuses = [x for x in self.status(job, run) if x.run in names]
        return statuses

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _offers(self, job: str) -> dict[str, Message]:
        """From the workers that have the job for this caller, if they are all that it needs."""
        offers, errors = ask_all(self._workers.values(), "Describe", {"job": job})
        if not offers:
            raise joined(f"no worker takes {job}", errors.values())
        match [offer.get("parties") for offer in offers.values()]:
            case [list(needed), *others] if all(other == needed for other in others):
                missing = [printable(party) for party in needed if str(party) not in offers]
            case _:
                raise WorkerError(f"{', '.join(offers)} have different jobs under the name {job}")
        if missing:
            causes = [errors.get(x, f"{x}: the cluster file lists no worker") for x in missing]
            raise joined(f"{job} needs {' and '.join(missing)}", causes)
        return offers

    def _tell(self, method: str, job: str, run: str | None) -> list[Status]:
        replies, errors = ask_all(self._workers.values(), method, {"job": job, "run": run})
        if not replies:
            raise joined(f"no worker answers for {job}", errors.values())
        statuses = statuses_in(replies)
        statuses += [
            Status(name, party, State.UNKNOWN, "the worker does not answer", (0, 0))
            for name in {status.run for status in statuses}
            for party, error in errors.items()
            if isinstance(error, Unreachable)
        ]
        return sorted(statuses)


def _with_workers(cluster: Cluster, workers: Mapping[str, str]) -> Cluster:
    if unknown := workers.keys() - cluster.members.keys():
        raise InputError(f"{cluster.path} does not list {min(unknown)}")
    members = {
        party: replace(cluster.members[party], worker=parse_address(address))
        for party, address in workers.items()
    }
    return replace(cluster, members=members)
