"""Which runs a worker holds, and whose turn it is. One lock guards the state of them all."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from tercet.worker.jobs import Caller, Job
from tercet.worker.protocol import Refusal, State

HISTORY = 1000
LEASE = 15.0  # Seconds that a run which has not started outlives its last renewal.


class Stopped(BaseException):
    """Ends a run that was aborted. Like an interrupt, it passes through a job's own handlers."""


@dataclass(eq=False)
class Run:
    name: str
    job: Job
    caller: Caller
    arguments: dict[str, Any]
    supplied: list[str] = field(default_factory=list)  # The inputs that the caller sends,
    upload: IO[bytes] | None = None  # and their parcel.
    state: State = State.ACCEPTED
    reason: str = ""  # Fit for the caller's eyes.
    stop_reason: str = ""
    heard: float = field(default_factory=time.monotonic)
    parties: list[str] = field(default_factory=list)  # Those at which the caller starts it.
    digest: str = ""
    rounds: tuple[int, int] = (0, 0)
    microseconds: int = 0
    interrupt: Callable[[], None] | None = None
    parcel: Path | None = None

    def require_wanted(self) -> None:
        if self.stop_reason:
            raise Stopped


class Schedule:
    def __init__(self, concurrency: int, queue: int) -> None:
        self._concurrency, self._capacity = concurrency, concurrency + queue
        self._changed = threading.Condition()
        self._runs: dict[str, Run] = {}
        self._line: list[Run] = []  # The first `concurrency` of these have a place.
        self._ended: deque[Run] = deque()
        self._is_closed = False

    def add(self, run: Run) -> None:
        with self._changed:
            if self._is_closed:
                raise Refusal("the worker is shutting down", "FAILED_PRECONDITION")
            if run.name in self._runs:
                raise Refusal("a run of this name exists", "ALREADY_EXISTS")
            if len(self._runs) - len(self._ended) >= self._capacity:
                raise Refusal("the queue is full; try again later", "RESOURCE_EXHAUSTED")
            self._runs[run.name] = run

    def runs_of(self, job: Job, caller: Caller, name: str | None) -> list[Run]:
        with self._changed:
            runs = [x for x in self._runs.values() if x.job is job and x.caller is caller]
            if name is None:
                return runs
            if (run := self._runs.get(name)) is None or run not in runs:
                raise Refusal(f"this caller has no run {name} of {job.name} here", "NOT_FOUND")
            return [run]

    def renew(self, run: Run) -> None:
        run.heard = time.monotonic()

    def give(self, run: Run, upload: IO[bytes]) -> None:
        with self._changed:
            if run.state != State.ACCEPTED or run.upload:
                raise Refusal("the run takes no more inputs", "FAILED_PRECONDITION")
            run.upload = upload

    def reserve(self, run: Run) -> None:
        with self._changed:
            if run.state == State.ACCEPTED:
                run.state = State.QUEUED
                self._line.append(run)
                self._changed.notify_all()

    def start(self, run: Run, parties: list[str]) -> None:
        with self._changed:
            if run.state == State.READY:
                run.state, run.parties = State.RUNNING, parties
                self._changed.notify_all()
            elif not run.state.is_final:
                raise Refusal(f"the run is {run.state}, not ready", "FAILED_PRECONDITION")

    def stop(self, run: Run, reason: str) -> None:
        with self._changed:
            if not run.state.is_final:
                run.stop_reason = run.stop_reason or reason
                if run.interrupt:
                    run.interrupt()
                self._changed.notify_all()

    def await_place(self, run: Run) -> None:
        self._await(run, lambda: run in self._line[: self._concurrency])

    def await_start(self, run: Run) -> None:
        with self._changed:
            run.state = State.READY
            self._await(run, lambda: run.state == State.RUNNING)

    def _await(self, run: Run, is_time: Callable[[], bool]) -> None:
        with self._changed:
            while not (run.stop_reason or is_time()):
                if (left := run.heard + LEASE - time.monotonic()) > 0:
                    self._changed.wait(left)
                else:
                    run.stop_reason = "the caller went away before the run started"
        run.require_wanted()

    def end(self, run: Run, state: State, reason: str) -> None:
        with self._changed:
            run.state, run.reason, run.interrupt = state, reason, None
            if run.upload:
                run.upload.close()
            self._line = [other for other in self._line if other is not run]
            self._ended.append(run)
            self._changed.notify_all()
            if len(self._ended) > HISTORY:
                oldest = self._runs.pop(self._ended.popleft().name)
                if oldest.parcel:
                    oldest.parcel.unlink(missing_ok=True)

    def close(self, grace: float) -> bool:
        """Give the runs under way `grace` seconds, and stop all others. True if there were any."""
        reason = "the worker shut down"
        with self._changed:
            self._is_closed = True
            runs = [run for run in self._runs.values() if not run.state.is_final]

            def have_ended() -> bool:
                return all(run.state.is_final for run in runs)

            for run in runs:
                if run.state != State.RUNNING:
                    self.stop(run, reason)
            self._changed.wait_for(have_ended, grace)
            for run in runs:
                self.stop(run, reason)
            self._changed.wait_for(have_ended)
        return bool(runs)
