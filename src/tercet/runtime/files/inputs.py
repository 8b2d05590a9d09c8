"""Read one input from a file, or say where and why it cannot be read."""

from __future__ import annotations

import os
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import Selection

if TYPE_CHECKING:
    import polars as pl


def read_input(file: str | os.PathLike[str]) -> pl.DataFrame | Array:
    """The array in a `.npy` file, or the table in any other. The name may end in a `Selection`.

    A column is text, boolean or float64, so that `3` and `3.0` make the same job.
    """
    return _read(Selection.parse(os.fspath(file)), as_numbers=False, gaps=True)


def read_array(file: str | os.PathLike[str], gaps: bool = False) -> Array:
    """Of a table, one column gives a vector and several a matrix, which is bool if all are.

    A missing cell is refused, or with `gaps` is NaN.
    """
    found = _read(Selection.parse(os.fspath(file)), as_numbers=True, gaps=gaps)
    if isinstance(found, np.ndarray):
        return found
    found.columns = list(map(str, range(found.width)))  # Polars takes `*` for a pattern.
    if any(column.has_nulls() for column in found):
        found = found.cast(dict.fromkeys(found.columns, float))
    array = found.to_numpy(order="c", writable=True)
    return array[:, 0] if found.width == 1 else array


def _read(selection: Selection, as_numbers: bool, gaps: bool) -> pl.DataFrame | Array:
    try:
        check_size(selection.path, size=selection.path.stat().st_size)
        if selection.sheet is not None and selection.format != "workbook":
            raise InputError(f"{selection.path} has no sheets; choose columns with a colon")
        if selection.format == "array":
            return _read_npy(selection)
        # It imports Polars, which a job without tables should not wait for.
        from tercet.runtime.files.frames import read_frame

        return read_frame(selection, as_numbers, gaps)
    except OSError as error:
        raise InputError(f"cannot read {selection.path}: {error.strerror or error}") from None


def _read_npy(selection: Selection) -> Array:
    path = selection.path
    if selection.entries:
        raise InputError(f"{path} has no named columns to choose from")
    try:
        with path.open("rb") as stream:
            array: np.ndarray[Any, Any] = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise InputError(f"{path} cannot be read as a .npy file of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {array.dtype}; an input holds floats, integers or booleans")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
