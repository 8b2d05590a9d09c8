"""Read a CSV, Parquet or Excel file as a Polars frame."""

import polars as pl

from tercet.runtime.files import extras
from tercet.runtime.files.delimited import read_delimited
from tercet.runtime.files.kinds import read_columns
from tercet.runtime.files.parquet import read_parquet
from tercet.runtime.files.selection import Selection
from tercet.runtime.files.workbooks import read_workbook


def read_frame(selection: Selection, as_numbers: bool, gaps: bool) -> pl.DataFrame:
    """With `as_numbers`, text is an error. Without `gaps`, so is a missing cell."""
    if selection.format == "parquet":  # Written by programs, which add no totals.
        cells = read_parquet(selection)
        columns = read_columns(cells, as_numbers)
    else:
        if selection.format == "workbook":
            cells = read_workbook(selection)
        else:
            cells = read_delimited(selection)
        extras.check_spaces(cells)
        extras.check_labels(cells)
        columns = read_columns(cells, as_numbers)
        extras.check_units(cells)
        extras.check_sums(cells, columns)
    for column, values in columns.items():
        if values.has_nulls() and not gaps:
            cells.refuse(column, values.is_null(), "is missing; fill it in, or remove the row")
    return pl.DataFrame({cells.layout.names[column]: x for column, x in columns.items()})
