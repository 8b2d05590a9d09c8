"""Trace a Moose program's operations as NumPy calls, each pinned to its placement."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tercet as tc
from tercet.frontend.tensor import Tensor
from tercet.ir.placements import EVERYONE, Host, Mirrored, Placement, Replicated
from tercet.ir.source import attributed_to
from tercet.moose import precision
from tercet.moose.computation.computation import Computation, Operation
from tercet.moose.computation.types import AesKeyType, AesTensorType, FloatType, TensorType
from tercet.moose.operators import OPERATORS


def interpret(
    program: Computation, places: Mapping[str, Placement], given: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """The value of each operation. `places` and `given` go by the operations' names."""
    values: dict[str, Any] = {}
    for name, operation in program.operations.items():
        with attributed_to(operation.source):
            if operation.kind in ("Input", "Load"):
                values[name] = _entered(operation, given.get(name, ()))
            else:
                operands = [values[operand] for operand in operation.inputs]
                values[name] = _computed(operation, operands, places[name])
    return values


def _entered(operation: Operation, shares: Sequence[Any]) -> Any:
    """None for a string, which only ever names a place in storage."""
    converted = [_admitted(x, operation) for x in shares]
    return functools.reduce(np.logical_xor, converted) if converted else None


def _admitted(x: Any, operation: Operation) -> Any:
    """Moose takes only the declared dtype. Here another will do, if the values fit."""
    dtype, converted = _numpy_dtype(operation), _converted(x, operation)
    if dtype is None or dtype == x.dtype or dtype == np.float64:
        return converted
    if x.dtype.kind == "f" and dtype.kind != "f":
        raise tc.TraceError(f"{operation.name} takes {dtype}, and was given {x.dtype}")
    fits = np.isinf(converted) == np.isinf(x) if dtype.kind == "f" else converted == x
    tc.require(fits, f"the values of {operation.name} must fit {dtype}")
    return converted


def _computed(operation: Operation, operands: list[Any], place: Placement) -> Any:
    if operation.kind == "Shape":  # Shapes are public, so the tensor need not move.
        return np.shape(operands[0])
    if isinstance(place, Replicated):
        operands = _for_sharing(operation.kind, operands, place)
    else:
        assert isinstance(place, Host | Mirrored)
        operands = [_shown(x, place) for x in operands]
    if (operator := OPERATORS[operation.kind]).meaning is None:
        return operands[-1]  # What is saved.
    with contextlib.nullcontext() if operator.is_composite else place:
        result = operator.meaning(*operands, **operation.attributes)
    return _converted(result, operation)


def _shown(x: Any, place: Host | Mirrored) -> Any:
    """Moose's implicit reveal."""
    is_there = not _is_private(x) or place.holders <= x.node.holders
    return x if is_there else tc.reveal(x, to=place)


def _for_sharing(kind: str, operands: list[Any], place: Replicated) -> list[Any]:
    def widened(x: Any) -> Any:
        is_clear = _is_private(x) and not x.node.is_secret and x.dtype.kind == "f"
        return precision.as_summand(x, place.dtype) if is_clear else x

    if kind in ("Mul", "Dot") and all(map(_is_private, operands)):
        terms = operands[1].shape[0] if kind == "Dot" and operands[1].ndim else 1
        return [precision.as_factor(x, place.dtype, terms) for x in operands]
    if OPERATORS[kind].is_composite:
        return [tc.share(widened(x)) if _is_private(x) else x for x in operands]
    return list(map(widened, operands))


def _is_private(x: Any) -> bool:
    return isinstance(x, Tensor) and x.node.holders != EVERYONE


def _converted(x: Any, operation: Operation) -> Any:
    dtype = _numpy_dtype(operation)
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def _numpy_dtype(operation: Operation) -> np.dtype[Any] | None:
    """A host holds a fixed-point tensor as float64."""
    match operation.vtype:
        case TensorType(dtype):
            return np.dtype(dtype.numpy_dtype or np.float64)
        case FloatType():
            return np.dtype(np.float64)
        case AesKeyType() | AesTensorType():
            return np.dtype(bool)
    return None
