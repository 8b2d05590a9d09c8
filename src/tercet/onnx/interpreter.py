"""Run a graph op by op, as NumPy calls on plain or traced values."""

from collections.abc import Mapping

import numpy as np

from tercet.frontend.privacy import share
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.placements import Secure, pinned, unpinned
from tercet.onnx.architecture import Architecture, Step
from tercet.onnx.masks import Masks
from tercet.onnx.ops import OPS
from tercet.onnx.values import Value, is_float

# What NumPy raises for operands and attributes that do not fit each other.
_MISFITS = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError


def evaluate(
    architecture: Architecture, inputs: Mapping[str, Value], weights: Mapping[str, Value]
) -> list[Value]:
    if isinstance(pinned(), Secure):  # The owner still prepares its own weights.
        shared = {name: share(x) if isinstance(x, Tensor) else x for name, x in inputs.items()}
        with unpinned():
            return evaluate(architecture, shared, weights)
    values = {"": None, **architecture.constants, **inputs}
    values |= {name: _usable(x) for name, x in weights.items()}
    results = [name for _, name in architecture.outputs]
    last_use = {name: step for step in architecture.steps for name in step.operands}
    masks = Masks(architecture)
    for step in architecture.steps:
        try:
            made = _run(step, values, masks, architecture.opset)
        except TraceError as error:
            raise TraceError(f"in the model's {step.outputs[0]}: {error.reason}") from None
        except _MISFITS as error:
            raise TraceError(f"in the model's {step.outputs[0]}: {error}") from error
        values |= {name: x for name, x in zip(step.outputs, made, strict=False) if name}
        for name in set(step.operands).difference(results):
            if last_use[name] is step:
                del values[name]
    return [x.copy() for x in map(values.__getitem__, results) if x is not None]


def _usable(weight: Value) -> Value:
    """An input that rounds to all zeros is refused, but a bias or an epsilon may well do so."""
    is_slight = isinstance(weight, Tensor) and is_float(weight) and np.squeeze(weight).ndim < 2
    return weight * np.ones((), weight.dtype) if is_slight else weight


def _run(step: Step, values: Mapping[str, Value], masks: Masks, opset: int) -> list[Value]:
    op, operands = OPS[step.op], [values[name] for name in step.inputs]
    if (masked := masks.apply(step, operands)) is not None:
        return [masked]
    result = op.run(step, values, opset)
    made = result if isinstance(result, tuple | list) else [result]
    return [x if isinstance(x, Tensor) else np.asarray(x) for x in made]
