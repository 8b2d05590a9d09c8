"""Columns from pandas and Polars frames, and back. Neither library is loaded before it is used."""

from __future__ import annotations

import datetime
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.runtime.forms import PLAIN_DTYPES
from tercet.tables import codes
from tercet.tables.columns import Held

if TYPE_CHECKING:
    import polars as pl

MOST_COLUMNS, LONGEST_NAME = 2**14, 2**10


def columns_of(frame: Any) -> dict[str, Held] | None:
    """None for what is no frame. A column's kind follows from its dtype, never from its values."""
    read: Callable[[Any, str], Held]
    if _is_frame(frame, "polars"):
        names, series, read = frame.columns, frame.get_columns(), _of_polars
    elif _is_frame(frame, "pandas"):
        names, read = list(map(str, frame.columns)), _of_pandas
        series = [x for _, x in frame.items()]
    else:
        return None
    if problem := fault_in(names):
        raise InputError(problem)
    return {name: read(x, f"the column {name!r}") for name, x in zip(names, series, strict=True)}


def _is_frame(value: Any, library: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), "DataFrame", ()))


def fault_in(names: Sequence[Any]) -> str:
    if not 0 < len(names) <= MOST_COLUMNS:
        return f"a table has 1 to {MOST_COLUMNS:,} columns, not {len(names):,}"
    for name in names:
        if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
            return f"a column's name is text of 1 to {LONGEST_NAME:,} characters, not {name!r:.60}"
        if name.encode(errors="replace").decode() != name:
            return f"the name of the column {name!r} is not valid Unicode"
    name, count = Counter(names).most_common(1)[0]
    return f"{count} columns have the name {name!r}; rename one" if count > 1 else ""


def _of_polars(series: pl.Series, origin: str) -> Held:
    import polars as pl

    kind = series.dtype
    if kind.is_float() or kind.is_decimal() or kind == pl.Null:
        series = series if kind == pl.Float32 else series.cast(pl.Float64)
        return Held(series.to_numpy(), origin=origin)
    if (kind.is_integer() and kind not in (pl.Int128, pl.UInt128)) or kind == pl.Boolean:
        values = series.fill_null(strategy="zero").to_numpy()
        return Held(values, series.is_null().to_numpy(), origin=origin)
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        raise InputError(f"{origin} holds {kind}; a table holds numbers, booleans, text and dates")
    if kind.is_temporal():
        return of_objects(series.to_list(), origin)
    return _of_text(series.cast(pl.String), origin)


def _of_pandas(series: Any, origin: str) -> Held:
    missing, kind = series.isna().to_numpy(), series.dtype
    if (categories := getattr(kind, "categories", None)) is not None:
        kind = categories.dtype
    kind = getattr(kind, "numpy_dtype", kind)
    if kind.kind not in "biufc":
        return of_objects(series.to_numpy(object, copy=True, na_value=None).tolist(), origin)
    if (kind := np.dtype(kind).newbyteorder("=")) not in PLAIN_DTYPES:
        raise InputError(f"{origin} holds {kind}; numbers are real, and have up to 64 bits")
    values = np.full(len(series), np.nan if kind.kind == "f" else 0, kind)
    values[~missing] = series[~missing].to_numpy(kind)
    return Held(values, None if kind.kind == "f" else missing, origin=origin)


def of_objects(cells: list[Any], origin: str) -> Held:
    import polars as pl

    texts = [x if x is None or type(x) is str else _spelled(x) for x in cells]
    try:
        return _of_text(pl.Series(texts, dtype=pl.String), origin)
    except UnicodeError:
        raise InputError(f"{origin} holds text that is not valid Unicode") from None


def _spelled(cell: Any) -> str:
    """Alike whichever library held the cell."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00" if isinstance(cell, datetime.datetime) else "")


def _of_text(texts: pl.Series, origin: str) -> Held:
    texts = codes.cleaned(texts)
    return Held(texts.to_numpy(), texts.is_null().to_numpy(), True, origin)


def as_polars(columns: Mapping[str, Held]) -> pl.DataFrame:
    import polars as pl

    def series(x: Held) -> pl.Series:
        made = pl.Series(x.values.tolist(), dtype=pl.String) if x.is_text else pl.Series(x.values)
        return made.clone().scatter(np.flatnonzero(x.gaps()), None)

    return pl.DataFrame({name: series(x) for name, x in columns.items()})


def as_plain(column: Held) -> Array:
    """As in pandas, a gap makes a column of integers one of floats."""
    has_gaps = not column.is_text and column.missing is not None and column.missing.any()
    return np.asarray(column.with_nan() if has_gaps else column.values)


def as_text(columns: Mapping[str, Held], length: int, most: int = 30) -> str:
    """Aligned, for printing."""

    def cells(name: str, column: Held) -> list[str]:
        pairs = zip(column.values[:most].tolist(), column.gaps()[:most], strict=True)
        texts = ["-" if gap else f"{x:.8g}" if type(x) is float else str(x) for x, gap in pairs]
        texts = [x if x.isprintable() else repr(x) for x in (name, *texts)]
        return [x.rjust(max(map(len, texts))) for x in texts]

    rows = zip(*(cells(*item) for item in columns.items()), strict=True)
    return "\n".join([*map("  ".join, rows), *[f"... of {length:,} rows"] * (length > most)])
