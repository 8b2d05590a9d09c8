"""What every party learns of an input, and how that is written down for a peer or a file."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.intervals import Interval
from tercet.ir.types import WIDEST, Shape
from tercet.protocols.keeping import Encoding
from tercet.protocols.numbers import fits

_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"}
PLAIN_DTYPES = frozenset(_DTYPES.values())
_HIGHEST_RANK = 32


class Form(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape
    encoding: Encoding | None = None  # Of a kept secret.

    @property
    def footprint(self) -> int:
        """In bytes, at the least. An empty axis does not excuse the others from being small."""
        return math.prod(max(length, 1) for length in self.shape) * self.dtype.itemsize

    def to_json(self) -> list[Any]:
        return [self.dtype.name, list(self.shape), self.encoding and list(self.encoding)]

    @staticmethod
    def from_json(data: Any) -> Form:
        """Raises ValueError for anything that `to_json` could not have written."""
        match data:
            case [str(dtype), list(shape), None | [int(), int(), int()] as kept] if (
                dtype in _DTYPES
                and len(shape) <= _HIGHEST_RANK
                and all(type(length) is int and 0 <= length < 2**63 for length in shape)
                and (kept is None or _is_sound(Encoding(*kept)))
            ):
                return Form(_DTYPES[dtype], tuple(shape), Encoding(*kept) if kept else None)
        raise ValueError("it does not describe an array")


def _is_sound(encoding: Encoding) -> bool:
    scale, low, high = encoding
    return abs(scale) < WIDEST and low <= high and fits(Interval(low, high))
