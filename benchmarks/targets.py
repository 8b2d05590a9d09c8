"""What each workload must reach."""

from dataclasses import dataclass

import numpy as np

from programs import PROGRAMS
from workloads import Array


@dataclass(frozen=True)
class Target:
    ratio: float  # SPU's time over Tercet's, on the 64-bit ring, in one process
    tls_ratio: float  # the same with a process for each party; SPU runs without TLS
    rounds: int | None  # with sharing and revealing
    units: float  # the error allowed, in units of 2^-fractional
    relative: bool = False  # the error may grow with results above 1

    def speed_ratio(self, default_type: bool, tls: bool) -> float:
        ratio = self.tls_ratio if tls else self.ratio
        return max(ratio / 3, 3) if default_type else ratio

    def accepts(self, result: Array, expected: Array, fractional: int) -> bool:
        scale = np.maximum(1, np.abs(expected)) if self.relative else 1
        allowed = self.units * 2.0**-fractional * scale
        return result.shape == expected.shape and bool(np.all(abs(result - expected) <= allowed))


# One op gets its documented error bound. A program of many ops gets a few times the error that
# unbiased roundings add up to.
TARGETS = {
    "mul": Target(15, 8, 4, units=2),
    "less": Target(80, 45, 9, units=0),
    "relu": Target(60, 40, 11, units=0),
    "matmul": Target(6, 5, 4, units=2),
    "div": Target(25, 12, 45, units=16, relative=True),
    "exp": Target(40, 20, 30, units=16, relative=True),
    "log": Target(35, 20, 35, units=16, relative=True),
    "sqrt": Target(25, 15, 40, units=16, relative=True),
    "sigmoid": Target(35, 20, 25, units=16),
    "softmax": Target(15, 8, 130, units=64),
    "argmax": Target(50, 30, 70, units=0),
    "sort": Target(25, 15, 500, units=0),
    "chain": Target(10, 17, 2005, units=256),
    "logreg": Target(12, 20, 1300, units=64),
    "mlp": Target(12, 10, 30, units=32),
} | dict.fromkeys(PROGRAMS, Target(8, 8, None, units=256, relative=True))
