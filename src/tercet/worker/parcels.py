"""Values between a worker and a caller: a line of JSON for the nesting, then .npy arrays.

In the nesting, a number stands for an array. A string stands for a table, and is itself JSON: for
each column its name, the array of its values, and the array that marks the missing ones.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tercet.ir import nests
from tercet.ir.types import Array
from tercet.runtime.files import as_frame
from tercet.runtime.forms import PLAIN_DTYPES
from tercet.runtime.kept import Kept

if TYPE_CHECKING:
    import polars as pl

PARCEL_LIMIT = 4 * 2**30
_OUTLINE_LIMIT = 16 * 2**20


def pack(results: Any, stream: BinaryIO) -> None:
    arrays: list[Array] = []

    def outline(value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = value._asdict()
        if (frame := as_frame(value)) is not None:
            return json.dumps([[x.name, outline(_values(x)), outline(x.is_null())] for x in frame])
        if isinstance(value, Mapping):
            return {str(key): outline(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [outline(item) for item in value]
        # Whoever gathered two parts of a kept secret would hold the secret.
        if value is None or isinstance(value, Kept):
            return None
        arrays.append(np.asarray(value))
        return len(arrays) - 1

    stream.write(json.dumps([outline(results), len(arrays)]).encode() + b"\n")
    for array in arrays:
        np.lib.format.write_array(stream, array, allow_pickle=False)


def unpack(stream: IO[bytes]) -> Any:
    """Whatever the other side sent, the only error is ValueError."""
    try:
        return _unpacked(stream)
    except Exception as error:  # The readers of JSON and .npy have many ways to fail.
        raise ValueError("the parcel is damaged") from error


def _unpacked(stream: IO[bytes]) -> Any:
    outline, count = json.loads(stream.readline(_OUTLINE_LIMIT))
    arrays = [np.lib.format.read_array(stream, allow_pickle=False) for _ in range(count)]

    def result(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return _frame([(name, arrays[x], arrays[gaps]) for name, x, gaps in json.loads(leaf)])
        return None if leaf is None else arrays[leaf][()]

    return nests.transform(result, outline)


def _values(column: pl.Series) -> Array:
    if column.dtype.to_python() in (bool, int, float):
        return column.fill_null(strategy="zero").to_numpy()
    return np.array(column.cast(str).fill_null("").to_list(), dtype=str)


def _frame(columns: list[tuple[str, Array, Array]]) -> pl.DataFrame:
    import polars as pl  # Slow to import, and not every job needs it.

    height = columns[0][1].size if columns else 0
    for _, values, gaps in columns:
        is_plain = values.dtype in PLAIN_DTYPES or values.dtype.kind == "U"
        if not (is_plain and gaps.dtype == bool and values.shape == gaps.shape == (height,)):
            raise ValueError("these are not the columns of a table")
    return pl.DataFrame(
        {name: pl.Series(x).set(pl.Series(gaps), None) for name, x, gaps in columns}
    )
