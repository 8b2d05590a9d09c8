"""Take one run from its place in the queue to its results and its entries in the log."""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
import threading
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tercet.api.explanation import Explanation
from tercet.api.failures import MemoryLimitError
from tercet.api.party import Party
from tercet.ir.errors import InputError, PeerError, RangeError, TercetError, TraceError
from tercet.runtime.agreement import MismatchError
from tercet.runtime.files import write_results
from tercet.runtime.network import Interrupted, PeerStopped
from tercet.runtime.private_files import write_private
from tercet.worker.log import Log
from tercet.worker.parcels import pack, unpack
from tercet.worker.protocol import GIVEN_LIMIT, Refusal, State
from tercet.worker.schedule import Run, Schedule, Stopped

_logger = logging.getLogger(__name__)

# An error's own words may quote a cell or a path, so callers and the log get only these.
_REASONS = {
    RangeError: "a value left its range or its domain",
    MismatchError: "the parties' programs or shapes differ",
    PeerError: "another party stopped or could not be reached",
    MemoryLimitError: "the run needs more memory than the operator allows",
    TraceError: "the job does not compile with these arguments and inputs",
    InputError: "a file or a setting of this worker cannot be used",
    BaseException: "the job raised an error",
}


class Runner:
    def __init__(
        self, party: Party, schedule: Schedule, log: Log, results: Path, parcels: Path
    ) -> None:
        self._party, self._schedule, self._log = party, schedule, log
        self._results, self._parcels = results, parcels

    def accept(self, run: Run) -> None:
        if os.path.exists(self._folder(run)):
            raise Refusal("a run of this name exists", "ALREADY_EXISTS")
        self._schedule.add(run)
        threading.Thread(target=self._conduct, args=[run], name=f"run {run.name}").start()

    def receive(self, run: Run, chunks: Iterable[bytes]) -> None:
        """Into a file with no name, so that a waiting run holds no memory and leaves nothing."""
        with contextlib.ExitStack() as unless_taken:
            upload = unless_taken.enter_context(tempfile.TemporaryFile(dir=self._parcels))
            for chunk in chunks:
                if upload.tell() + len(chunk) > GIVEN_LIMIT:
                    raise Refusal(f"the inputs are over the limit of {GIVEN_LIMIT >> 30} GiB")
                upload.write(chunk)
            upload.seek(0)
            self._schedule.give(run, upload)
            unless_taken.pop_all()

    def record(self, event: str, run: Run, **facts: Any) -> None:
        self._log.append(
            event,
            job=run.job.name,
            run=run.name,
            caller=run.caller.name,
            certificate=run.caller.fingerprint,
            digest=run.digest,
            **facts,
        )

    def _folder(self, run: Run) -> Path:
        return self._results / run.job.name / run.name

    def _conduct(self, run: Run) -> None:
        state, reason, details = State.DONE, "", ""
        try:
            self._schedule.await_place(run)
            inputs = _supplied_inputs(run) | run.job.read_inputs(run.supplied)
            self._schedule.await_start(run)
            self._store(run, self._compute(run, inputs))
        except BaseException as error:  # A job may even call sys.exit.
            # A failure here makes the caller abort, which must not hide that failure.
            if run.stop_reason and (isinstance(error, Stopped | Interrupted) or _is_loss(error)):
                state, reason = State.ABORTED, run.stop_reason
            elif isinstance(error, PeerStopped) and error.kind == "interrupted":
                # An abort can come through a peer before it comes from the caller.
                state, reason = State.ABORTED, f"{error.party} stopped the run"
            else:
                state, reason = State.FAILED, self._reason(error)
                details = self._leave_details(run, error)
        try:
            outcome = f"{state}: {reason}" if reason else state
            _logger.info(
                "%s %s for %s %s%s", run.job.name, run.name, run.caller.name, outcome, details
            )
            self.record(state, run, reason=reason)
        except InputError as error:
            _logger.error("%s", error)
        finally:
            self._schedule.end(run, state, reason)

    def _compute(self, run: Run, inputs: dict[str, Any]) -> Any:
        def progress(done: int, total: int) -> None:
            run.rounds = done, total

        # Workers meet only if the same caller asked each of them for the same job.
        meeting = f"{run.job.name} {run.name} {run.caller.fingerprint}"
        name = hashlib.sha256(meeting.encode()).hexdigest()[:32]
        with contextlib.closing(self._party.channel(name)) as channel:
            run.interrupt = channel.interrupt
            run.require_wanted()
            approve = functools.partial(self._approve, run)
            start = time.perf_counter()
            results = channel.run(run.job.computation, run.arguments | inputs, progress, approve)
            run.microseconds = round(1e6 * (time.perf_counter() - start))
            return results

    def _approve(self, run: Run, explanation: Explanation) -> None:
        """No data moves unless the log has taken what the run will disclose."""
        run.require_wanted()
        if absent := [name for name in explanation.parties if name not in run.parties]:
            raise Refusal(f"{absent[0]} receives a result, but its worker did not take the job")
        run.digest = explanation.digest
        disclosures = [{"to": x.receivers, "what": x.what} for x in explanation.disclosures]
        supplied = {"inputs": run.supplied} if run.supplied else {}
        self.record("started", run, arguments=run.arguments, disclosures=disclosures, **supplied)

    def _store(self, run: Run, results: Any) -> None:
        write_results(results, self._folder(run))
        if run.caller.gets_results:
            parcel = functools.partial(pack, run.job.fetchable(results))
            write_private(self._parcels / run.name, parcel)
            run.parcel = self._parcels / run.name

    def _reason(self, error: BaseException) -> str:
        if isinstance(error, Refusal):
            return error.reason
        if _is_loss(error) and (peer := getattr(error, "party", "")) in self._party.cluster.members:
            return f"{peer} stopped or could not be reached"
        return next(words for kind, words in _REASONS.items() if isinstance(error, kind))

    def _leave_details(self, run: Run, error: BaseException) -> str:
        """For the operator alone, whoever may read the results: they may quote an input."""
        is_plain = isinstance(error, TercetError)
        text = f"{error}\n" if is_plain else "".join(traceback.format_exception(error))
        path, data = self._folder(run) / "error.txt", text.encode(errors="backslashreplace")
        with contextlib.suppress(OSError):  # Then the writing fails too, and says why.
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_private(path, lambda stream: stream.writelines([data]))
        except InputError as failure:
            return f" ({failure})"
        return f" (see {path})"


def _supplied_inputs(run: Run) -> dict[str, Any]:
    try:
        found = unpack(run.upload) if run.upload else {}
    except ValueError:
        found = None
    if not isinstance(found, dict) or found.keys() != set(run.supplied):
        raise Refusal("the caller did not send the inputs that it announced")
    return found


def _is_loss(error: BaseException) -> bool:
    return isinstance(error, PeerError) and not isinstance(error, MismatchError)
