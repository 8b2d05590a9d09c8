"""Separate a model's public architecture from all that may have been trained.

Every constant is private unless it decides a shape. Attributes are private if they hold floats, or
if their op says that they are data. Names are replaced, since exporters put dates and counters in
them.
"""

import itertools
from typing import Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.onnx import forests
from tercet.onnx.architecture import Architecture, Step
from tercet.onnx.draft import Draft
from tercet.onnx.ensembles import ENSEMBLES
from tercet.onnx.ops import OPS, require_order, require_supported
from tercet.runtime.forms import Form

_PLAIN_EXPONENTS = (2, 3, 4, 0.5, -0.5, -1)  # They name an op: a square, a cube, a root.
_LONGEST_SHAPE = 64  # A larger constant is no shape, wherever it goes.


def separated(draft: Draft, depth: int | None) -> tuple[Architecture, dict[str, Array]]:
    require_order(draft.steps, [*draft.values, *(x.name for x in draft.inputs)], draft.outputs)
    for step in (steps := draft.without_dead_steps()):
        try:
            _rewrite(step, draft, depth)
        except (LookupError, ValueError, TypeError) as error:
            raise InputError(f"its {step.op} is malformed: {error!r}") from None
    require_supported(steps := draft.without_dead_steps())
    values = {name: _numeric(x) for name, x in draft.values.items()}
    for number, step in enumerate(steps):
        for key, value in list(step.settings.items()):
            if isinstance(value, np.ndarray) or key in OPS[step.op].private:
                step.named[key] = name = f"\0{number} {key}"
                values[name] = _numeric(np.asarray(step.settings.pop(key)))
    shaping = _shaping(steps)
    names = _names(draft, steps)
    constants: dict[str, Array] = {}
    weights: dict[str, Array] = {}
    for old, name in names.items():
        if old in values:
            is_public = old in shaping and values[old].size <= _LONGEST_SHAPE
            (constants if is_public else weights)[name] = values[old]
    renamed = [
        Step(
            x.op,
            [names[name] for name in x.inputs],
            [names[name] for name in x.outputs],
            x.settings,
            {key: names[name] for key, name in x.named.items()},
        )
        for x in steps
    ]
    outputs = [(name, names[name]) for name in draft.outputs]
    forms = {name: Form(x.dtype, x.shape) for name, x in weights.items()}
    return Architecture(draft.opset, draft.inputs, outputs, renamed, constants, forms), weights


def _rewrite(step: Step, draft: Draft, depth: int | None) -> None:
    if step.op in ENSEMBLES:
        forests.pad(step, draft, depth)
    elif step.op == "Pow":
        _as_setting(step, "exponent", draft, lambda x: x in _PLAIN_EXPONENTS)
    elif step.op == "Gather":  # One fixed position is a slice.
        _as_setting(step, "position", draft, lambda x: x.dtype.kind == "i")
    elif step.op == "Imputer":
        source = draft.maker(step.inputs[0])
        if source and source.op == "ArrayFeatureExtractor":
            step.inputs[:] = source.inputs


def _as_setting(step: Step, key: str, draft: Draft, is_plain: Any) -> None:
    value = draft.constant(step.inputs[1])
    if value is not None and not value.ndim and is_plain(value):
        step.settings[key] = value.item()
        del step.inputs[1]


def _numeric(value: Array) -> Array:
    """Text can only be class labels, for which their positions stand."""
    return np.arange(value.size).reshape(value.shape) if value.dtype.kind in "OSU" else value


def _shaping(steps: list[Step]) -> set[str]:
    """The values on which some shape depends."""
    found: set[str] = set()
    for step in reversed(steps):
        op = OPS[step.op]
        found.update(op.static_operands(step))
        if not found.isdisjoint(filter(None, step.outputs)):
            found.update(op.read_operands(step))
    return found


def _names(draft: Draft, steps: list[Step]) -> dict[str, str]:
    """A constant is named after its first use, as in `Gemm3.b`."""
    names = {"": "", **{x.name: x.name for x in draft.inputs}}
    taken = set(names)

    def give(old: str, new: str) -> None:
        if old not in names:
            names[old] = next(x for k in itertools.count() if (x := new + "'" * k) not in taken)
            taken.add(names[old])

    for number, step in enumerate(steps):
        for role, name in OPS[step.op].roles(step):
            give(name, f"{step.op}{number}.{role}")
        for position, name in enumerate(step.outputs):
            give(name, f"{step.op}{number}" + f":{position}" * (position > 0))
    for position, name in enumerate(draft.outputs):
        give(name, f"output{position}")
    return names
