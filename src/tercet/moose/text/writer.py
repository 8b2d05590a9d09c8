"""Write a logical program so that nothing is lost: in Moose's syntax, wherever it has one."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from tercet.ir.types import Array, Literal
from tercet.moose.computation.computation import Computation, Operation
from tercet.moose.computation.placements import Placement, ReplicatedPlacement
from tercet.moose.computation.types import AesTensorType, ShapeType, TensorType, dtype_of
from tercet.moose.operators import OPERATORS
from tercet.moose.text import spelling


def write(computation: Computation) -> str:
    return "".join(_line(computation, x) for x in computation.operations.values())


def digest(computation: Computation) -> str:
    """Of what the outputs compute, whatever the operations are called and however ordered."""
    digests: dict[str, str] = {}
    for name, x in computation.operations.items():
        operands = [digests[operand] for operand in x.inputs]
        attributes = {key: repr(value) for key, value in x.attributes.items()}
        digests[name] = _hashed(x.kind, attributes, _type(x), _placement(x.placement), operands)
    return _hashed(*sorted(digests[x.name] for x in computation.of_kind("Output")))


def _hashed(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _line(computation: Computation, operation: Operation) -> str:
    operator, types = OPERATORS[operation.kind], list(map(_type, computation.operands(operation)))
    attributes = _attributes(operation.attributes) if operator.attributes else ""
    operands = f"[{types[0]}]" if operator.arity is None else f"({', '.join(types)})"
    return (
        f"{operation.name} = {operation.kind}{attributes}: {operands} -> {_type(operation)} "
        f"({', '.join(operation.inputs)}) {_placement(operation.placement)}\n"
    )


def _word(table: Mapping[str, Any], meaning: Any) -> str | None:
    return next((word for word, x in table.items() if x == meaning), None)


def _type(operation: Operation) -> str:
    vtype, dtype = operation.vtype, dtype_of(operation.vtype)
    if vtype == ShapeType():
        is_shared = isinstance(operation.placement, ReplicatedPlacement)
        return f"Shape<{'Replicated' if is_shared else 'Host'}>"
    if word := _word(spelling.PLAIN_TYPES, vtype):
        return word
    assert isinstance(vtype, TensorType | AesTensorType) and dtype
    fixed = f"Fixed128({dtype.integral_precision}, {dtype.fractional_precision})"
    return f"{type(vtype).__name__.removesuffix('Type')}<{_word(spelling.DTYPES, dtype) or fixed}>"


def _placement(placement: Placement) -> str:
    roles = (x if spelling.ROLE.fullmatch(x) else _string(x) for x in placement.roles)
    return f"@{_word(spelling.GROUPS, type(placement)) or 'Host'}({', '.join(roles)})"


def _attributes(attributes: Mapping[str, Any]) -> str:
    entries = (
        f"{key} = {_constant(value) if key == 'value' else _value(value)}"
        for key, value in attributes.items()
        if value is not None
    )
    return f"{{{', '.join(entries)}}}"


def _value(value: Any) -> str:
    match value:
        case str():
            return _string(value)
        case slice() as only:
            return _attributes({"start": only.start, "end": only.stop, "step": only.step})
        case [slice() as only]:
            return _value(only)
        case tuple():
            return f"[{', '.join(map(_value, value))}]"
    return str(value).lower()


def _constant(value: str | tuple[int, ...] | Literal) -> str:
    if isinstance(value, Literal):
        return f"{_word(spelling.TENSORS, value.array.dtype)}({_elements(value.array)})"
    return f"Host{'String' if isinstance(value, str) else 'Shape'}({_value(value)})"


def _elements(array: Array) -> str:
    array = array.astype(int) if array.dtype.kind == "b" else array
    if array.size and array.ndim in (1, 2):
        return str(array.tolist()).replace("nan", "NaN")
    return f"{array.ravel().tolist()}, {list(array.shape)}".replace("nan", "NaN")


def _string(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return "\\" + (_word(spelling.ESCAPES, match[0]) or f"u{{{ord(match[0]):x}}}")

    return '"' + re.sub(r'[\x00-\x1f"\\\x7f-\x9f\u2028\u2029]', escaped, text) + '"'
