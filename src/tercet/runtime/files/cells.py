"""A file's columns before their kinds are known, and the checks that they form one table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

import polars as pl

from tercet.ir.errors import InputError
from tercet.runtime.files.layout import STORED, Layout, Record
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import Selection

_BATCH_CELLS = 200_000  # Only so many are Python objects at a time.

Block = tuple[pl.Series, dict[int, pl.Series]]  # Some rows' numbers, and their text by column.


@dataclass(frozen=True)
class Cells:
    """A column is text, with null for an empty cell, unless its file stores it as another kind."""

    layout: Layout
    rows: pl.Series  # Their numbers in the file.
    columns: dict[int, pl.Series]
    chosen: dict[int, str | None]

    def refuse(self, column: int, wrong: pl.Series, cause: str) -> None:
        """Quote the first wrong cell, if there is one."""
        if wrong.any():
            index = wrong.arg_true()[0]
            cell = self.columns[column][index]
            text = str(cell).removesuffix(STORED)
            shown = "the value" if cell is None else repr(text[:37] + "..." if text[40:] else text)
            raise self.layout.error(self.rows[index], column, f"{shown} {cause}")

    def choice(self, column: int, kind: str) -> str:
        """What to write after the file's name, to give this column a kind."""
        return f":{self.layout.names[column]}={kind},..."


def gather(selection: Selection, layout: Layout, blocks: Iterable[Block]) -> Cells:
    check_size(selection.path, columns=len(layout.names))
    chosen = selection.choose(layout.names)
    rows = pl.Series(dtype=pl.Int64)
    columns: dict[int, pl.Series] = {}
    for numbers, parts in blocks:
        rows.append(numbers)
        for column, part in parts.items():
            columns[column] = columns[column].append(part) if column in columns else part
    if rows.is_empty():
        raise InputError(f"{layout.file} has no data below its header in row {layout.header_row}")
    if len(layout.names) == 1:
        _check_gaps(rows, layout)
    for column in columns:
        columns[column] = trimmed(columns[column])
    return Cells(layout, rows, columns, chosen)


def blocks_of(
    selection: Selection, layout: Layout, records: Iterable[Record], cells: int = 0
) -> Iterator[Block]:
    """The rows below the header, without the empty ones. So many `cells` came before them."""
    width = max(layout.names)
    for batch in _batches(selection, layout, records, cells):
        numbers, texts = zip(*batch, strict=True)
        parts = {}
        # The row of empty cells on top gives every batch all columns.
        for column, (_, *text) in enumerate(zip_longest([""] * width, *texts, fillvalue=""), 1):
            if column in layout.names:
                parts[column] = pl.Series(text, dtype=pl.String)
            elif (column > width or selection.takes_all) and "".join(text).strip():
                raise layout.error(
                    next(row for row, cell in zip(numbers, text, strict=True) if cell.strip()),
                    column,
                    f"the header in row {layout.header_row} has no name for this column; name it, "
                    "remove it if it is a row index, or look for a stray separator",
                )
        yield pl.Series(numbers), parts


def trimmed(text: pl.Series) -> pl.Series:
    bare = pl.first().str.strip_chars()
    return text.rechunk().to_frame().select(pl.when(bare != "").then(bare)).to_series()


def _batches(
    selection: Selection, layout: Layout, records: Iterable[Record], cells: int
) -> Iterator[list[Record]]:
    batch: list[Record] = []
    width = max(layout.names)
    for number, record in records:
        if number > layout.header_row and any(map(str.strip, record)):
            batch.append((number, record))
            width = max(width, len(record))
            # Each column of a batch has a fixed cost, so a wide table too needs some rows in it.
            if len(batch) >= max(_BATCH_CELLS // width, 50):
                check_size(selection.path, cells=(cells := cells + len(batch) * width))
                yield batch
                batch, width = [], max(layout.names)
    if batch:
        check_size(selection.path, cells=cells + len(batch) * width)
        yield batch


def _check_gaps(rows: pl.Series, layout: Layout) -> None:
    """In a single column a missing value is an empty row, and skipping it would shift the rest."""
    steps = rows.diff().fill_null(rows[0] - layout.header_row)
    double_spaced = len(rows) > 1 and (steps == 2).all()
    if (steps > 1).any() and not double_spaced:
        index = (steps > 1).arg_true()[0]
        raise layout.error(
            rows[index] - steps[index] + 1,
            min(layout.names),
            "an empty row in a single column may be a missing value; write NA or remove the row",
        )
