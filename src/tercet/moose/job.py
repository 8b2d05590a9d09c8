"""A Moose program as a Tercet computation."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

import tercet as tc
from tercet.api.inputs import MatrixInput
from tercet.ir.placements import Placement
from tercet.ir.source import attributed_to
from tercet.ir.types import Array
from tercet.moose import ports, precision, text
from tercet.moose.computation import dtypes
from tercet.moose.computation.computation import Computation, Operation
from tercet.moose.computation.placements import (
    HostPlacement,
    ReplicatedPlacement,
)
from tercet.moose.computation.types import (
    AesKeyType,
    BytesType,
    FloatType,
    ShapeType,
    StringType,
    UnitType,
    dtype_of,
)
from tercet.moose.interpreter import interpret
from tercet.moose.operators import OPERATORS
from tercet.moose.text.spelling import AES_DTYPE


class MooseJob(tc.Computation):
    """Its parameters are the program's tensor arguments and what it loads, all of them private.

    It returns a dict of the outputs by their tags, and of what the program saves.
    """

    def __init__(self, program: Computation, name: str = "computation") -> None:
        self.program = program = program.pruned()
        if not program.operations:
            raise tc.InputError(f"{name} has no Output, so there is nothing to compute")
        self.digest = text.digest(program)
        self.arguments: dict[str, ports.Argument] = {}  # These three go by the job's own names.
        self.loads: dict[str, ports.Stored] = {}
        self.saves: dict[str, ports.Stored] = {}
        self.outputs: dict[str, str] = {}  # For each tag, the host that gets it.
        self._parameters: dict[str, list[str]] = {}  # For each operation that takes some.
        self._results: dict[str, str] = {}  # The operation behind each.
        self._places: dict[str, Placement] = {}
        self._secure: Placement | None = None
        self._dtype = precision.fitting_type(
            filter(None, (dtype_of(x.vtype) for x in program.operations.values()))
        )
        self._strings = {
            ports.origin(program, operand).name
            for x in program.of_kind("Load") + program.of_kind("Save")
            for operand in program.operands(x)[: 2 if x.kind == "Load" else 1]
        }
        # Arguments and tags get their names first, since those are the program's interface.
        for operation in sorted(program.operations.values(), key=lambda x: x.kind in _STORAGE):
            with attributed_to(operation.source):
                _require_runnable(operation)
                self._places[operation.name] = self._place(operation)
                self._connect(operation)
        self.roles = sorted({role for place in self._places.values() for role in place.names})
        inputs = {name: tc.Input(_clear(x.owners)) for name, x in self.arguments.items()}
        inputs |= {name: MatrixInput(_clear([x.host])) for name, x in self.loads.items()}

        def function(**given: Any) -> dict[str, Any]:
            return self._traced(given)

        parameters = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY) for x in inputs]
        vars(function)["__signature__"], function.__name__ = inspect.Signature(parameters), name
        super().__init__(function, self._secure or _clear(self.roles[:1]), inputs)

    def outputs_in(self, results: Mapping[str, Any]) -> dict[str, Array]:
        """Without what the program saves, which stays with its host."""
        return {x: np.asarray(results[x]) for x in self.outputs if results.get(x) is not None}

    def _traced(self, given: Mapping[str, Any]) -> dict[str, Any]:
        tc.reveal((), to=tc.hosts(*self.roles))  # Even a host with only constants takes part.
        taken = {name: [given[x] for x in names] for name, names in self._parameters.items()}
        values = interpret(self.program, self._places, taken)
        results = {name: values[operation] for name, operation in self._results.items()}
        return {name: np.array(x) if isinstance(x, tuple) else x for name, x in results.items()}

    def _place(self, operation: Operation) -> Placement:
        roles = operation.placement.roles
        if not isinstance(operation.placement, ReplicatedPlacement):
            return _clear(roles)
        if self._secure is None:
            first, second, third = tc.hosts(*roles)
            self._secure = tc.replicated(first, second, third, self._dtype)
        if set(roles) != set(self._secure.names):
            raise tc.TraceError(
                f"all secrets of a program are shared among the same three hosts, and "
                f"{', '.join(roles)} are not {', '.join(self._secure.names)}"
            )
        return self._secure

    def _connect(self, operation: Operation) -> None:
        kind, host = operation.kind, operation.placement.name
        is_string = operation.name in self._strings or operation.vtype == StringType()
        if kind == "Input" and not is_string:
            for wanted, argument in ports.arguments_of(operation).items():
                self.arguments[self._new_parameter(operation, wanted)] = argument
        elif kind == "Load":
            stored = ports.Stored(host, *map(self._text, self.program.operands(operation)))
            if stored.query.content and not stored.query.is_argument:
                raise tc.TraceError("Load takes no query; pick the columns where the file is named")
            self.loads[self._new_parameter(operation, stored.key.content)] = stored
        elif kind == "Save":
            key = self._text(self.program.operands(operation)[0])
            name = ports.free_name(key.content, self._results)
            self.saves[name], self._results[name] = ports.Stored(host, key), operation.name
        elif kind == "Output" and not isinstance(operation.vtype, _NO_ARRAY):
            if (tag := operation.attributes["tag"]) in self._results:
                raise tc.TraceError(f"two outputs have the tag {tag!r}")
            self.outputs[tag], self._results[tag] = host, operation.name

    def _new_parameter(self, operation: Operation, wanted: str) -> str:
        name = ports.free_name(wanted, self.arguments.keys() | self.loads.keys())
        self._parameters.setdefault(operation.name, []).append(name)
        return name

    def _text(self, operation: Operation) -> ports.Text:
        match ports.origin(self.program, operation).attributes:
            case {"value": str(content)}:
                return ports.Text(content)
            case {"arg_name": name}:
                return ports.Text(name, is_argument=True)
        raise tc.TraceError("a key or a query must be a constant string or an argument")


_STORAGE = "Load", "Save"
_NO_ARRAY = UnitType | StringType | FloatType


def _clear(roles: Any) -> Placement:
    hosts = tc.hosts(*roles)
    return hosts[0] if len(hosts) == 1 else tc.mirrored(*hosts)


def _require_runnable(operation: Operation) -> None:
    """What Moose, too, traces but does not run."""
    kind, vtype, placement = operation.kind, operation.vtype, operation.placement
    dtype = dtype_of(vtype)
    if kind in (*_STORAGE, "Output") and not isinstance(placement, HostPlacement):
        raise tc.TraceError(
            f"{kind} needs a host, and has the placement {placement.name}; move the value first, "
            "as in `with bob: y = pm.cast(y, pm.float64)`"
        )
    is_shared_input = kind == "Input" and isinstance(placement, ReplicatedPlacement)
    if is_shared_input and vtype != AesKeyType():
        raise tc.TraceError("only an AES key can be a replicated argument; give this one to a host")
    if dtype == dtypes.ring64 or vtype == BytesType() or (kind, vtype) == ("Input", ShapeType()):
        raise tc.TraceError(f"{kind} cannot give {vtype}")
    if OPERATORS[kind].is_arithmetic and dtype and not (dtype.is_float or dtype.is_fixedpoint):
        raise tc.TraceError(f"{kind} takes floats or fixed-point numbers; cast the {dtype} first")
    if kind == "Decrypt" and dtype != AES_DTYPE:
        raise tc.TraceError(f"an AES tensor holds fixed(24, 40), not {dtype}")
