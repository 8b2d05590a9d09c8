"""A caller's connection to one worker."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import BinaryIO

import grpc  # type: ignore[import-untyped]

from tercet.runtime.network import Cluster, server_name
from tercet.runtime.network.frames import printable
from tercet.worker.credentials import Credentials, certificate_of, worker_address
from tercet.worker.parcels import PARCEL_LIMIT
from tercet.worker.protocol import (
    REPLY_LIMIT,
    REQUEST_LIMIT,
    SERVICE,
    Message,
    WorkerError,
    decode,
    encode,
)

_DEADLINE, _STREAM_DEADLINE = 5, 3600  # Seconds. The first must stay well below a run's lease.


class Unreachable(WorkerError):
    """No answer came, which says nothing about the run."""


class Connection:
    def __init__(self, cluster: Cluster, party: str, credentials: Credentials) -> None:
        self.party, self._address = party, worker_address(cluster, party)
        options = {
            "grpc.ssl_target_name_override": server_name(party),
            "grpc.max_receive_message_length": REPLY_LIMIT,
            "grpc.max_reconnect_backoff_ms": 1000,
            # Like the parties' own links, go straight to the address in the cluster file.
            "grpc.enable_http_proxy": 0,
        }
        tls = credentials.for_client(certificate_of(cluster, party))
        self._channel = grpc.secure_channel(f"dns:///{self._address}", tls, options.items())

    def ask(self, method: str, message: Message) -> Message:
        with self._explained():
            call = self._channel.unary_unary(f"/{SERVICE}/{method}")
            return decode(call(encode(message), timeout=_DEADLINE))

    def give(self, message: Message, parcel: bytes) -> None:
        chunks = (parcel[k : k + REQUEST_LIMIT] for k in range(0, len(parcel), REQUEST_LIMIT))
        with self._explained():
            call = self._channel.stream_unary(f"/{SERVICE}/Give")
            call(itertools.chain([encode(message)], chunks), timeout=_STREAM_DEADLINE)

    def fetch(self, message: Message, stream: BinaryIO) -> None:
        with self._explained():
            call = self._channel.unary_stream(f"/{SERVICE}/Fetch")
            chunks = call(encode(message), timeout=_STREAM_DEADLINE)
            for chunk in chunks:
                stream.write(chunk)
                if stream.tell() > PARCEL_LIMIT:
                    chunks.cancel()
                    raise WorkerError(f"{self.party} sent over {PARCEL_LIMIT >> 30} GiB")

    def close(self) -> None:
        self._channel.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise Unreachable(
                    f"{self.party}: no answer from {self._address}: the worker is down, none of "
                    "its jobs lists this caller, or its certificate is not the cluster file's"
                ) from None
            raise WorkerError(f"{self.party}: {printable(error.details())}") from None
