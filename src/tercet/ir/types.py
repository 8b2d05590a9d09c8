"""The fixed-point type of secret floats, and constants that can be part of a graph."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.ir.errors import TraceError

Array = NDArray[Any]
Shape = tuple[int, ...]

BOOL, INT64, UINT64, FLOAT64 = map(np.dtype, ("bool", "int64", "uint64", "float64"))
RING = np.dtype("V16")  # Marks a tensor of integers modulo 2^width; the node carries the width.
WIDEST = 128


@dataclass(frozen=True, repr=False)
class Fixed:
    """Secret floats: multiples of 2^-fractional, never refused while within 2^integral."""

    integral: int
    fractional: int
    ring: int = 128

    def __post_init__(self) -> None:
        if self.ring not in (64, 128):
            raise TraceError(f"the ring has 64 or 128 bits, not {self.ring!r}")
        if not all(type(bits) is int and bits > 0 for bits in (self.integral, self.fractional)):
            raise TraceError(f"{self} needs positive whole numbers of bits")
        if 2 * (self.integral + self.fractional) + 6 > self.ring:
            raise TraceError(
                f"one product of {self} does not fit its ring: keep integral + fractional "
                f"within {self.ring // 2 - 3}" + (", or use ring=128" if self.ring == 64 else "")
            )

    def __repr__(self) -> str:
        return f"tc.fixed({self.integral!r}, {self.fractional!r}, ring={self.ring})"


class Literal:
    """A frozen copy of an array that compares by content."""

    def __init__(self, value: Any) -> None:
        self.array: Array = np.array(value, order="C")
        self.array.flags.writeable = False
        content = hashlib.sha256(self.array.reshape(-1).view(np.uint8).data).hexdigest()
        self._name = f"{self.array.dtype}{list(self.array.shape)}#{content}"

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._name == other._name

    def __repr__(self) -> str:
        return self._name
