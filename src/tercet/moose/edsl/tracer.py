"""From a Python function to its logical program."""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tercet.moose.computation.computation import Computation, Operation, operands_first
from tercet.moose.computation.placements import Placement
from tercet.moose.computation.types import ValueType
from tercet.moose.current_runtime import get_current_runtime
from tercet.moose.edsl.expressions import Expression, as_expression, declared_type
from tercet.moose.errors import BadTypeError, BadValueError, EvaluationError
from tercet.moose.operators import OPERATORS


class Argument:
    """The annotation of a parameter: who gives it, and its type."""

    def __init__(
        self, placement: Placement, dtype: Any = None, vtype: ValueType | None = None
    ) -> None:
        self.placement, self.dtype, self.vtype = placement, dtype, declared_type(dtype, vtype)


class AbstractComputation:
    """Calling it runs it on the current runtime."""

    def __init__(self, func: Callable[..., Any], role_map: dict[str, str] | None = None) -> None:
        if not callable(func):
            raise BadTypeError(f"a computation is made from a function, not {func!r}")
        if not isinstance(role_map, dict | None):
            raise BadTypeError(f"role_map is a dict of names, not {role_map!r}")
        self.func, self.role_map = func, role_map
        # Python puts annotations off, and by then their variables may name other placements.
        self.signature = inspect.signature(func)

    def with_role_map(self, role_map: dict[str, str]) -> AbstractComputation:
        return AbstractComputation(self.func, role_map)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            arguments = self.signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise BadValueError(f"the arguments do not fit the computation: {error}") from None
        if (runtime := get_current_runtime()) is None:
            raise EvaluationError("there is no default runtime; call set_default() on one")
        return runtime.evaluate_computation(self, arguments)


def computation(
    func: Callable[..., Any] | None = None, role_map: dict[str, str] | None = None
) -> Any:
    if func is None:
        return lambda function: AbstractComputation(function, role_map)
    return AbstractComputation(func, role_map)


def trace(abstract_computation: AbstractComputation) -> Computation:
    """Only what the function's result depends on becomes part of the program."""
    if not isinstance(abstract_computation, AbstractComputation):
        raise BadValueError(f"expected a function marked @pm.computation: {abstract_computation!r}")
    function, role_map = abstract_computation.func, abstract_computation.role_map or {}
    parameters = abstract_computation.signature.parameters
    result = function(*map(_input, parameters.values()))
    counters: Mapping[str, Iterator[int]] = defaultdict(itertools.count)
    names: dict[Expression, str] = {}
    operations = {}
    for x in operands_first(_outputs(result), lambda x: x.inputs):
        stem = OPERATORS[x.kind].stem
        free = (f"{stem}_{n}" for n in counters[stem] if f"{stem}_{n}" not in parameters)
        names[x] = name = x.attributes["arg_name"] if x.kind == "Input" else next(free)
        inputs, placement = tuple(names[y] for y in x.inputs), x.placement.renamed(role_map)
        operations[name] = Operation(
            name, x.kind, inputs, x.attributes, x.vtype, placement, x.source
        )
    return Computation(operations)


def as_traced(program: Any) -> Computation:
    return program if isinstance(program, Computation) else trace(program)


def _input(parameter: inspect.Parameter) -> Expression:
    if not isinstance(argument := parameter.annotation, Argument):
        raise BadTypeError(
            f"annotate {parameter.name} with pm.Argument(placement, dtype), in a module without "
            "`from __future__ import annotations`"
        )
    return Expression("Input", [], argument.placement, argument.vtype, arg_name=parameter.name)


def _outputs(result: Any) -> Iterator[Expression]:
    for position, value in enumerate(result if isinstance(result, tuple | list) else [result]):
        if as_expression(value).kind == "Output":
            yield value
        else:
            output = Expression("Output", [value], value.placement, tag=f"output_{position}")
            output.source = value.source
            yield output
