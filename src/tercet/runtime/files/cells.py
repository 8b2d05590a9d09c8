"""Split the rows below a CSV header into cells, and check that they form a full table."""

from __future__ import annotations

import re

import polars as pl

from tercet.ir.errors import InputError
from tercet.runtime.files.layout import Layout

_TEXT = pl.col("text")


def split_cells(lines: list[str], layout: Layout) -> pl.DataFrame:
    """The `row`, `column` and `text` of each cell, in reading order, without empty rows.

    `polars.read_csv` cannot say in which row of a ragged file it failed, hence the splitting here.
    """
    rows = pl.DataFrame({"text": lines[layout.header_row :]}, schema={"text": pl.String})
    rows = rows.with_row_index("row", offset=layout.header_row + 1)
    if rows["text"].str.contains('"', literal=True).any():
        separator = re.escape(layout.separator)
        split = (_TEXT + layout.separator).str.extract_all(rf'("[^"]*"|[^{separator}])*{separator}')
        bare = _TEXT.str.strip_suffix(layout.separator).str.replace(r'^\s*"(.*)"\s*$', "$1")
    else:
        split, bare = _TEXT.str.split(layout.separator), _TEXT
    cells = (
        rows.with_columns(split)
        .with_columns(column=pl.int_ranges(1, _TEXT.list.len() + 1, dtype=pl.UInt32))
        .explode("text", "column")
        .with_columns(bare.str.strip_chars())
        .filter(_TEXT != "")
    )
    if cells.is_empty():
        raise InputError(f"{layout.path} has no data below its header in row {layout.header_row}")
    _check_columns(cells, layout)
    if len(layout.names) == 1:
        _check_gaps(cells["row"], layout)
    return cells


def _check_columns(cells: pl.DataFrame, layout: Layout) -> None:
    unnamed = cells.filter(~pl.col("column").is_in(list(layout.names)))
    if not unnamed.is_empty():
        first = unnamed.row(0, named=True)
        raise layout.error(
            first["row"],
            first["column"],
            f"the header in row {layout.header_row} has no name for this column; name it, "
            "remove it if it is a row index, or look for a stray separator",
        )
    short = cells["row"].rle().struct.unnest().filter(pl.col("len") < len(layout.names))
    if not short.is_empty():
        row = short["value"][0]
        filled = set(cells.filter(pl.col("row") == row)["column"])
        raise layout.error(
            row,
            min(set(layout.names) - filled),
            "the value is missing; fill it in, or remove the row if it is not data",
        )


def _check_gaps(rows: pl.Series, layout: Layout) -> None:
    """In a single column a missing value is an empty row, and skipping it would shift the rest."""
    steps = rows.diff().fill_null(rows[0] - layout.header_row)
    double_spaced = len(rows) > 1 and (steps == 2).all()
    if (steps > 1).any() and not double_spaced:
        index = (steps > 1).arg_true()[0]
        raise layout.error(
            rows[index] - steps[index] + 1,
            min(layout.names),
            "an empty row in a single column may be a missing value; fill it in or remove the row",
        )
