"""Read a logical program, and check it as tracing would."""

import io
import os
from dataclasses import replace

from tercet.ir.errors import InputError, TraceError
from tercet.ir.source import NOWHERE, Source
from tercet.moose.computation import dtypes
from tercet.moose.computation.computation import Computation, Operation, operands_first
from tercet.moose.computation.placements import HostPlacement, Placement
from tercet.moose.computation.types import (
    AesTensorType,
    ShapeType,
    TensorType,
    UnknownType,
    ValueType,
)
from tercet.moose.operators import OPERATORS, checked
from tercet.moose.text import spelling, values
from tercet.moose.text.scanner import NAME, Scanner

SIZE_LIMIT = 32 * 2**20


def read_bytes(data: bytes, file: str = "") -> Computation:
    _require_small(len(data), file)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(
            f"{file or 'the program'} is not UTF-8 text; if it is in one of Moose's binary "
            "formats, have Moose write the logical program with to_textual()"
        ) from None
    return read(text, file)


def read(text: str, file: str = "") -> Computation:
    """Operations may stand in any order."""
    _require_small(len(text), file)
    scanner = Scanner(text, file)
    written: dict[str, Operation] = {}
    starts, operations = {}, dict[str, Operation]()
    while not scanner.is_done:
        start, operation = scanner.position, _operation(scanner)
        if operation.name in written:
            raise scanner.error(f"{operation.name} is defined twice", start)
        written[operation.name], starts[operation.name] = operation, start
    for name in operands_first(written, lambda x: filter(written.__contains__, written[x].inputs)):
        try:
            if missing := [x for x in written[name].inputs if x not in operations]:
                problem = "depends on itself" if missing[0] in written else "is not defined"
                raise TraceError(f"the operand {missing[0]} {problem}")
            operands = [operations[x].vtype for x in written[name].inputs]
            operations[name] = _checked(written[name], operands)
        except TraceError as error:
            raise scanner.error(error.reason, starts[name]) from None
    return Computation(operations)


def _require_small(size: int, file: str) -> None:
    if size > SIZE_LIMIT:
        raise InputError(
            f"{file or 'the program'} is over the limit of {SIZE_LIMIT >> 20} MiB; pass large "
            "tensors as arguments"
        )


def _checked(operation: Operation, operands: list[ValueType]) -> Operation:
    attributes, vtype = checked(operation.kind, operands, operation.attributes, operation.vtype)
    # Moose gives the result of Argmax, and whatever is made from it, the type of its operand.
    is_open = vtype in (UnknownType(), TensorType(dtypes.uint64))
    if not is_open and operation.vtype not in (vtype, UnknownType()):
        raise TraceError(f"the result is {vtype}, not {operation.vtype}")
    return replace(operation, attributes=attributes, vtype=vtype)


def _operation(scanner: Scanner) -> Operation:
    source = Source(os.path.abspath(scanner.file), scanner.line()) if scanner.file else NOWHERE
    name = scanner.token(NAME, "the name of an operation")
    scanner.expect("=")
    start, kind = scanner.position, _word(scanner, "an operator")
    if kind not in OPERATORS:
        reason = values.LOWERED if kind in spelling.LOWERED_OPERATORS else "is no operator"
        raise scanner.error(f"{kind[:40]} {reason}", start)
    attributes = values.attributes(scanner) if scanner.sees("{") else {}
    scanner.expect(":")
    is_variadic = scanner.sees("[")
    count = len(scanner.listed("[]" if is_variadic else "()", lambda: _type(scanner)))
    scanner.expect("->")
    vtype, start, inputs = _type(scanner), scanner.position, []
    if scanner.sees("("):
        inputs = scanner.listed("()", lambda: scanner.token(NAME, "the name of an operand"))
    if count != (1 if is_variadic else len(inputs)):
        raise scanner.error(f"the signature has {count} types for {len(inputs)} operands", start)
    return Operation(name, kind, tuple(inputs), attributes, vtype, _placement(scanner), source)


def _word(scanner: Scanner, what: str) -> str:
    word = scanner.token(NAME, what)
    return spelling.OLD_NAMES.get(word, word)


def _type(scanner: Scanner) -> ValueType:
    start, word = scanner.position, _word(scanner, "a type")
    vtype: ValueType
    if word in ("Tensor", "AesTensor", "Shape") and scanner.skips("<"):
        try:
            if word == "Shape":
                scanner.token(NAME, "a kind of placement")
                vtype = ShapeType()
            elif scanner.skips("Unknown"):
                vtype = UnknownType()
            else:
                vtype = (TensorType if word == "Tensor" else AesTensorType)(_dtype(scanner))
        except TraceError as error:
            raise scanner.error(error.reason, start) from None
        scanner.expect(">")
        return vtype
    if word not in spelling.PLAIN_TYPES:
        reason = values.LOWERED if word.startswith(spelling.LOWERED_TYPES) else "is no logical type"
        raise scanner.error(f"{word[:40]} {reason}", start)
    return spelling.PLAIN_TYPES[word]


def _dtype(scanner: Scanner) -> dtypes.DType:
    start, word = scanner.position, scanner.token(NAME, "a dtype")
    if word in spelling.DTYPES:
        return spelling.DTYPES[word]
    if word in ("Fixed64", "Fixed128"):
        precisions = scanner.listed("()", lambda: values.whole(scanner))
        if len(precisions) == 2:
            return dtypes.fixed(*precisions)
    raise scanner.error("expected a dtype such as Float64 or Fixed128(24, 40)", start)


def _placement(scanner: Scanner) -> Placement:
    start = scanner.position
    scanner.expect("@")
    word = scanner.token(NAME, "a placement")
    roles = scanner.listed("()", lambda: _role(scanner))
    if word == "Host" and len(roles) == 1:
        return HostPlacement(roles[0])
    if word in spelling.GROUPS and len(roles) == 3:
        name = f"{word}({', '.join(roles)})"
        return spelling.GROUPS[word](name, tuple(map(HostPlacement, roles)))
    raise scanner.error("expected @Host(a), @Replicated(a, b, c) or @Mirrored3(a, b, c)", start)


def _role(scanner: Scanner) -> str:
    return values.string(scanner) if scanner.sees('"') else scanner.token(spelling.ROLE, "a role")
