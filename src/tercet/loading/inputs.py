"""The value of a computation's parameter, from the file that names it."""

import re
from pathlib import Path
from typing import Any

from tercet.api.inputs import Input, MatrixInput
from tercet.ir.placements import Host, Replicated
from tercet.runtime.files import FORMATS, Selection, read_array, read_input
from tercet.runtime.kept import SUFFIX, Kept

_SUFFIXES = "|".join(map(re.escape, [*FORMATS, ".onnx", ".skeleton"]))
FILE_NAME = re.compile(rf".*({_SUFFIXES})|[^'\"]*(({_SUFFIXES})[@:].*|/[^'\"]*)", re.IGNORECASE)


def load_input(path: Path, declared: Input | None, party: str | None) -> tuple[Any, list[Path]]:
    """The value of a parameter, which is public if not `declared`, and the files that held it."""
    if declared and (parts := _kept_files(path, declared, party)):
        return [Kept.load(part) for part in parts], parts
    if path.suffix.lower() in (".onnx", ".skeleton"):
        from tercet.onnx import load  # Other jobs need not wait for it.

        return load(path), [path]
    file = Selection.parse(str(path)).path
    if declared and isinstance(declared.owner, Host) and not isinstance(declared, MatrixInput):
        return read_input(path), [file]
    array = read_array(path)
    if isinstance(declared, MatrixInput) and array.ndim == 1 and file.suffix.lower() != ".npy":
        array = array[:, None]
    return array, [file]


def is_stand_in(file: object) -> bool:
    """Whether a party may give this file for an input that another owns."""
    return isinstance(file, str) and file.lower().endswith(".skeleton")


def _kept_files(path: Path, declared: Input, party: str | None) -> list[Path]:
    """`out/model` stands for `out/model.clinic.kept`, and so on for each party that runs here."""
    if path.suffix == SUFFIX:
        return [path]
    if not isinstance(declared.owner, Replicated) or FILE_NAME.fullmatch(path.name):
        return []
    return [Path(f"{path}.{name}{SUFFIX}") for name in ([party] if party else declared.owner.names)]
