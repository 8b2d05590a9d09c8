"""The arrays that a Moose program takes and gives, each under a name that a file can have."""

import keyword
import re
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from tercet.api.inputs import as_array
from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.moose.computation.computation import Computation, Operation
from tercet.moose.computation.placements import ReplicatedPlacement


class Text(NamedTuple):
    """A string of the program: a constant, or the name of the argument that gives it."""

    content: str
    is_argument: bool = False

    def resolved(self, arguments: Mapping[str, Any]) -> str:
        if not self.is_argument:
            return self.content
        if not isinstance(value := _given(self.content, arguments), str):
            raise InputError(f"the argument {self.content!r} must be a string")
        return value


class Argument(NamedTuple):
    """A share of a key comes under two names, one for each of its holders."""

    owners: tuple[str, ...]
    names: tuple[str, ...]

    def value(self, arguments: Mapping[str, Any]) -> Array:
        first, *copies = (as_array(name, _given(name, arguments)) for name in self.names)
        if not all(np.array_equal(first, copy) for copy in copies):
            raise InputError(f"{' and '.join(self.names)} are one share, and must be equal")
        return first


class Stored(NamedTuple):
    """A place in a host's storage."""

    host: str
    key: Text
    query: Text = Text("")


def arguments_of(operation: Operation) -> dict[str, Argument]:
    name, roles = operation.attributes["arg_name"], operation.placement.roles
    if not isinstance(operation.placement, ReplicatedPlacement):
        return {name: Argument(roles, (name,))}
    return {
        f"{name}_share{j}": Argument(
            (roles[j],), tuple(f"{name}/{roles[k]}/share{j}" for k in (j, j - 1))
        )
        for j in range(3)
    }


def origin(program: Computation, operation: Operation) -> Operation:
    """Where a value was made, before it was moved."""
    while operation.kind in ("Identity", "Output"):
        (operation,) = program.operands(operation)
    return operation


def free_name(wanted: str, taken: Container[str]) -> str:
    """A Python identifier that is as near as can be."""
    name = re.sub(r"\W", "_", wanted, flags=re.ASCII) if not wanted.isidentifier() else wanted
    name = name if name.isidentifier() else f"_{name}"
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _given(name: str, arguments: Mapping[str, Any]) -> Any:
    if name not in arguments:
        raise InputError(f"the argument {name!r} is missing")
    return arguments[name]
