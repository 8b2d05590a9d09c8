"""The operands that each operator takes, and the type of its result.

Each rule gets the declared type of the result, and then the operands' types.
"""

from collections.abc import Callable
from typing import Any

from tercet.moose.computation import dtypes
from tercet.moose.computation.types import (
    AesKeyType,
    AesTensorType,
    FloatType,
    IntType,
    ShapeType,
    StringType,
    TensorType,
    UnitType,
    UnknownType,
    ValueType,
)

Signature = Callable[..., ValueType]
NUMERIC = TensorType | FloatType | IntType | UnknownType
BOOLEANS = TensorType(dtypes.bool_)


class Mismatch(Exception):
    """Its text ends the sentence "Add needs ..."."""


def _require(vtype: ValueType, wanted: Any, what: str) -> None:
    if not isinstance(vtype, wanted | UnknownType):
        raise Mismatch(f"{what}, not {vtype}")


def declared(result: ValueType) -> ValueType:
    return result


def like_operand(_: ValueType, x: ValueType) -> ValueType:
    return x


def alike(_: ValueType, *operands: ValueType) -> ValueType:
    """Tensors of one type. An unknown type gives way to a known one."""
    known = list(dict.fromkeys(x for x in operands if x != UnknownType()))
    for vtype in known:
        _require(vtype, NUMERIC, "tensors")
    if len(known) > 1:
        raise Mismatch(f"operands of one type, not {known[0]} and {known[1]}; cast one of them")
    return known[0] if known else UnknownType()


def constant(result: ValueType, value: Any) -> None:
    wanted: dict[type, Any] = {str: StringType, tuple: ShapeType}
    if not isinstance(result, wanted.get(type(value), NUMERIC)) or result == UnknownType():
        raise Mismatch(f"a value of its type, {result}")


def cast(result: ValueType, x: ValueType) -> ValueType:
    _require(x, NUMERIC, "a tensor")
    _require(result, TensorType, "to give a tensor")
    return result


def filled(result: ValueType, shape: ValueType) -> ValueType:
    _require(shape, ShapeType, "a shape")
    return cast(result, result)


def comparison(result: ValueType, x: ValueType, y: ValueType) -> ValueType:
    alike(result, x, y)
    return BOOLEANS


def logical(result: ValueType, *operands: ValueType) -> ValueType:
    return alike(result, BOOLEANS, *operands)


def mux(result: ValueType, selector: ValueType, x: ValueType, y: ValueType) -> ValueType:
    logical(result, selector)
    return alike(result, x, y)


def select(result: ValueType, mask: ValueType, x: ValueType) -> ValueType:
    return mux(result, mask, x, x)


def argmax(result: ValueType, x: ValueType) -> ValueType:
    alike(result, x)
    return TensorType(dtypes.uint64)


def inverse(_: ValueType, x: ValueType) -> ValueType:
    if not (isinstance(x, TensorType) and x.dtype.is_float):
        raise Mismatch(f"a tensor of float32 or float64, not {x}")
    return x


def shape(result: ValueType, x: ValueType) -> ValueType:
    alike(result, x)
    return ShapeType()


def reshape(result: ValueType, x: ValueType, shape: ValueType) -> ValueType:
    _require(shape, ShapeType, "a shape")
    return alike(result, x)


def sliced(_: ValueType, x: ValueType) -> ValueType:
    _require(x, TensorType | ShapeType, "a tensor or a shape")
    return x


def load(result: ValueType, key: ValueType, query: ValueType) -> ValueType:
    _require(key, StringType, "a string as its key")
    _require(query, StringType, "a string as its query")
    _require(result, NUMERIC | AesKeyType | AesTensorType, "to give a tensor")
    return result


def save(_: ValueType, key: ValueType, value: ValueType) -> ValueType:
    _require(key, StringType, "a string as its key")
    _require(value, NUMERIC | ShapeType | AesKeyType | AesTensorType, "a tensor or a shape")
    return UnitType()


def decrypt(_: ValueType, key: ValueType, ciphertext: ValueType) -> ValueType:
    if key != AesKeyType() or not isinstance(ciphertext, AesTensorType):
        raise Mismatch(f"an AES key and an AES tensor, not {key} and {ciphertext}")
    return TensorType(ciphertext.dtype)
