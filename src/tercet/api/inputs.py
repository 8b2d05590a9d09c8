"""Who owns a parameter, and the values that are given for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tercet.frontend.privacy import checked_bound
from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Encrypted, Placement, Replicated
from tercet.ir.types import Array
from tercet.protocols.keeping import part_name
from tercet.runtime.forms import Form
from tercet.runtime.kept import Kept


@dataclass(frozen=True)
class Input:
    """A private parameter. `bound` is public: the largest magnitude that its values may have.

    With a replicated placement as its owner, it takes a secret that an earlier run kept.
    """

    owner: Placement
    bound: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.owner, Placement) or isinstance(self.owner, Encrypted):
            raise TraceError(f"an input's owner is a host from tc.hosts(...), not {self.owner!r}")
        if self.bound is not None:
            if isinstance(self.owner, Replicated):
                raise TraceError("a kept secret brings its own bounds; tighten them with tc.narrow")
            object.__setattr__(self, "bound", checked_bound(self.bound))


class Given(NamedTuple):
    form: Form
    arrays: dict[str, Array]  # By the names that the bytecode has for them.
    identity: str = ""  # Of a kept secret.


def given(name: str, declared: Input, value: Any, parties: Sequence[str]) -> Given:
    """Check a value. Of a kept secret, these parties' parts are needed; a sample may stand in."""
    pieces = list(value) if isinstance(value, list | tuple) else [value]
    is_kept = bool(pieces) and all(isinstance(piece, Kept) for piece in pieces)
    if not (is_kept and isinstance(declared.owner, Replicated)):
        array = as_array(name, value)
        return Given(Form(array.dtype, array.shape), {name: array})
    kept = Kept.joined(pieces)
    if set(kept.parties) != set(declared.owner.names):
        raise InputError(
            f"the input {name!r} was kept by {', '.join(kept.parties)}, but is declared at "
            f"{', '.join(declared.owner.names)}"
        )
    if missing := [
        party for party in kept.parties if party in parties and party not in kept.owners
    ]:
        raise InputError(
            f"the input {name!r} is the part of {kept.owners[0]}; "
            f"that of {' and '.join(missing)} is needed"
        )
    return Given(kept.form, {part_name(name, at): x for at, x in kept.parts.items()}, kept.identity)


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
