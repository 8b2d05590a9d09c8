"""Any OpenCL device as a device of the pool."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import UINT64, Array
from tercet.lattice import opencl_program, tables
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.devices import Batch, DeviceError
from tercet.lattice.opencl_program import MOST_STAGES, SYSTEM
from tercet.lattice.residues import constants
from tercet.lattice.transforms import KEPT

_GROUP = 64  # Work items. A driver may compile again for each new size of group.
# None is a buffer. Told the types, PyOpenCL launches a kernel several times sooner.
_PASS_TYPES = UINT64, None, None, None, np.uint32, np.uint32
_DYADIC_TYPES = UINT64, None, None, None, None, UINT64, UINT64, UINT64


def _pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        raise DeviceError("OpenCL devices need the extra: pip install 'tercet[opencl]'") from error
    return pyopencl


def opencl_devices() -> list[OpenCLDevice]:
    """Every device of every installed OpenCL platform."""
    return [OpenCLDevice(device) for device in _found()]


def _found() -> list[Any]:
    cl = _pyopencl()
    try:
        return [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as error:
        if error.code != cl.status_code.PLATFORM_NOT_FOUND_KHR:
            raise DeviceError(f"OpenCL could not list its devices: {error}") from error
        return []


class OpenCLDevice:
    """A `pyopencl.Device`, or the first one found.

    `binary` is the program built beforehand from `OpenCLDevice.source()`. It goes to the driver
    as it is, and is code: load only your own.
    """

    source = staticmethod(opencl_program.source)

    def __init__(self, device: Any = None, *, binary: bytes | None = None) -> None:
        self._cl = cl = _pyopencl()
        if device is None and (device := next(iter(_found()), None)) is None:
            raise DeviceError(
                "there is no OpenCL device; install its driver, or PoCL to emulate one"
            )
        if not isinstance(device, cl.Device):
            raise InputError(f"device is a pyopencl.Device, not {type(device).__name__}")
        if not isinstance(binary, bytes | None) or binary == b"":
            raise InputError(
                "binary is the bytes of a built program, such as Path.read_bytes gives"
            )
        self.name: str = device.name.strip()
        try:
            self._context = context = cl.Context([device])
            given = [self.source()] if binary is None else [[device], [binary]]
            self._program = cl.Program(context, *given).build()
            self._kernels = {x.function_name: x for x in self._program.all_kernels()}
            self._queue = cl.CommandQueue(context)
        except cl.Error as error:
            raise DeviceError(f"{self.name} could not load the program: {error}") from error
        if f"dyadic_{opencl_program.version()}" not in self._kernels:
            raise DeviceError("the binary was built from another OpenCLDevice.source(); rebuild it")
        for name, kernel in self._kernels.items():
            kernel.set_arg_types(_DYADIC_TYPES if name.startswith("dyadic") else _PASS_TYPES)
        most = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self._group = min(
            _GROUP, *(x.get_work_group_info(most, device) for x in self._kernels.values())
        )
        self._lock = threading.Lock()  # A kernel holds its arguments, and pools may share a device.
        self._constants = functools.lru_cache(KEPT)(lambda q: self._upload(constants(q)))
        self._table = functools.lru_cache(KEPT)(lambda *key: self._upload(tables.table(*key)))

    @property
    def binary(self) -> bytes:
        """The built program, for another `OpenCLDevice` on the same kind of device and driver."""
        return bytes(self._program.binaries[0])

    def start(self, batch: Batch) -> Callable[[], Array]:
        with self._lock:
            enqueue = self._dyadic if batch.kind == "dyadic_multiply" else self._transform
            # On a GPU, a queued copy is several times faster than a buffer that is made full.
            buffers = [self._buffer(x) for x in batch.operands]
            copies = list(map(self._copy, buffers, batch.operands, strict=True))
            buffer, result = enqueue(batch, *buffers)
            copies.append(self._copy(result, buffer))
            self._queue.flush()

        def finish() -> Array:
            self._cl.wait_for_events(copies)
            return result

        return finish

    def _transform(self, batch: Batch, buffer: Any) -> tuple[Any, Array]:
        (x,), (q,), is_inverse = batch.operands, batch.moduli, batch.kind == "intt"
        stages = x.shape[-1].bit_length() - 1
        table = self._table(Butterflies(SYSTEM, is_inverse), x.shape[-1], q)
        done = range(0, stages, MOST_STAGES)
        for below in done if is_inverse else reversed(done):
            count = min(MOST_STAGES, stages - below)
            name = opencl_program.pass_name(is_inverse, count)
            self._launch(name, x.size >> count, q, buffer, table, stages, below + count)
        return buffer, x

    def _dyadic(self, batch: Batch, a: Any, b: Any) -> tuple[Any, Array]:
        count, _, rows, n = batch.operands[0].shape
        result = np.empty((count, 3, rows, n), UINT64)
        target = self._buffer(result)
        for row, q in enumerate(batch.moduli):
            self._launch("dyadic", count * n, q, a, b, target, n, rows * n, row * n)
        return target, result

    def _buffer(self, like: Array) -> Any:
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, like.nbytes)

    def _copy(self, target: Any, source: Any) -> Any:
        """Its event keeps the array alive, and waits for the copy if it is dropped."""
        return self._cl.enqueue_copy(self._queue, target, source, is_blocking=False)

    def _upload(self, array: Array) -> Any:
        return self._cl.Buffer(self._context, self._cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def _launch(self, name: str, items: int, q: int, *arguments: Any) -> None:
        kernel = self._kernels[f"{name}_{opencl_program.version()}"]
        padded = items + -items % self._group
        kernel(self._queue, (padded,), (self._group,), items, self._constants(q), *arguments)
