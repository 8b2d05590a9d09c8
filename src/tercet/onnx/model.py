"""A model, which is called on arrays or traced values, and may be one party's input."""

import copy
import hashlib
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tercet.api.bundles import Bound, Bundle
from tercet.frontend.privacy import require
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import InputError, TraceError
from tercet.ir.types import Array
from tercet.onnx.architecture import Architecture, Port
from tercet.onnx.interpreter import evaluate
from tercet.onnx.ops import require_order, require_supported
from tercet.runtime.private_files import write_private


class Model(Bundle):
    """Called with the graph's inputs, it gives the graph's output, or a tuple of them."""

    kind = "model"

    def __init__(
        self,
        architecture: Architecture,
        weights: Mapping[str, Any] | None,
        labels: Sequence[str] = (),
    ) -> None:
        """The `labels` are the names of the classes, if they are text. They stay with the owner."""
        self.labels = list(labels)
        self.architecture, self._weights = architecture, weights
        self.is_stand_in = weights is None
        self.inputs = [port.name for port in architecture.inputs]
        self.outputs = [name for name, _ in architecture.outputs]
        known = [*self.inputs, *architecture.constants, *architecture.weights]
        require_order(architecture.steps, known, [value for _, value in architecture.outputs])
        require_supported(architecture.steps)
        self._digest = hashlib.sha256(architecture.text().encode()).hexdigest()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if self._weights is None:
            raise TraceError("a skeleton has no weights; give it for an input that another owns")
        given = dict(zip(self.inputs, args, strict=False)) | keywords
        if len(args) + len(keywords) != len(self.inputs) or given.keys() != set(self.inputs):
            raise TraceError(f"the model takes these inputs: {', '.join(self.inputs)}")
        inputs = {port.name: _fitted(given[port.name], port) for port in self.architecture.inputs}
        results = evaluate(self.architecture, inputs, self._weights)
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"<{'the skeleton of ' * self.is_stand_in}{self.description()}>"

    def skeleton(self) -> Model:
        """Without its weights. Other parties give this for the input that holds the model."""
        return Model(self.architecture, None)

    def save_skeleton(self, path: str | os.PathLike[str]) -> None:
        if (path := Path(path)).suffix.lower() != ".skeleton":
            raise InputError(f"the name of a skeleton file ends in .skeleton, unlike {path}")
        write_private(path, lambda stream: stream.writelines([self.architecture.text().encode()]))
        path.chmod(0o644)

    def outline(self) -> str:
        return self._digest

    def arrays(self) -> Mapping[str, Array]:
        return self._weights or {
            name: np.broadcast_to(np.zeros((), form.dtype), form.shape)
            for name, form in self.architecture.weights.items()
        }

    def traced(self, tensors: Mapping[str, Tensor]) -> Model:
        traced = copy.copy(self)
        traced._weights, traced.is_stand_in = tensors, False
        return traced

    def bound_of(self, part: str, declared: Bound) -> float | None:
        """One number is for the floats. Integers have their dtypes' ranges."""
        if isinstance(declared, Mapping) or self.architecture.weights[part].dtype.kind == "f":
            return super().bound_of(part, declared)
        return None

    def description(self) -> str:
        steps, weights = self.architecture.steps, self.architecture.weights
        ops = Counter(step.op for step in steps if step.op != "Forest")
        parts = [f"{count} {op}" for op, count in ops.items()]
        for step in steps:
            match step.op, weights.get(step.named.get("leaves", "")):
                case "Forest", (_, (trees, leaves, _), _):
                    parts.append(f"{trees} trees of depth {leaves.bit_length() - 1}")
        count = sum(math.prod(form.shape) for form in weights.values())
        return (
            f"a model with the skeleton {self._digest[:12]} ({', '.join(parts)}) "
            f"and {count:,} weights"
        )


def _fitted(x: Any, port: Port) -> Any:
    x = x if isinstance(x, Tensor | np.ndarray) else np.copy(x)  # A traced table gives a tensor.
    if port.shape is not None and (
        x.ndim != len(port.shape)
        or any(n not in (None, length) for n, length in zip(port.shape, x.shape, strict=True))
    ):
        wanted = ", ".join("any" if n is None else str(n) for n in port.shape)
        raise TraceError(f"the model's input {port.name!r} has the shape ({wanted}), not {x.shape}")
    if x.dtype.kind not in {"b": "b", "f": "biuf"}.get(port.dtype.kind, "biu"):
        raise TraceError(f"the model's input {port.name!r} is {port.dtype}, not {x.dtype}")
    if x.dtype.kind == port.dtype.kind == "f" or x.dtype == port.dtype:
        return x
    if port.dtype.kind == "f":
        return x.astype(np.float64)
    if not np.can_cast(x.dtype, port.dtype):  # A cast in the clear would wrap.
        limits = np.iinfo(port.dtype)
        fits = (x >= limits.min) & (x <= limits.max)
        require(fits, f"the model's input {port.name!r} must fit {port.dtype}")
    return x.astype(port.dtype)
