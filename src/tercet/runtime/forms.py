"""What every party learns of an input, and how that is written down for a peer or a file."""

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


class BundleForm(NamedTuple):
    """Of an input that is several arrays."""

    kind: str
    outline: str
    parts: tuple[tuple[str, Form], ...]

    @property
    def footprint(self) -> int:
        return sum(form.footprint for _, form in self.parts)

    def to_json(self) -> list[Any]:
        return [self.kind, self.outline, [[name, form.to_json()] for name, form in self.parts]]


AnyForm = Form | BundleForm


def read_form(data: Any) -> AnyForm:
    """Raises ValueError or TypeError for anything that `to_json` could not have written."""
    match data:
        case [str(kind), str(outline), list(parts)]:
            forms = {str(name): Form.from_json(form) for name, form in parts}
            if any(form.encoding for form in forms.values()):
                raise ValueError("a kept secret is no part of a bundle")
            return BundleForm(kind, outline, tuple(forms.items()))
    return Form.from_json(data)


def _is_sound(encoding: Encoding) -> bool:
    scale, low, high = encoding
    return abs(scale) < WIDEST and low <= high and fits(Interval(low, high))
