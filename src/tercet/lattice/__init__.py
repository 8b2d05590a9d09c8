"""Arithmetic on polynomials modulo X^n + 1 and a prime, on the processor or a pool of devices.

    >>> lattice.intt(lattice.multiply(lattice.ntt(a, q), lattice.ntt(b, q), q), q)

The public names load when they are first used, since `import tercet` needs none of them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tercet.lattice.devices import Batch, Device, DeviceError, ProcessorDevice
    from tercet.lattice.functions import (
        add,
        dyadic_multiply,
        find_primes,
        intt,
        key_switch,
        multiply,
        ntt,
        reduce,
        smallest_root,
        subtract,
    )
    from tercet.lattice.opencl_device import OpenCLDevice, opencl_devices
    from tercet.lattice.pool import DevicePool

__all__ = [
    "Batch",
    "Device",
    "DeviceError",
    "DevicePool",
    "OpenCLDevice",
    "ProcessorDevice",
    "add",
    "dyadic_multiply",
    "find_primes",
    "intt",
    "key_switch",
    "multiply",
    "ntt",
    "opencl_devices",
    "reduce",
    "smallest_root",
    "subtract",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tercet.lattice import devices, functions, opencl_device, pool

    home = next(x for x in (functions, devices, opencl_device, pool) if name in vars(x))
    return globals().setdefault(name, getattr(home, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
