"""The ops of the language. `placement` is the current one unless given."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.moose.computation import dtypes
from tercet.moose.computation.placements import (
    GroupPlacement,
    Placement,
    ReplicatedPlacement,
    given_or_current,
)
from tercet.moose.computation.types import (
    FloatType,
    IntType,
    ShapeType,
    StringType,
    TensorType,
    ValueType,
    dtype_of,
)
from tercet.moose.edsl.expressions import UNKNOWN, Expression, as_expression, declared_type
from tercet.moose.errors import BadValueError, UnmetAssertionError
from tercet.moose.operators import OPERATORS
from tercet.moose.signatures import BOOLEANS

Where = Placement | None


def _named(function: Any, kind: str, name: str = "") -> Callable[..., Expression]:
    function.__name__ = function.__qualname__ = name or OPERATORS[kind].stem
    return function  # type: ignore[no-any-return]


def _unary(kind: str) -> Callable[..., Expression]:
    return _named(lambda x, placement=None: Expression(kind, [x], placement), kind)


def _binary(kind: str, name: str = "") -> Callable[..., Expression]:
    return _named(
        lambda lhs, rhs, placement=None: Expression(kind, [lhs, rhs], placement), kind, name
    )


add, sub, mul, div, dot = map(_binary, ["Add", "Sub", "Mul", "Div", "Dot"])
less, greater = _binary("Less"), _binary("Greater")
logical_and, logical_or = _binary("And", "logical_and"), _binary("Or", "logical_or")
abs, relu, sqrt, sigmoid = map(_unary, ["Abs", "Relu", "Sqrt", "Sigmoid"])
exp, log, log2 = map(_unary, ["Exp", "Log", "Log2"])
identity, inverse, transpose, shape = map(_unary, ["Identity", "Inverse", "Transpose", "Shape"])


def constant(
    value: Any, dtype: Any = None, vtype: ValueType | None = None, placement: Where = None
) -> Expression:
    vtype = declared_type(dtype, vtype)
    if isinstance(value, str):
        vtype = StringType() if vtype == UNKNOWN else vtype
        return Expression("Constant", [], placement, vtype, value=value)
    if vtype == ShapeType() and isinstance(value, list | tuple):
        return Expression("Constant", [], placement, vtype, value=tuple(value))
    if not isinstance(value, np.ndarray | np.generic | int | float):
        raise BadValueError(f"a constant is an array, a number or a string, not {value!r}")
    wanted, array = dtype_of(vtype), np.asarray(value)
    if not isinstance(value, np.ndarray):
        if wanted is None:
            is_float = isinstance(value, float | np.floating) or vtype == FloatType()
            vtype = (FloatType() if is_float else IntType()) if vtype == UNKNOWN else vtype
            array = np.array(value, np.float64 if is_float else np.int64)
            return Expression("Constant", [], placement, vtype, value=array)
        array = np.array(value, wanted.numpy_dtype or np.float64)
    own = TensorType(dtypes.as_dtype(array.dtype))
    tensor = Expression("Constant", [], placement, own, value=array)
    return cast(tensor, wanted, placement) if wanted else tensor


def cast(x: Expression, dtype: Any, placement: Where = None) -> Expression:
    vtype = TensorType(dtypes.as_dtype(dtype))
    return x if as_expression(x).vtype == vtype else Expression("Cast", [x], placement, vtype)


def square(x: Expression, placement: Where = None) -> Expression:
    return mul(x, x, placement)


def add_n(arrays: Sequence[Expression], placement: Where = None) -> Expression:
    return Expression("AddN", _listed(arrays), placement)


def maximum(arrays: Sequence[Expression], placement: Where = None) -> Expression:
    return Expression("Maximum", _listed(arrays), placement)


def concatenate(arrays: Sequence[Expression], axis: int = 0, placement: Where = None) -> Expression:
    return Expression("Concat", _listed(arrays), placement, axis=axis)


def sum(x: Expression, axis: int | None = None, placement: Where = None) -> Expression:
    return Expression("Sum", [x], placement, axis=axis)


def mean(x: Expression, axis: int | None = None, placement: Where = None) -> Expression:
    return Expression("Mean", [x], placement, axis=axis)


def softmax(x: Expression, axis: int, upmost_index: int, placement: Where = None) -> Expression:
    return Expression("Softmax", [x], placement, axis=axis, upmost_index=upmost_index)


def argmax(x: Expression, axis: int, upmost_index: int, placement: Where = None) -> Expression:
    return Expression("Argmax", [x], placement, axis=axis, upmost_index=upmost_index)


def mux(selector: Expression, x: Expression, y: Expression, placement: Where = None) -> Expression:
    if not isinstance(given_or_current(placement), ReplicatedPlacement):
        raise UnmetAssertionError("mux runs on a replicated placement")
    if as_expression(selector).vtype != BOOLEANS:
        raise UnmetAssertionError(f"the selector of mux is a bool tensor, not {selector.vtype}")
    for vtype in as_expression(x).vtype, as_expression(y).vtype:
        if not (isinstance(vtype, TensorType) and vtype.dtype.is_fixedpoint):
            raise UnmetAssertionError(f"mux chooses between fixed-point tensors, not {vtype}")
    return Expression("Mux", [selector, x, y], placement)


def expand_dims(x: Expression, axis: int | Sequence[int], placement: Where = None) -> Expression:
    return Expression("ExpandDims", [x], placement, axis=axis)


def squeeze(x: Expression, axis: int | None = None, placement: Where = None) -> Expression:
    return Expression("Squeeze", [x], placement, axis=axis)


def atleast_2d(
    x: Expression, to_column_vector: bool = False, placement: Where = None
) -> Expression:
    return Expression("AtLeast2D", [x], placement, to_column_vector=bool(to_column_vector))


def reshape(
    x: Expression, shape: Expression | Sequence[int], placement: Where = None
) -> Expression:
    if not isinstance(shape, Expression):
        at = given_or_current(placement)
        host = at.players[0] if isinstance(at, GroupPlacement) else at
        shape = constant(shape, vtype=ShapeType(), placement=host)
    return Expression("Reshape", [x, shape], placement)


def ones(shape: Expression, dtype: Any, placement: Where = None) -> Expression:
    return _filled("Ones", shape, dtype, placement)


def zeros(shape: Expression, dtype: Any, placement: Where = None) -> Expression:
    return _filled("Zeros", shape, dtype, placement)


def index_axis(x: Expression, axis: int, index: int, placement: Where = None) -> Expression:
    return Expression("IndexAxis", [x], placement, axis=axis, index=index)


def select(x: Expression, axis: int, index: Expression, placement: Where = None) -> Expression:
    return Expression("Select", [index, x], placement, axis=axis)


def sliced(x: Expression, begin: int, end: int, placement: Where = None) -> Expression:
    return strided_slice(x, [slice(begin, end)], placement)


def strided_slice(x: Expression, slices: Sequence[slice], placement: Where = None) -> Expression:
    return Expression("Slice", [x], placement, slice=slices)


def load(
    key: str | Expression,
    query: str | Expression = "",
    dtype: Any = None,
    vtype: ValueType | None = None,
    placement: Where = None,
) -> Expression:
    operands = [_string(key, placement), _string(query, placement)]
    return Expression("Load", operands, placement, declared_type(dtype, vtype))


def save(key: str | Expression, value: Expression, placement: Where = None) -> Expression:
    return Expression("Save", [_string(key, placement), value], placement)


def output(tag: str, value: Expression, placement: Where = None) -> Expression:
    return Expression("Output", [value], placement, tag=tag)


def decrypt(key: Expression, ciphertext: Expression, placement: Where = None) -> Expression:
    return Expression("Decrypt", [key, ciphertext], placement)


def _listed(arrays: Any) -> Sequence[Expression]:
    if not isinstance(arrays, list | tuple) or not all(isinstance(x, Expression) for x in arrays):
        raise BadValueError("expected a list or tuple of expressions")
    return arrays


def _filled(kind: str, shape: Any, dtype: Any, placement: Where) -> Expression:
    if not isinstance(shape, Expression):
        raise UnmetAssertionError("the shape must be an expression, such as pm.shape(x)")
    return Expression(kind, [shape], placement, TensorType(dtypes.as_dtype(dtype)))


def _string(value: Any, placement: Where) -> Expression:
    if not isinstance(value, str | Expression):
        raise BadValueError(f"a key or a query is a string, not {value!r}")
    return constant(value, placement=placement) if isinstance(value, str) else value
