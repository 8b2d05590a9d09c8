"""A file's columns before their kinds are known, and the checks that they form one table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import polars as pl

from tercet.ir.errors import InputError
from tercet.runtime.files.layout import STORED, Layout, Record
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import INVISIBLE, Selection
from tercet.runtime.files.stacks import mapped

_BATCH_CELLS = 200_000  # Only so many are Python objects at a time.
# White space, and the invisible marks that come with pasted text.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + INVISIBLE

Block = tuple[pl.Series, dict[int, pl.Series]]  # Some rows' numbers, and their cells by column.


@dataclass(frozen=True)
class Cells:
    """A column is text, with null for an empty cell, unless its file stores it as another kind."""

    layout: Layout
    rows: pl.Series  # Their numbers in the file.
    columns: dict[int, pl.Series]
    chosen: dict[int, str | None]

    @property
    def texts(self) -> dict[int, pl.Series]:
        return {column: x for column, x in self.columns.items() if x.dtype == pl.String}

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

    def as_text(self, column: int) -> str:
        return f"or read the column as text with {self.choice(column, 'text')}"


def gather(selection: Selection, layout: Layout, blocks: Iterable[Block]) -> Cells:
    check_size(selection.path, columns=len(layout.names))
    chosen = selection.choose(layout.names)
    rows = pl.Series(dtype=pl.Int64)
    columns = defaultdict(list)
    for numbers, parts in blocks:
        rows.append(numbers)
        for column, part in parts.items():
            columns[column].append(part)
    if rows.is_empty():
        raise InputError(f"{layout.file} has no data below its header in row {layout.header_row}")
    if len(layout.names) == 1:
        _check_gaps(rows, layout)
    cells = Cells(layout, rows, {x: _chained(columns.pop(x)) for x in list(columns)}, chosen)
    cells.columns.update(mapped(cells.texts, trimmed))
    return cells


def blocks_of(
    selection: Selection,
    layout: Layout,
    records: Iterable[Record],
    series: Callable[[Sequence[Any]], pl.Series],
    cells: int = 0,
) -> Iterator[Block]:
    """Of the filled rows below the header, in which an empty cell is "". `cells` came before."""
    width = max(layout.names)
    for batch in _batches(selection, layout, records, cells):
        numbers, rows = zip(*batch, strict=True)
        parts = {}
        # The row of empty cells on top gives every batch all columns.
        for column, (_, *values) in enumerate(zip_longest([""] * width, *rows, fillvalue=""), 1):
            if column in layout.names:
                parts[column] = series(values)
            elif (column > width or selection.takes_all) and "".join(map(str, values)).strip():
                raise layout.error(
                    next(row for row, x in zip(numbers, values, strict=True) if str(x).strip()),
                    column,
                    f"the header in row {layout.header_row} has no name for this column; name it, "
                    "remove it if it is a row index, or look for a stray separator",
                )
        yield pl.Series(numbers), parts


def trimmed(text: pl.Series) -> pl.Series:
    bare = pl.first().str.strip_chars(_BLANKS)
    return text.to_frame().select(pl.when(bare != "").then(bare)).to_series()


def spelled(number: float) -> str:
    """A stored number as a cell of text."""
    return f"{number}{STORED}" if number % 1 or abs(number) >= 2**53 else str(int(number))


def _chained(parts: list[pl.Series]) -> pl.Series:
    """Numbers become text if another part of their column is."""
    if any(part.dtype == pl.String for part in parts):
        parts = [x if x.dtype == pl.String else x.map_elements(spelled, pl.String) for x in parts]
    return pl.concat(parts)


def _batches(
    selection: Selection, layout: Layout, records: Iterable[Record], cells: int
) -> Iterator[list[Record]]:
    batch: list[Record] = []
    width = named = max(layout.names)
    for number, record in records:
        batch.append((number, record))
        width = max(width, len(record))
        # Each column of a batch has a fixed cost, so a wide table too needs some rows in it.
        if len(batch) >= 50 and len(batch) * width >= _BATCH_CELLS:
            check_size(selection.path, cells=(cells := cells + len(batch) * width))
            yield batch
            batch, width = [], named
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
