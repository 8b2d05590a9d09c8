"""Serve installed jobs over gRPC, and ask for them. This needs the extra `worker`."""

from tercet.worker.asking import Status
from tercet.worker.client import Client
from tercet.worker.protocol import State, WorkerError
from tercet.worker.remote_run import RemoteRun

__all__ = ["Client", "RemoteRun", "State", "Status", "WorkerError"]
