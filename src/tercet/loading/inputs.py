"""The value of a computation's parameter, from the file that names it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tercet.api.inputs import Input
from tercet.ir.placements import Replicated
from tercet.runtime.files import read_input
from tercet.runtime.kept import SUFFIX, Kept

FILE_NAME = re.compile(r".*\.(csv|tsv|txt|npy)|[^'\"]*/[^'\"]*", re.IGNORECASE)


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
