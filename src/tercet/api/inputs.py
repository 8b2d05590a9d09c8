"""Who owns a parameter, and what is known about its value before a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tercet.frontend.privacy import checked_bound
from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Host, Mirrored
from tercet.ir.types import Array, Shape


@dataclass(frozen=True)
class Input:
    """A private parameter. `bound` is public: the largest magnitude that its values may have."""

    owner: Host | Mirrored
    bound: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.owner, Host | Mirrored):
            raise TraceError(f"an input's owner is a host from tc.hosts(...), not {self.owner!r}")
        if self.bound is not None:
            object.__setattr__(self, "bound", checked_bound(self.bound))


class Form(NamedTuple):
    """All that the other parties learn of an input."""

    dtype: np.dtype[Any]
    shape: Shape


def as_array(name: str, value: Any) -> Array:
    if np.ma.is_masked(value):
        raise InputError(f"the input {name!r} has masked elements; fill or drop them first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the input {name!r} is not an array: {error}") from None
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(
            f"the input {name!r} must hold booleans, integers or floats of up to 64 bits, "
            f"not {'None' if value is None else array.dtype}"
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)
