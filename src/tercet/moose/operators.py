"""Moose's logical operators. Tracing, reading text and running all go by this one table."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import tercet as tc
from tercet.moose import aes, attributes, meanings, models, signatures
from tercet.moose.attributes import Kind, natural, optional_natural, string
from tercet.moose.computation.types import ValueType
from tercet.moose.errors import BadValueError
from tercet.moose.signatures import alike, declared, like_operand


@dataclass(frozen=True)
class Operator:
    stem: str  # Of the names that tracing gives.
    arity: int | None  # None for a list of operands.
    signature: signatures.Signature
    meaning: Callable[..., Any] | None  # Of operands and attributes. None is for `job` to supply.
    attributes: Mapping[str, Kind] = field(default_factory=dict)
    is_arithmetic: bool = False  # It runs only on floats and fixed-point numbers.
    is_composite: bool = False  # Its parts are placed one by one, so that an index can stay public.


def _arithmetic(
    stem: str, arity: int | None, meaning: Callable[..., Any], **kinds: Kind
) -> Operator:
    return Operator(stem, arity, alike, meaning, kinds, is_arithmetic=True)


def _layout(stem: str, meaning: Callable[..., Any], **kinds: Kind) -> Operator:
    return Operator(stem, 1, alike, meaning, kinds)


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


_ALONG_AXIS = {"axis": natural, "upmost_index": natural}  # Shapes are static, so that one is spare.

OPERATORS = {
    "Input": Operator("input", 0, declared, None, {"arg_name": string}),
    "Output": Operator("output", 1, like_operand, lambda x, tag: x, {"tag": string}),
    "Load": Operator("load", 2, signatures.load, None),
    "Save": Operator("save", 2, signatures.save, None),
    "Constant": Operator("constant", 0, declared, meanings.constant, {"value": attributes.literal}),
    "Identity": Operator("identity", 1, like_operand, lambda x: x),
    # Every result is converted to its operation's dtype.
    "Cast": Operator("cast", 1, signatures.cast, lambda x: x),
    "Ones": Operator("ones", 1, signatures.filled, lambda shape: tc.constant(np.ones(shape))),
    "Zeros": Operator("zeros", 1, signatures.filled, lambda shape: tc.constant(np.zeros(shape))),
    "Add": _arithmetic("add", 2, np.add),
    "Sub": _arithmetic("sub", 2, np.subtract),
    "Mul": _arithmetic("mul", 2, np.multiply),
    "Div": _arithmetic("div", 2, np.divide),
    "Dot": _arithmetic("dot", 2, meanings.dot),
    "AddN": _arithmetic("add_n", None, _folded(np.add)),
    "Maximum": _arithmetic("maximum", None, meanings.maximum),
    "Abs": _arithmetic("abs", 1, np.abs),
    "Relu": _arithmetic("relu", 1, tc.relu),
    "Exp": _arithmetic("exp", 1, np.exp),
    "Log": _arithmetic("log", 1, np.log),
    "Log2": _arithmetic("log2", 1, np.log2),
    "Sqrt": _arithmetic("sqrt", 1, np.sqrt),
    "Sigmoid": _arithmetic("sigmoid", 1, tc.sigmoid),
    "Sum": _arithmetic("sum", 1, np.sum, axis=optional_natural),
    "Mean": _arithmetic("mean", 1, np.mean, axis=optional_natural),
    "Softmax": _arithmetic("softmax", 1, lambda x, axis, **_: tc.softmax(x, axis), **_ALONG_AXIS),
    "Argmax": Operator(
        "argmax", 1, signatures.argmax, lambda x, axis, **_: np.argmax(x, axis), _ALONG_AXIS
    ),
    "Inverse": Operator("inverse", 1, signatures.inverse, np.linalg.inv),
    "Less": Operator("less", 2, signatures.comparison, np.less),
    "Greater": Operator("greater", 2, signatures.comparison, np.greater),
    "And": Operator("and", 2, signatures.logical, np.logical_and),
    "Or": Operator("or", 2, signatures.logical, np.logical_or),
    "Mux": Operator("mux", 3, signatures.mux, np.where),
    "Concat": Operator(
        "concatenate", None, alike, lambda *xs, axis: np.concatenate(xs, axis), {"axis": natural}
    ),
    "Transpose": _layout("transpose", np.transpose),
    "ExpandDims": _layout("expand_dims", np.expand_dims, axis=attributes.naturals),
    "Squeeze": _layout("squeeze", np.squeeze, axis=optional_natural),
    "AtLeast2D": _layout("atleast_2d", meanings.at_least_2d, to_column_vector=attributes.flag),
    "IndexAxis": _layout("index_axis", meanings.index_axis, axis=natural, index=natural),
    "Slice": Operator("slice", 1, signatures.sliced, meanings.sliced, {"slice": attributes.slices}),
    "Select": Operator("select", 2, signatures.select, meanings.select, {"axis": natural}),
    "Shape": Operator("shape", 1, signatures.shape, np.shape),
    "Reshape": Operator("reshape", 2, signatures.reshape, np.reshape),
    "Decrypt": Operator("decrypt", 2, signatures.decrypt, aes.decrypt, is_composite=True),
    "Model": replace(_arithmetic("model", 1, models.scores, onnx=string), is_composite=True),
}


def checked(
    kind: str, operands: Sequence[ValueType], given: Mapping[str, Any], vtype: ValueType
) -> tuple[dict[str, Any], ValueType]:
    """An operation's attributes in their one spelling, and the type of its result."""
    operator, found = OPERATORS[kind], {}
    if not operands if operator.arity is None else len(operands) != operator.arity:
        wanted = "one or more" if operator.arity is None else operator.arity
        raise BadValueError(f"{kind} takes {wanted} operands, not {len(operands)}")
    if unknown := given.keys() - operator.attributes.keys():
        raise BadValueError(f"{kind} has no attribute {min(unknown)}")
    for name, check in operator.attributes.items():
        try:
            found[name] = check(given.get(name))
        except ValueError as error:
            raise BadValueError(f"the {name} of {kind} must be {error}") from None
    try:
        if kind == "Constant":
            signatures.constant(vtype, found["value"])
        return found, operator.signature(vtype, *operands)
    except signatures.Mismatch as error:
        raise BadValueError(f"{kind} needs {error}") from None
