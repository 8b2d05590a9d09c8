"""Load the computation that `job.py:train` names, and its inputs from files."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tercet.api.computation import Computation
from tercet.api.inputs import Input
from tercet.ir.errors import InputError
from tercet.ir.placements import Replicated
from tercet.runtime.files import read_input
from tercet.runtime.kept import SUFFIX, Kept

FILE_NAME = re.compile(r".*\.(csv|tsv|txt|npy)|[^'\"]*/[^'\"]*", re.IGNORECASE)


def split_reference(reference: str) -> tuple[Path, str]:
    """The file and the function's name, which is empty if it was left out."""
    file, colon, name = reference.rpartition(":")
    return (Path(file), name) if colon else (Path(reference), "")


def load_job(reference: str) -> Computation:
    path, name = split_reference(reference)
    members = vars(_execute(path))
    found = members.get(name)
    if isinstance(found, Computation):
        return found
    if not name:
        problem = f"name a computation, as in {path}:FUNCTION"
    elif name in members:
        problem = f"{name!r} in {path} is not a computation: decorate it with @tc.computation"
    else:
        problem = f"{path} has no function {name!r}"
    choices = [key for key, member in members.items() if isinstance(member, Computation)]
    raise InputError(f"{problem}. Computations in this file: {', '.join(choices) or 'none'}")


def _execute(path: Path) -> ModuleType:
    """Run the file as Python would, except that its `__main__` block stays out."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the job {path}: {error.strerror or error}") from None
    if b"\0" in source:
        raise InputError(f"the job {path} is not a Python source file")
    module = ModuleType("__job__")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.insert(0, str(path.resolve().parent))
    exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def load_input(path: Path, declared: Input | None, party: str | None) -> tuple[Any, list[Path]]:
    """The value of a parameter, which is public if not `declared`, and the files that held it."""
    if declared and (parts := _kept_files(path, declared, party)):
        return [Kept.load(part) for part in parts], parts
    return read_input(path), [path]


def _kept_files(path: Path, declared: Input, party: str | None) -> list[Path]:
    """`out/model` stands for `out/model.clinic.kept`, and so on for each party that runs here."""
    if path.suffix == SUFFIX:
        return [path]
    if not isinstance(declared.owner, Replicated) or FILE_NAME.fullmatch(path.name):
        return []
    return [Path(f"{path}.{name}{SUFFIX}") for name in ([party] if party else declared.owner.names)]
