"""What a pool asks of a device, and the processor as one."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from tercet.ir.errors import TercetError
from tercet.ir.types import Array
from tercet.lattice import arithmetic, transforms

Kind = Literal["ntt", "intt", "dyadic_multiply"]


class DeviceError(TercetError):
    """A device is missing, or failed. Its own error is the cause."""


class Batch(NamedTuple):
    """Checked work of one kind. The arrays are C-contiguous, and the device may overwrite them.

    A transform has one modulus, and one operand of shape (count, n). A dyadic product has two
    operands of shape (count, 2, moduli, n).
    """

    kind: Kind
    moduli: tuple[int, ...]
    operands: tuple[Array, ...]


@runtime_checkable
class Device(Protocol):
    name: str

    def start(self, batch: Batch) -> Callable[[], Array]:
        """Begin the work, and return a function that waits for its result."""


class ProcessorDevice:
    """The tuned vector kernels, on the thread pool."""

    name = "processor"

    def start(self, batch: Batch) -> Callable[[], Array]:
        """The runner's own thread does the work, so it begins only when the runner waits."""
        return functools.partial(self._run, batch)

    def _run(self, batch: Batch) -> Array:
        x, *others = batch.operands
        if batch.kind == "dyadic_multiply":
            return arithmetic.dyadic_multiply(x, others[0], batch.moduli)
        transforms.prepared(x.shape, batch.moduli[0], batch.kind == "intt")(x, x)
        return x
