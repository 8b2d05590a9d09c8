"""What a party tells its peers of a job and of its inputs, before any data moves."""

import hashlib
import inspect
from typing import Any

import numpy as np

from tercet.api.computation import Computation
from tercet.api.inputs import Given
from tercet.ir import nests
from tercet.ir.placements import Mirrored, Secure
from tercet.ir.types import Literal


def mark(computation: Computation, name: str, value: Given) -> str:
    """It goes only to the input's other owners, who know a mirrored value anyway."""
    if isinstance(computation.inputs[name].owner, Mirrored):
        return hashlib.sha256(value.arrays[name].tobytes()).hexdigest()
    return value.identity


def description(computation: Computation, call: inspect.BoundArguments) -> dict[str, str]:
    """Only to say what differs; the digest alone decides whether anything does."""

    def spelled(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            return repr(Literal(leaf))[:-48]  # The first 16 digits of its hash are enough.
        return (
            leaf
            if leaf is None or isinstance(leaf, int | float | str | np.generic)
            else type(leaf).__name__
        )

    on = computation.on
    words = {
        "the computation": computation.name,
        "the placement": ", ".join(on.names)
        + (f" with {on.dtype}" if isinstance(on, Secure) else ""),
    }
    for name, value in call.arguments.items():
        if declared := computation.inputs.get(name):
            words[f"the input {name}"] = (
                f"{'+'.join(declared.owner.names)}'s with bound {declared.bound}"
            )
        else:
            words[f"the argument {name}"] = repr(nests.transform(spelled, value))[:200]
    return words
