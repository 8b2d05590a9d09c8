"""The gRPC server, from its start to its clean end."""

import contextlib
import logging
import ssl
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]

from tercet.api.party import Party
from tercet.ir.errors import InputError
from tercet.worker.credentials import Credentials, worker_address
from tercet.worker.jobs import Job
from tercet.worker.log import Log
from tercet.worker.protocol import (
    LONGEST_PAUSE,
    REQUEST_LIMIT,
    SERVICE,
    Message,
    Refusal,
    decode,
    encode,
)
from tercet.worker.runner import Runner
from tercet.worker.schedule import Schedule
from tercet.worker.service import Request, Service

_logger = logging.getLogger(__name__)
_THREADS, _REQUESTS = 16, 256
_OPTIONS = {
    "grpc.max_receive_message_length": REQUEST_LIMIT,
    "grpc.so_reuseport": 0,  # Or a second worker would silently take half of the requests.
}


@contextlib.contextmanager
def serving(
    party: Party,
    credentials: Credentials,
    jobs: dict[str, Job],
    schedule: Schedule,
    *,
    results: Path,
    log: Path,
    grace: float,
) -> Iterator[str]:
    """Serve until the block ends. It gets the address."""
    address = worker_address(party.cluster, party.name)
    with _parcel_folder(results) as parcels, ThreadPoolExecutor(_THREADS) as pool:
        service = Service(jobs, schedule, Runner(party, schedule, Log(log), results, Path(parcels)))
        server = grpc.server(
            pool, [_handlers(service)], options=_OPTIONS.items(), maximum_concurrent_rpcs=_REQUESTS
        )
        monitor = health.HealthServicer()
        monitor.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(monitor, server)
        # With its own certificate, which no job need list, an operator can check the health.
        admitted = {credentials.certificate: party.name}
        for job in jobs.values():
            admitted |= {data: f"{x.name} in {job.name}.toml" for data, x in job.callers.items()}
        try:
            server.add_secure_port(address, credentials.for_server(admitted))
        except RuntimeError:
            raise InputError(
                f"cannot listen on {address}: it is in use, or not an address of this machine"
            ) from None
        server.start()
        try:
            yield address
        finally:
            monitor.enter_graceful_shutdown()
            if schedule.close(grace):
                time.sleep(4 * LONGEST_PAUSE)  # For callers to hear how their runs ended.
            server.stop(grace).wait()


def _parcel_folder(results: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        results.mkdir(mode=0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".tercet-", dir=results)
    except OSError as error:
        raise InputError(f"cannot write results to {results}: {error.strerror}") from None


def _handlers(service: Service) -> Any:
    def request(data: bytes, context: Any) -> Request:
        return service.authorise(_certificate(context), decode(data))

    def find(data: bytes, context: Any) -> bytes:
        with _discreet(context):
            return encode(service.find(_certificate(context), decode(data)))

    def give(chunks: Iterator[bytes], context: Any) -> bytes:
        with _discreet(context):
            return encode(service.give(request(next(chunks, b""), context), chunks))

    def unary(answer: Callable[[Request], Message]) -> Any:
        def handle(data: bytes, context: Any) -> bytes:
            with _discreet(context):
                return encode(answer(request(data, context)))

        return grpc.unary_unary_rpc_method_handler(handle)

    def fetch(data: bytes, context: Any) -> Iterator[bytes]:
        with _discreet(context):
            yield from service.fetch(request(data, context))

    methods = {
        "Find": grpc.unary_unary_rpc_method_handler(find),
        "Describe": unary(service.describe),
        "Submit": unary(service.submit),
        "Give": grpc.stream_unary_rpc_method_handler(give),
        "Reserve": unary(service.reserve),
        "Renew": unary(service.renew),
        "Start": unary(service.start),
        "Status": unary(service.status),
        "Abort": unary(service.abort),
        "Fetch": grpc.unary_stream_rpc_method_handler(fetch),
    }
    return grpc.method_handlers_generic_handler(SERVICE, methods)


def _certificate(context: Any) -> bytes:
    (certificate,) = context.auth_context()["x509_pem_cert"]
    return ssl.PEM_cert_to_DER_cert(certificate.decode())


@contextlib.contextmanager
def _discreet(context: Any) -> Iterator[None]:
    """Left alone, gRPC would send the text of any exception to the caller."""
    try:
        yield
    except Refusal as refusal:
        context.abort(grpc.StatusCode[refusal.code], refusal.reason)
    except Exception:
        _logger.exception("A request failed")
        context.abort(grpc.StatusCode.INTERNAL, "the worker failed; its operator can see why")
