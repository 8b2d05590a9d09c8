"""A program as bytes, in format 1: its text, below a comment with what the text cannot say."""

import json
from dataclasses import replace

from tercet.ir.errors import InputError
from tercet.moose import text
from tercet.moose.computation.computation import Computation
from tercet.moose.computation.placements import GroupPlacement

_MARK, _VERSION = b"// tercet.moose ", 1


def serialize_computation(computation: Computation) -> bytes:
    groups = {
        name: operation.placement.name
        for name, operation in computation.operations.items()
        if isinstance(operation.placement, GroupPlacement)
    }
    header = json.dumps({"version": _VERSION, "placements": groups})
    return _MARK + f"{header}\n{text.write(computation)}".encode()


def deserialize_computation(bytes_stream: bytes, file: str = "") -> Computation:
    """Plain text is read too. Errors name the `file`."""
    groups = _placement_names(bytes_stream)
    operations = text.read_bytes(bytes_stream, file).operations
    for name, group in groups.items():
        if name in operations and isinstance(old := operations[name].placement, GroupPlacement):
            operations[name] = replace(operations[name], placement=replace(old, name=str(group)))
    return Computation(operations)


def _placement_names(data: bytes) -> dict[str, str]:
    if not data.startswith(_MARK):
        return {}
    try:
        header = json.loads(data[len(_MARK) :].partition(b"\n")[0])
    except ValueError, RecursionError:
        header = None
    match header:
        case {"version": int(version)} if version > _VERSION:
            raise InputError(f"the program has format {version}, which needs a newer Tercet")
        case {"version": int(), "placements": dict(names)}:
            return names
    raise InputError("the first line of the program is damaged")
