"""Ask a cluster's workers for a job, and follow its run."""

from __future__ import annotations

import io
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

from tercet.api.inputs import as_array
from tercet.ir.errors import InputError
from tercet.runtime.network import Cluster
from tercet.runtime.network.cluster import parse_address
from tercet.runtime.network.frames import printable
from tercet.vm.fibers import Progress
from tercet.worker.connection import Connection, Unreachable
from tercet.worker.credentials import Credentials
from tercet.worker.parcels import pack, unpack
from tercet.worker.protocol import (
    GIVEN_LIMIT,
    LONGEST_PAUSE,
    REQUEST_LIMIT,
    Message,
    State,
    WorkerError,
    encode,
)

Inputs = Mapping[str, Mapping[str, Any]]
Asked = Message | Callable[[str], Message]  # For all workers, or for each party.
_PATIENCE = 30  # Seconds for which a waiting caller bears with a worker that does not answer.


class Status(NamedTuple):
    """Of one run at one worker."""

    run: str
    party: str
    state: State
    reason: str
    rounds: tuple[int, int]  # Done, and in all.
    microseconds: int = 0  # That a finished run took, with any compiling.

    def __str__(self) -> str:
        if self.state == State.RUNNING and self.rounds[1]:
            return f"{self.party}: running, round {self.rounds[0]:,} of {self.rounds[1]:,}"
        return f"{self.party}: {self.state}: {self.reason}".removesuffix(": ")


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
        replies, errors = _ask_all(self._workers.values(), "Find", {"program": digest})
        if errors:
            raise _joined("cannot look for the program", errors.values())
        try:
            return {party: list(map(printable, x["jobs"])) for party, x in replies.items()}
        except (KeyError, TypeError):
            raise WorkerError("a worker sent a list of jobs that makes no sense") from None

    def status(self, job: str, run: str | None = None) -> list[Status]:
        """Of one run, or of all this caller's runs of the job, at each worker."""
        return self._tell("Status", job, run)

    def abort(self, job: str, run: str | None = None) -> list[Status]:
        """Stop one run, or all this caller's runs of the job, and wait until they have ended."""
        statuses = self._tell("Abort", job, run)
        names, deadline = {x.run for x in statuses}, time.monotonic() + _PATIENCE
        for _ in _pauses():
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
        offers, errors = _ask_all(self._workers.values(), "Describe", {"job": job})
        if not offers:
            raise _joined(f"no worker takes {job}", errors.values())
        match [offer.get("parties") for offer in offers.values()]:
            case [list(needed), *others] if all(other == needed for other in others):
                missing = [printable(party) for party in needed if str(party) not in offers]
            case _:
                raise WorkerError(f"{', '.join(offers)} have different jobs under the name {job}")
        if missing:
            causes = [errors.get(x, f"{x}: the cluster file lists no worker") for x in missing]
            raise _joined(f"{job} needs {' and '.join(missing)}", causes)
        return offers

    def _tell(self, method: str, job: str, run: str | None) -> list[Status]:
        replies, errors = _ask_all(self._workers.values(), method, {"job": job, "run": run})
        if not replies:
            raise _joined(f"no worker answers for {job}", errors.values())
        statuses = _statuses(replies)
        statuses += [
            Status(name, party, State.UNKNOWN, "the worker does not answer", (0, 0))
            for name in {status.run for status in statuses}
            for party, error in errors.items()
            if isinstance(error, Unreachable)
        ]
        return sorted(statuses)


class RemoteRun:
    """`sharing` names the parties whose operators let this caller fetch their results."""

    def __init__(self, job: str, name: str, workers: list[Connection], sharing: list[str]) -> None:
        self.job, self.name, self.sharing = job, name, sharing
        self._workers, self._subject = workers, {"job": job, "run": name}

    def start(self, arguments: Mapping[str, Any], inputs: Inputs | None = None) -> None:
        """`inputs` has, by party, the arrays that this caller supplies. Each goes only there."""
        supplied = {party: arrays for party, arrays in (inputs or {}).items() if arrays}
        if absent := supplied.keys() - {worker.party for worker in self._workers}:
            raise InputError(f"{min(absent)} does not run {self.job}, so it takes no inputs")
        parcels = {party: _parcel(party, arrays) for party, arrays in supplied.items()}
        try:
            size = len(encode(request := {**self._subject, "arguments": arguments}))
        except (TypeError, ValueError):
            raise InputError("arguments are finite numbers, booleans, text, or lists") from None
        if size > REQUEST_LIMIT:
            raise InputError(f"the arguments are over the limit of {REQUEST_LIMIT >> 10} KiB")
        try:
            self._ask(
                self._workers, "Submit", lambda x: {**request, "inputs": list(supplied.get(x, ()))}
            )
            self._give(parcels)
            for worker in self._workers:
                self._ask([worker], "Reserve", self._subject)
                self._await(State.READY, [worker])
            parties = [worker.party for worker in self._workers]
            self._ask(self._workers, "Start", {**self._subject, "parties": parties})
        except BaseException:
            self.abort()
            raise

    def wait(self, progress: Progress | None = None) -> None:
        """Until every worker is done. Any other end is a `WorkerError`."""
        self._await(State.DONE, self._workers, progress)

    def results(self) -> dict[str, Any]:
        """Wait, then fetch the results of each party in `sharing`, as that party got them."""
        self.wait()
        return {x.party: self._fetch(x) for x in self._workers if x.party in self.sharing}

    def abort(self) -> None:
        """Tell every worker that answers to stop."""
        _ask_all(self._workers, "Abort", self._subject)

    def _give(self, parcels: Mapping[str, bytes]) -> None:
        """Only once every worker has accepted the run. The leases are renewed meanwhile."""
        takers = [worker for worker in self._workers if worker.party in parcels]
        pool = ThreadPoolExecutor()
        uploads = [pool.submit(x.give, self._subject, parcels[x.party]) for x in takers]
        pool.shutdown(wait=False)  # So that Ctrl-C need not wait for them.
        while wait(uploads, LONGEST_PAUSE).not_done:
            _ask_all(self._workers, "Renew", self._subject)
        if errors := [error for upload in uploads if (error := upload.exception())]:
            raise _joined(f"{self.job} did not start", errors)

    def _ask(self, workers: list[Connection], method: str, message: Asked) -> None:
        if errors := _ask_all(workers, method, message)[1]:
            raise _joined(f"{self.job} did not start", errors.values())

    def _await(self, state: State, at: list[Connection], progress: Progress | None = None) -> None:
        method = "Renew" if state == State.READY else "Status"
        heard = time.monotonic()
        for _ in _pauses():
            replies, errors = _ask_all(self._workers, method, self._subject)
            statuses = _statuses(replies)
            ended = [x for x in statuses if x.state in (State.FAILED, State.ABORTED)]
            if ended or not all(isinstance(error, Unreachable) for error in errors.values()):
                self.abort()  # Or a party that has not met the failed one would wait for it.
                raise _joined(f"run {self.name} did not finish", [*ended, *errors.values()])
            if errors:
                if time.monotonic() > heard + _PATIENCE:
                    raise _joined(f"lost sight of run {self.name}", errors.values())
                continue
            heard = time.monotonic()
            if progress and (rounds := min((x.rounds for x in statuses), default=(0, 0)))[1]:
                progress(*rounds)
            if {worker.party for worker in at} <= {x.party for x in statuses if x.state == state}:
                return

    def _fetch(self, worker: Connection) -> Any:
        with tempfile.TemporaryFile() as stream:
            worker.fetch(self._subject, stream)
            stream.seek(0)
            try:
                return unpack(stream)
            except ValueError:
                raise WorkerError(f"{worker.party} sent results that cannot be read") from None


def _with_workers(cluster: Cluster, workers: Mapping[str, str]) -> Cluster:
    if unknown := workers.keys() - cluster.members.keys():
        raise InputError(f"{cluster.path} does not list {min(unknown)}")
    members = {
        party: replace(cluster.members[party], worker=parse_address(address))
        for party, address in workers.items()
    }
    return replace(cluster, members=members)


def _parcel(party: str, arrays: Mapping[str, Any]) -> bytes:
    pack({name: as_array(name, x) for name, x in arrays.items()}, stream := io.BytesIO())
    if stream.tell() > GIVEN_LIMIT:
        raise InputError(f"the inputs for {party} are over the limit of {GIVEN_LIMIT >> 30} GiB")
    return stream.getvalue()


def _ask_all(
    workers: Iterable[Connection], method: str, message: Asked
) -> tuple[dict[str, Message], dict[str, WorkerError]]:
    with ThreadPoolExecutor() as pool:
        futures = {
            x.party: pool.submit(x.ask, method, message(x.party) if callable(message) else message)
            for x in workers
        }
    replies, errors = {}, {}
    for party, future in futures.items():
        try:
            replies[party] = future.result()
        except WorkerError as error:
            errors[party] = error
    return replies, errors


def _statuses(replies: Mapping[str, Message]) -> list[Status]:
    statuses = []
    for party, reply in replies.items():
        try:
            for entry in reply["runs"]:
                name, reason = printable(entry["run"]), printable(entry["reason"])
                done, total = map(int, entry["rounds"])
                state, elapsed = State(entry["state"]), int(entry.get("microseconds", 0))
                statuses.append(Status(name, party, state, reason, (done, total), elapsed))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise WorkerError(f"{party} sent a status that makes no sense") from None
    return statuses


def _joined(summary: str, causes: Iterable[object]) -> WorkerError:
    return WorkerError("\n  ".join([summary, *map(str, causes)]))


def _pauses() -> Iterator[None]:
    """Short at first, so that a quick run is not kept waiting."""
    pause = 0.005
    while True:
        yield
        time.sleep(pause)
        pause = min(1.5 * pause, LONGEST_PAUSE)
