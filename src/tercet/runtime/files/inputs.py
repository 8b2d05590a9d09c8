"""Read one input from a CSV or `.npy` file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.ir.errors import InputError

# Every cell is held as text while it is checked, at many times its size in the file.
CSV_LIMIT = 128 * 2**20
NPY_LIMIT = 4096 * 2**20


def read_input(file: str | os.PathLike[str]) -> NDArray[Any]:
    """The array in a file, or an `InputError` that says where and why it cannot be read.

    A `.npy` file (up to 4 GiB) keeps its shape and dtype. Any other file is UTF-8 CSV (up to
    128 MiB) with a header row. One column gives a vector and several a matrix. The dtype is bool
    if every cell is true or false, else float64, so that `3` and `3.0` make the same job.
    """
    path = Path(file)
    try:
        return _read_npy(path) if path.suffix.lower() == ".npy" else _read_csv(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _check_size(path: Path, limit: int, advice: str) -> None:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB; {advice}")


def _read_npy(path: Path) -> NDArray[Any]:
    _check_size(path, NPY_LIMIT, "load it yourself and call the computation from Python")
    try:
        with path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} cannot be read as a .npy file of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {array.dtype}; an input holds floats, integers or booleans")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_csv(path: Path) -> NDArray[Any]:
    _check_size(path, CSV_LIMIT, "save the array as .npy")
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8, or as .npy") from None

    # These import Polars, which a job without CSV files should not wait for.
    from tercet.runtime.files.cells import split_cells
    from tercet.runtime.files.layout import find_layout
    from tercet.runtime.files.values import parse_values

    layout = find_layout(path, lines)
    values = parse_values(split_cells(lines, layout), layout)
    return values if len(layout.names) == 1 else values.reshape(-1, len(layout.names))
