"""The computation in which a client gets the predictions of another party's model."""

from collections.abc import Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import numpy as np

from tercet.api.computation import Computation
from tercet.api.inputs import Input
from tercet.frontend.privacy import reveal
from tercet.ir.errors import InputError
from tercet.ir.placements import Host, replicated
from tercet.ir.types import Array
from tercet.onnx.architecture import Port
from tercet.onnx.model import Model
from tercet.runtime.files import Selection, read_array


def prediction(model: Model, rows: Input, weights: Input, helper: Host) -> Computation:
    """Its parameters are `model`, and `rows` or, for several inputs, `rows_0` and so on."""
    client, owner, count = rows.owner, weights.owner, len(model.inputs)
    assert isinstance(client, Host) and isinstance(owner, Host)
    names = ["rows"] if count == 1 else [f"rows_{k}" for k in range(count)]

    def predict(model: Model, *inputs: Any) -> Any:
        results = model(*inputs)
        results = results if isinstance(results, tuple) else [results]
        return reveal(dict(zip(model.outputs, results, strict=True)), to=client)

    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ["model", *names]]
    predict.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    inputs = {"model": weights} | dict.fromkeys(names, rows)
    return Computation(predict, replicated(client, owner, helper), inputs)


def read_rows(files: Sequence[Path], model: Model) -> list[Array]:
    """A file for each input, or one table with a column named after each."""
    ports, steps = model.architecture.inputs, model.architecture.steps
    names = [str(file) for file in files]
    if len(files) < len(ports):
        if Selection.parse(names[0]).entries:
            raise InputError("the model picks its own columns by name, so give only the file")
        quoted = (port.name.replace('"', '""') for port in ports)
        names = [f'{files[0]}:"{column}"' for column in quoted]
    gaps = any(step.op in ("Imputer", "Forest", "IsNaN") for step in steps)
    return [_as_input(read_array(x, gaps), port) for x, port in zip(names, ports, strict=True)]


def _as_input(rows: Array, port: Port) -> Array:
    """A CSV file gives floats even for whole numbers, and a vector for one column."""
    if rows.ndim == 1 and port.shape and len(port.shape) == 2:
        rows = rows[:, None]
    if rows.dtype.kind != "f" or port.dtype.kind == "f":
        return rows
    with np.errstate(invalid="ignore"):
        converted = rows.astype(port.dtype)
    if not np.array_equal(converted, rows):
        raise InputError(f"the model's input {port.name!r} takes {port.dtype} values, unlike these")
    return converted
