"""From ONNX's protobuf messages to steps and arrays. Nothing else needs the onnx package."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.onnx.architecture import Port, Step
from tercet.onnx.draft import Draft
from tercet.onnx.ops.registry import DTYPES

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_OLDEST_OPSET = 7  # Before it, these ops broadcast by other rules:
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "PRelu")


def parsed(content: bytes) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        raise InputError("it is no ONNX file, or it is cut short") from None
    return model


def read(model: Any, folder: Path | None) -> Draft:
    if not isinstance(model, onnx.ModelProto):
        raise InputError(f"give a path or an onnx.ModelProto, not a {type(model).__name__}")
    if not model.graph.output:
        raise InputError("it holds no graph with an output")
    try:
        return _read(
            onnx.inliner.inline_local_functions(model) if model.functions else model, folder
        )
    except (onnx.checker.ValidationError, ValueError, TypeError, OSError, RuntimeError) as error:
        raise InputError(f"it is malformed: {error}") from None


def _read(model: onnx.ModelProto, folder: Path | None) -> Draft:
    graph = model.graph
    opset = max((x.version for x in model.opset_import if x.domain in _DOMAINS[:2]), default=0)
    values = {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
    steps = []
    for node in graph.node:
        op = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        if node.domain in _DOMAINS[:2] and opset < _OLDEST_OPSET and op in _BROADCASTING:
            op += f" of opset {opset}"
        settings = {x.name: _attribute(x, folder) for x in node.attribute}
        match op, list(settings.values()), list(node.output):
            case "Constant", [value], [name] if value is not None:
                values[name] = np.asarray(value)
            case _:
                steps.append(Step(op, list(node.input), list(node.output), settings))
    inputs = [_port(x) for x in graph.input if x.name not in values]
    return Draft(opset, inputs, [x.name for x in graph.output], steps, values)


def _port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if tensor.elem_type not in DTYPES:
        raise InputError(f"its input {value.name!r} is no array of booleans, integers or floats")
    shape = tuple(x.dim_value if x.dim_value > 0 else None for x in tensor.shape.dim)
    return Port(value.name, DTYPES[tensor.elem_type], shape if tensor.HasField("shape") else None)


def _attribute(attribute: AttributeProto, folder: Path | None) -> Any:
    """Float data becomes an array. Graphs and other such values become None."""
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.TENSOR:
            return _array(value, folder)
        case AttributeProto.FLOAT | AttributeProto.FLOATS:
            return np.array(value, np.float32)
        case AttributeProto.INT | AttributeProto.INTS:
            return value
        case AttributeProto.STRING:
            return value.decode()
        case AttributeProto.STRINGS:
            return [text.decode() for text in value]
    return None


def _array(tensor: TensorProto, folder: Path | None) -> Array:
    if tensor.data_type not in (*DTYPES, TensorProto.STRING):
        kind = TensorProto.DataType.Name(tensor.data_type)
        raise InputError(f"its tensor {tensor.name!r} has the unsupported type {kind}")
    if tensor.data_location != TensorProto.EXTERNAL:
        return numpy_helper.to_array(tensor)
    if folder is None:
        raise InputError("it keeps weights in other files; give its path, not its message")
    for name in (entry.value for entry in tensor.external_data if entry.key == "location"):
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"its weight file {name!r} lies outside its folder")
    return numpy_helper.to_array(tensor, str(folder))
