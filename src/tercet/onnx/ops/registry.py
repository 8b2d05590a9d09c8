"""The table of ops. A function's parameters are its op's operands and attributes, by name."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.frontend.tensor import Tensor
from tercet.ir.errors import InputError, TraceError
from tercet.onnx.architecture import Step
from tercet.onnx.values import widened

# By ONNX's numbers for them.
DTYPES = {
    number: np.dtype(code)
    for number, code in zip([1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13], "fBbHhiq?edIQ", strict=True)
}


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    static: Sequence[str] = ()  # Operands that decide shapes. They arrive as Python values.
    private: Sequence[str] = ()  # Attributes that are data, though they hold no floats.
    unread: Sequence[str] = ()  # Operands of which only the shape or the dtype counts.
    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # The supported settings.
    results: int | None = 1  # At most.

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def roles(self, step: Step) -> list[tuple[str, str]]:
        """Each operand's parameter and name."""
        parameters = self._signature.parameters.values()
        places = [x.name for x in parameters if x.kind < x.KEYWORD_ONLY]
        places += [str(k) for k in range(len(places), len(step.inputs))]
        pairs = [*zip(places, step.inputs, strict=False), *sorted(step.named.items())]
        return [(role, name) for role, name in pairs if name]

    def static_operands(self, step: Step) -> list[str]:
        return [name for role, name in self.roles(step) if role in self.static]

    def read_operands(self, step: Step) -> list[str]:
        return [name for role, name in self.roles(step) if role not in self.unread]

    def objection(self, step: Step) -> str | None:
        for key in [*step.settings, *step.named]:
            if key in self.only and not _is_among(step.settings.get(key), self.only[key]):
                return f"{step.op} with {key}={step.settings.get(key)}"
        if self.results and any(step.outputs[self.results :]):
            return f"{step.op} with {len(step.outputs)} outputs"
        try:
            self._signature.bind(
                *step.inputs, **(step.settings | step.named | self._facts(step, 0))
            )
        except TypeError as error:
            return f"{step.op} in this form ({error})"
        return None

    def _facts(self, step: Step, opset: int) -> dict[str, int]:
        facts = {"opset": opset, "output_count": len(step.outputs)}
        return {key: x for key, x in facts.items() if key in self._signature.parameters}

    def run(self, step: Step, values: Mapping[str, Any], opset: int) -> Any:
        def operand(name: str) -> Any:
            return widened(values[name]) if name in read else values[name]

        read = self.read_operands(step)
        named = {key: operand(name) for key, name in step.named.items()}
        keywords = step.settings | named | self._facts(step, opset)
        call = self._signature.bind(*map(operand, step.inputs), **keywords)
        for role in self.static:
            if (value := call.arguments.get(role)) is not None:
                if isinstance(value, Tensor) and value.array is None:
                    raise TraceError(f"its {role} would depend on private values")
                call.arguments[role] = np.asarray(value).tolist()
        return self.function(*call.args, **call.kwargs)


def _is_among(value: Any, allowed: Sequence[Any]) -> bool:
    return isinstance(value, int | str) and value in allowed


OPS: dict[str, Op] = {}


def op[Function: Callable[..., Any]](*names: str, **traits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPS.update(dict.fromkeys(names, Op(function, **traits)))
        return function

    return register


def require_supported(steps: Iterable[Step]) -> None:
    found = {OPS[x.op].objection(x) if x.op in OPS else x.op or "one with no name" for x in steps}
    if unsupported := sorted(filter(None, found)):
        raise InputError(f"it uses ops that are not supported: {', '.join(unsupported)}")


def require_order(steps: Iterable[Step], given: Iterable[str], outputs: Iterable[str]) -> None:
    """Each value is made once, before its uses."""
    known = set(given)
    for step in [*steps, Step("output", list(outputs), ["\0"])]:
        if missing := set(step.operands) - known:
            raise InputError(f"its {step.op} needs {min(missing)!r}, which nothing before it makes")
        if not any(step.outputs) or not known.isdisjoint(filter(None, step.outputs)):
            raise InputError(f"its {step.op} makes no new value")
        known.update(step.outputs)
