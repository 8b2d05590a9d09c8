"""The operator Model, which Moose lacks: a whole ONNX graph, run by `tercet.onnx`."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.ir.errors import TraceError

if TYPE_CHECKING:
    from onnx import ModelProto


def as_attribute(model: ModelProto) -> str:
    return base64.b64encode(model.SerializeToString(deterministic=True)).decode()


def scores(x: Any, onnx: str) -> Any:
    """The graph's last output, with a row for each of x. A classifier's labels come before it."""
    try:
        from tercet.onnx import load, messages

        content = base64.b64decode(onnx, validate=True)
    except ImportError:
        raise TraceError("a model needs the onnx package: pip install 'tercet[onnx]'") from None
    except ValueError:
        raise TraceError("the model is not written in base64") from None
    results = load(messages.parsed(content))(x)
    return np.reshape(results[-1] if isinstance(results, tuple) else results, (len(x), -1))
