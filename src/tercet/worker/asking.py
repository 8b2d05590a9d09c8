"""Put one request to several workers at once, and read their replies."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tercet.runtime.network.frames import printable
from tercet.worker.connection import Connection
from tercet.worker.protocol import LONGEST_PAUSE, Message, State, WorkerError

Asked = Message | Callable[[str], Message]  # For all workers, or for each party.
PATIENCE = 30  # Seconds for which a waiting caller bears with a worker that does not answer.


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


def ask_all(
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


def statuses_in(replies: Mapping[str, Message]) -> list[Status]:
    statuses = []
    for party, reply in replies.items():
        try:
            for entry in reply["runs"]:
                name, reason = printable(entry["run"]), printable(entry["reason"])
                done, total = map(int, entry["rounds"])
                state, elapsed = State(entry["state"]), int(entry.get("microseconds", 0))
                statuses.append(Status(name, party, state, reason, (done, total), elapsed))
        except KeyError, TypeError, ValueError, OverflowError:
            raise WorkerError(f"{party} sent a status that makes no sense") from None
    return statuses


def joined(summary: str, causes: Iterable[object]) -> WorkerError:
    return WorkerError("\n  ".join([summary, *map(str, causes)]))


def pauses() -> Iterator[None]:
    """Short at first, so that a quick run is not kept waiting."""
    pause = 0.005
    while True:
        yield
        time.sleep(pause)
        pause = min(1.5 * pause, LONGEST_PAUSE)
