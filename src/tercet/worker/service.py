"""A worker's answer to each request, once TLS has shown who is asking."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tercet.worker.jobs import Caller, Job
from tercet.worker.protocol import JOB_NAME, RUN_NAME, Message, Refusal, State
from tercet.worker.runner import Runner
from tercet.worker.schedule import Run, Schedule

_CHUNK = 2**20


class Request(NamedTuple):
    job: Job
    caller: Caller
    message: Message


class Service:
    def __init__(self, jobs: Mapping[str, Job], schedule: Schedule, runner: Runner) -> None:
        self._jobs, self._schedule, self._runner = jobs, schedule, runner

    def authorise(self, certificate: bytes, message: Message) -> Request:
        """Every request passes here. A caller cannot tell which jobs exist for others."""
        name = _name(message, "job", JOB_NAME)
        job = self._jobs.get(name)
        if job and certificate in job.callers:
            return Request(job, job.callers[certificate], message)
        if job:
            attempt = Run("", job, Caller("", certificate, False), {})
            self._runner.record("refused", attempt, reason="the job does not list this caller")
        raise Refusal(f"no job {name!r} is installed for this caller", "PERMISSION_DENIED")

    def find(self, certificate: bytes, message: Message) -> Message:
        """The one request that names no job. It, too, shows a caller only its own."""
        own = (job for job in self._jobs.values() if certificate in job.callers)
        return {"jobs": [job.name for job in own if job.runs_program(message.get("program"))]}

    def describe(self, request: Request) -> Message:
        return {"parties": request.job.parties, "results": request.caller.gets_results}

    def submit(self, request: Request) -> Message:
        job, caller, message = request
        name = _name(message, "run", RUN_NAME)
        try:
            if not isinstance(asked := message.get("arguments", {}), dict):
                raise Refusal("the arguments are not a JSON object")
            supplied = message.get("inputs", [])
            if not isinstance(supplied, list) or not all(isinstance(x, str) for x in supplied):
                raise Refusal("the inputs are not a list of names")
            job.admit_inputs(caller, supplied)
            self._runner.accept(Run(name, job, caller, job.admit(asked), supplied))
        except Refusal as refusal:
            self._runner.record("refused", Run(name, job, caller, {}), reason=refusal.reason)
            raise
        return self.status(request)

    def give(self, request: Request, chunks: Iterable[bytes]) -> Message:
        if not (run := self._run(request)).supplied or run.state != State.ACCEPTED:
            raise Refusal("the run expects no inputs from its caller", "FAILED_PRECONDITION")
        self._runner.receive(run, chunks)
        return self.status(request)

    def reserve(self, request: Request) -> Message:
        self._schedule.reserve(self._run(request))
        return self.status(request)

    def start(self, request: Request) -> Message:
        if not isinstance(parties := request.message.get("parties"), list):
            raise Refusal("the request lists no parties")
        self._schedule.start(self._run(request), parties)
        return self.status(request)

    def renew(self, request: Request) -> Message:
        self._schedule.renew(self._run(request))
        return self.status(request)

    def status(self, request: Request) -> Message:
        return {
            "runs": [
                {
                    "run": run.name,
                    "state": run.state,
                    "reason": run.reason,
                    "rounds": run.rounds,
                    "microseconds": run.microseconds,
                }
                for run in self._runs(request)
            ]
        }

    def abort(self, request: Request) -> Message:
        for run in self._runs(request):
            self._schedule.stop(run, "the caller aborted the run")
        return self.status(request)

    def fetch(self, request: Request) -> Iterator[bytes]:
        run = self._run(request)
        if not request.caller.gets_results:
            self._runner.record("refused", run, reason="this caller may not fetch results")
            raise Refusal("the results stay with their receiver", "PERMISSION_DENIED")
        if run.state != State.DONE or run.parcel is None:
            raise Refusal(f"the run is {run.state}, so it has no results", "FAILED_PRECONDITION")
        self._runner.record("fetched", run)
        with run.parcel.open("rb") as stream:
            while chunk := stream.read(_CHUNK):
                yield chunk

    def _run(self, request: Request) -> Run:
        name = _name(request.message, "run", RUN_NAME)
        return self._schedule.runs_of(request.job, request.caller, name)[0]

    def _runs(self, request: Request) -> list[Run]:
        """The run that the request names, or else all of this caller's runs of the job."""
        if request.message.get("run") is None:
            return self._schedule.runs_of(request.job, request.caller, None)
        return [self._run(request)]


def _name(message: Message, key: str, pattern: re.Pattern[str]) -> str:
    name = message.get(key)
    if not isinstance(name, str) or not pattern.fullmatch(name):
        raise Refusal(f"that is not the name of a {key}")
    return name
