"""What callers and workers say to each other: JSON objects over gRPC.

A run starts in steps, so that no party ever waits for one that will not come:

    Find      which jobs run the Moose program with this digest?
    Describe  who takes part in this job?
    Submit    check the caller and the arguments           -> accepted
    Give      the inputs that this caller may and does supply, as a stream
    Reserve   wait for a free place, then read the inputs  -> queued, then ready
    Renew     the caller still means to start it
    Start     once every worker is ready                   -> running, then done or failed

Every caller reserves at one worker after another, in the order of their names. So two runs
cannot each hold the place that the other needs. Status, Abort and Fetch complete the service.
"""

import json
import re
from enum import StrEnum
from typing import Any

from tercet.ir.errors import TercetError

SERVICE = "tercet.v1.Worker"
REQUEST_LIMIT = 64 * 2**10
GIVEN_LIMIT = 2**30  # Of the inputs that a caller sends to one worker.
REPLY_LIMIT = 4 * 2**20
LONGEST_PAUSE = 0.25  # Seconds between a waiting caller's requests.
JOB_NAME = re.compile(r"\w[\w.-]{0,63}")
RUN_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}", re.ASCII)

Message = dict[str, Any]


class State(StrEnum):
    ACCEPTED = "accepted"
    QUEUED = "queued"
    READY = "ready"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    ABORTED = "aborted"
    UNKNOWN = "unknown"  # What a caller notes for a worker that does not answer.

    @property
    def is_final(self) -> bool:
        return self in (State.DONE, State.FAILED, State.ABORTED)


class WorkerError(TercetError):
    """A worker refused a request or could not be reached, or a run did not finish."""


class Refusal(WorkerError):
    """The only error whose words reach a caller. `code` names a gRPC status."""

    def __init__(self, reason: str, code: str = "INVALID_ARGUMENT") -> None:
        super().__init__(reason)
        self.code = code


def encode(message: Message) -> bytes:
    return json.dumps(message, allow_nan=False).encode()


def decode(data: bytes) -> Message:
    try:
        message = json.loads(data)
    except ValueError, RecursionError:
        message = None
    if not isinstance(message, dict):
        raise Refusal("the message is not a JSON object")
    return message
