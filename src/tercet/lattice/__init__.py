"""Arithmetic on polynomials modulo X^n + 1 and a prime, on the processor or a pool of devices.

>>> lattice.intt(lattice.multiply(lattice.ntt(a, q), lattice.ntt(b, q), q), q)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tercet.ir.lazy import lazy_names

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

__getattr__, __dir__ = lazy_names(globals(), "functions", "devices", "opencl_device", "pool")
