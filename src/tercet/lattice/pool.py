"""A pool of devices that serves transforms and dyadic products in batches."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tercet.ir.errors import InputError
from tercet.ir.types import UINT64, Array, Shape
from tercet.lattice import checks, limits
from tercet.lattice.batching import BatchQueue
from tercet.lattice.devices import Batch, Device, DeviceError, Kind, ProcessorDevice
from tercet.lattice.transforms import open_pool

_MOST = 2**30  # Items in a batch or the queue.
_LONGEST_PATIENCE = 60  # Seconds.


class _Request:
    """Its future settles after its last piece, so nothing writes to a result that is out."""

    def __init__(self, kind: Kind, moduli: tuple[int, ...], result: Array, pieces: int) -> None:
        self.kind, self.moduli, self.future = kind, moduli, Future[Array]()
        self._result, self._pieces, self._lock = result, pieces, threading.Lock()
        self._error: DeviceError | None = None
        self.future.set_running_or_notify_cancel()
        if not pieces:
            self.future.set_result(result)

    def settle_piece(self, error: DeviceError | None) -> None:
        with self._lock:
            self._pieces -= 1
            self._error = self._error or error
            if self._pieces:
                return
        if self._error:
            self.future.set_exception(self._error)
        else:
            self.future.set_result(self._result)


class _Piece(NamedTuple):
    request: _Request
    operands: tuple[Array, ...]
    target: Array  # Its rows of the request's result.


class DevicePool:
    """A context manager. Requests return futures, and leaving the block waits for all of them.

    Sizes count items: polynomials, or pairs of ciphertexts. A batch has up to `batch_size`, and a
    request blocks while the queue has `capacity`. Each device has up to `credits` batches in
    flight. `patience` is the longest that a batch waits for work promised by `expect`, in seconds.
    """

    def __init__(
        self,
        devices: Sequence[Device] | None = None,
        *,
        batch_size: int = 32,
        capacity: int = 1024,
        credits: int = 2,
        patience: float = 0.01,
    ) -> None:
        devices = [ProcessorDevice()] if devices is None else devices
        is_listed = isinstance(devices, Sequence) and all(
            isinstance(x, Device) and not isinstance(x, type) for x in devices
        )
        if not is_listed or not devices:
            raise InputError(f"devices is a list of one or more devices, not {devices!r:.80}")
        if not isinstance(patience, int | float) or not 0 <= patience <= _LONGEST_PATIENCE:
            raise InputError(
                f"patience is from 0 to {_LONGEST_PATIENCE} seconds, not {patience!r:.60}"
            )
        self.devices, self._credits = tuple(devices), limits.whole(credits, "credits", 1, 1024)
        self._queue = BatchQueue[_Piece](
            limits.whole(batch_size, "batch_size", 1, _MOST),
            limits.whole(capacity, "capacity", 1, _MOST),
            patience,
        )
        self._runners: list[threading.Thread] = []
        self._process: int | None = None

    def __enter__(self) -> Self:
        if self._runners:
            raise InputError("a DevicePool opens only once; make another with the same devices")
        self._process = os.getpid()
        for device in self.devices:
            # In an empty context, a device or a callback that transforms does not wait for itself.
            work = contextvars.Context().run, "tercet-device", (self._serve, device)
            self._runners.append(threading.Thread(None, *work, daemon=True))
            self._runners[-1].start()
        self._token = open_pool.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._queue.close()
        try:
            for runner in self._runners:
                runner.join()
        finally:
            self._process = None
            open_pool.reset(self._token)

    @property
    def is_open(self) -> bool:
        """A forked child has none of the runners."""
        return self._process == os.getpid()

    def expect(self, count: int) -> None:
        """A hint that so many more items are coming, so that batches wait to fill."""
        self._queue.expect(limits.whole(count, "count", 0, 2**63))

    def ntt(self, x: ArrayLike, q: int) -> Future[Array]:
        return self._transform("ntt", x, q)

    def intt(self, x: ArrayLike, q: int) -> Future[Array]:
        return self._transform("intt", x, q)

    def dyadic_multiply(self, a: ArrayLike, b: ArrayLike, moduli: Sequence[int]) -> Future[Array]:
        a, b, qs = checks.ciphertexts(a, b, moduli)
        result = np.empty((*a.shape[:-3], 3, *a.shape[-2:]), UINT64)
        return self._submit("dyadic_multiply", qs, (a, b), a.shape[-3:], result)

    def transform_in_place(self, x: Array, q: int, is_inverse: bool) -> None:
        """For `transforms`, whose callers vouch for the arguments."""
        self._submit("intt" if is_inverse else "ntt", (q,), (x,), x.shape[-1:], x).result()

    def _transform(self, kind: Kind, x: ArrayLike, q: int) -> Future[Array]:
        q = limits.modulus(q)
        x = checks.words(x, "x")
        limits.require_transform(x.shape, q)
        operands = (checks.residues(x, q, "x"),)
        return self._submit(kind, (q,), operands, x.shape[-1:], np.empty(x.shape, UINT64))

    def _submit(
        self,
        kind: Kind,
        moduli: tuple[int, ...],
        arrays: Sequence[Array],
        item: Shape,
        result: Array,
    ) -> Future[Array]:
        """Each piece has a copy of its operands, so the caller's arrays are free on return."""
        if not self.is_open:
            raise InputError("this DevicePool is closed; use it inside its `with` block")
        if not result.size:
            return _Request(kind, moduli, result, 0).future
        arrays, rows = (
            [x.reshape(-1, *item) for x in arrays],
            result.reshape(-1, *result.shape[-len(item) :]),
        )
        step, is_reader = self._queue.batch_size, threading.current_thread() in self._runners
        request = _Request(kind, moduli, result, -(-len(rows) // step))
        with self._queue.writing(is_reader=is_reader):
            for start in range(0, len(rows), step):
                own = slice(start, start + step)
                piece = _Piece(request, tuple([x[own].copy() for x in arrays]), rows[own])
                self._queue.put((kind, moduli, item), piece, len(piece.target), is_reader=is_reader)
        return request.future

    def _serve(self, device: Device) -> None:
        """A batch in flight holds one credit, and the oldest is awaited when none can start."""
        flying: deque[tuple[list[_Piece], Callable[[], Array]]] = deque()
        while True:
            pieces = self._queue.take(wait=not flying) if len(flying) < self._credits else []
            if not pieces and not flying:
                return
            try:
                if pieces:
                    flying.append((pieces, device.start(_joined(pieces))))
                    continue
                pieces, finish = flying.popleft()
                _scatter(finish(), pieces)
                cause = None
            except BaseException as error:  # Whatever a device raises, its futures must settle.
                cause = error
            for piece in pieces:
                piece.request.settle_piece(None if cause is None else _failure(device, cause))


def _joined(pieces: list[_Piece]) -> Batch:
    request, operands, _ = pieces[0]
    if len(pieces) > 1:
        operands = tuple(map(np.concatenate, zip(*(x.operands for x in pieces), strict=True)))
    return Batch(request.kind, request.moduli, operands)


def _scatter(result: Array, pieces: list[_Piece]) -> None:
    shape = (sum(len(piece.target) for piece in pieces), *pieces[0].target.shape[1:])
    if (result.dtype, result.shape) != (UINT64, shape):
        raise ValueError(f"it gave {result.dtype} of shape {result.shape}, not uint64 of {shape}")
    for piece in pieces:
        piece.target[:], result = result[: len(piece.target)], result[len(piece.target) :]


def _failure(device: Device, cause: BaseException) -> DeviceError:
    error = DeviceError(f"the device {device.name!r} failed: {cause}")
    error.__cause__ = cause
    return error
