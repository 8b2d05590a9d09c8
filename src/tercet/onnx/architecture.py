"""All that is public about a model, and its text, which is the skeleton file in format 1."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.types import Array
from tercet.runtime.forms import Form

FORMAT, VERSION = "tercet skeleton", 1


class Port(NamedTuple):
    """An input of the graph."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None  # None stands for any length, or any rank.


@dataclass
class Step:
    """One op. An operand that is left out has the name ""."""

    op: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)  # The public attributes.
    named: dict[str, str] = field(default_factory=dict)  # The others, which are values.

    @property
    def operands(self) -> list[str]:
        return [name for name in [*self.inputs, *self.named.values()] if name]


@dataclass(frozen=True)
class Architecture:
    opset: int
    inputs: list[Port]
    outputs: list[tuple[str, str]]  # Each one's own name, and that of its value.
    steps: list[Step]
    constants: Mapping[str, Array]  # Those that decide shapes.
    weights: Mapping[str, Form]

    def text(self) -> str:
        """JSON with one item a line, so that a person can read what it discloses."""
        lists: dict[str, list[Any]] = {
            "inputs": [[name, dtype.name, shape] for name, dtype, shape in self.inputs],
            "outputs": self.outputs,
            "steps": [[x.op, x.inputs, x.outputs, x.settings, x.named] for x in self.steps],
            "constants": [
                [name, Form(x.dtype, x.shape).to_json(), x.ravel().tolist()]
                for name, x in self.constants.items()
            ],
            "weights": [[name, form.to_json()] for name, form in self.weights.items()],
        }
        parts = [f'{{"format": "{FORMAT}", "version": {VERSION}, "opset": {self.opset}']
        for key, items in lists.items():
            lines = ",".join(f"\n  {json.dumps(item, sort_keys=True)}" for item in items)
            parts.append(f'"{key}": [{lines}]')
        return ",\n".join(parts) + "}\n"

    @staticmethod
    def from_text(text: bytes) -> Architecture:
        """Raises ValueError for what is no skeleton."""
        try:
            data = json.loads(text)
            if (found := (data["format"], data["version"])) != (FORMAT, VERSION):
                raise ValueError(f"its format is {found}, and this Tercet reads version {VERSION}")
            return Architecture(
                int(data["opset"]),
                [_port(*item) for item in data["inputs"]],
                [(str(name), str(value)) for name, value in data["outputs"]],
                [_step(*item) for item in data["steps"]],
                {str(name): _array(*rest) for name, *rest in data["constants"]},
                {str(name): Form.from_json(form) for name, form in data["weights"]},
            )
        except TypeError, LookupError, AttributeError, OverflowError, RecursionError:
            raise ValueError("it lacks the structure of one") from None


def _port(name: Any, dtype: Any, shape: Any) -> Port:
    lengths = None if shape is None else tuple(None if n is None else int(n) for n in shape)
    return Port(str(name), Form.from_json([dtype, [], None]).dtype, lengths)


def _step(op: Any, inputs: Any, outputs: Any, settings: Any, named: Any) -> Step:
    values = {key: str(name) for key, name in named.items()}
    return Step(str(op), [*map(str, inputs)], [*map(str, outputs)], {**settings}, values)


def _array(form: Any, values: Any) -> Array:
    dtype, shape, _ = Form.from_json(form)
    return np.array(values, dtype).reshape(shape)
