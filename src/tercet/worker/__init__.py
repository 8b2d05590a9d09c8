"""Serve installed jobs over gRPC, and ask for them. This needs the extra `worker`."""

from tercet.worker.client import Client, RemoteRun, Status
from tercet.worker.protocol import State, WorkerError

__all__ = ["Client", "RemoteRun", "State", "Status", "WorkerError"]
