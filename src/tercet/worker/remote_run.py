"""A caller's side of one run: start it at every worker, follow it, and fetch its results."""

import io
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from tercet.api.inputs import as_array
from tercet.ir.errors import InputError
from tercet.vm.fibers import Progress
from tercet.worker.asking import PATIENCE, Asked, ask_all, joined, pauses, statuses_in
from tercet.worker.connection import Connection, Unreachable
from tercet.worker.parcels import pack, unpack
from tercet.worker.protocol import (
    GIVEN_LIMIT,
    LONGEST_PAUSE,
    REQUEST_LIMIT,
    State,
    WorkerError,
    encode,
)

Inputs = Mapping[str, Mapping[str, Any]]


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
        except TypeError, ValueError:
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
        ask_all(self._workers, "Abort", self._subject)

    def _give(self, parcels: Mapping[str, bytes]) -> None:
        """Only once every worker has accepted the run. The leases are renewed meanwhile."""
        takers = [worker for worker in self._workers if worker.party in parcels]
        pool = ThreadPoolExecutor()
        uploads = [pool.submit(x.give, self._subject, parcels[x.party]) for x in takers]
        pool.shutdown(wait=False)  # So that Ctrl-C need not wait for them.
        while wait(uploads, LONGEST_PAUSE).not_done:
            ask_all(self._workers, "Renew", self._subject)
        if errors := [error for upload in uploads if (error := upload.exception())]:
            raise joined(f"{self.job} did not start", errors)

    def _ask(self, workers: list[Connection], method: str, message: Asked) -> None:
        if errors := ask_all(workers, method, message)[1]:
            raise joined(f"{self.job} did not start", errors.values())

    def _await(self, state: State, at: list[Connection], progress: Progress | None = None) -> None:
        method = "Renew" if state == State.READY else "Status"
        heard = time.monotonic()
        for _ in pauses():
            replies, errors = ask_all(self._workers, method, self._subject)
            statuses = statuses_in(replies)
            ended = [x for x in statuses if x.state in (State.FAILED, State.ABORTED)]
            if ended or not all(isinstance(error, Unreachable) for error in errors.values()):
                self.abort()  # Or a party that has not met the failed one would wait for it.
                raise joined(f"run {self.name} did not finish", [*ended, *errors.values()])
            if errors:
                if time.monotonic() > heard + PATIENCE:
                    raise joined(f"lost sight of run {self.name}", errors.values())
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


def _parcel(party: str, arrays: Mapping[str, Any]) -> bytes:
    pack({name: as_array(name, x) for name, x in arrays.items()}, stream := io.BytesIO())
    if stream.tell() > GIVEN_LIMIT:
        raise InputError(f"the inputs for {party} are over the limit of {GIVEN_LIMIT >> 30} GiB")
    return stream.getvalue()
