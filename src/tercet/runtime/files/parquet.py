"""Read the columns of a Parquet file."""

from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from tercet.ir.errors import InputError
from tercet.runtime.files.cells import Cells, trimmed
from tercet.runtime.files.layout import STORED, Layout
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import Selection, tidy
from tercet.runtime.files.stacks import counts, mapped

_ROW_LABELS = "__index_level_"  # pandas saves them, but they are no column to its users.


def read_parquet(selection: Selection) -> Cells:
    try:
        with selection.path.open("rb") as stream:  # Polars would take a name for a pattern or URL.
            return _read(selection, stream)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{selection.path} cannot be read as a Parquet file: {reason}") from None


def _read(selection: Selection, stream: BinaryIO) -> Cells:
    scan = pl.scan_parquet(stream)
    schema = list(scan.collect_schema().items())
    names = {n: tidy(x) for n, (x, _) in enumerate(schema, 1) if not x.startswith(_ROW_LABELS)}
    layout, chosen = Layout(str(selection.path), 0, names), selection.choose(names)
    for column in chosen:
        dtype = schema[column - 1][1]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise layout.error(1, column, f"the column holds {dtype}; convert it or leave it out")
    height = scan.select(pl.len()).collect().item()
    if not height:
        raise InputError(f"{selection.path} has no rows")
    check_size(selection.path, cells=height * len(chosen), columns=len(chosen))
    # Without their names, since Polars takes one such as `*` for a pattern.
    scan = scan.select(pl.nth(column - 1).alias(str(column)) for column in chosen)
    scan = scan.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    # A long text that is stored once may stand in every row.
    lengths = scan.select(cs.string().str.len_bytes().cast(pl.Int64).sum())
    check_size(selection.path, size=sum(x.item() for x in lengths.collect(engine="streaming")))
    columns = dict(zip(chosen, scan.collect(), strict=True))
    for dtype in {x.dtype for x in columns.values()}:
        alike = {column: x for column, x in columns.items() if x.dtype == dtype}
        if dtype.is_numeric() and not dtype.is_float():  # Those that would be rounded stay digits.
            long = counts(alike, lambda x: x.cast(pl.Float64).abs() >= 2.0**53)
            columns |= {x: alike.pop(x).cast(pl.String) + STORED for x in long if long[x]}
        columns |= mapped(alike, _plain)
    return Cells(layout, pl.int_range(1, height + 1, eager=True), columns, chosen)


def _plain(column: pl.Series) -> pl.Series:
    """Numbers as Float64, and all but booleans as the text that a CSV file would have."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    return column if column.dtype == pl.Boolean else trimmed(column.cast(pl.String))
