"""Find the header row of a CSV file or a sheet. A row that holds a value is never one."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tercet.ir.errors import InputError
from tercet.runtime.files.selection import tidy

Record = tuple[int, list[Any]]  # A row's number and its cells.

SAMPLE_ROWS = 100
# Wider than what parses, so that a first row of `5%` or `<0.1` is not taken for a header.
VALUE = re.compile(r"\W*\d[\W\d]*(e[+-]?\d+\W?)?|[+-]?(inf|infinity)|true|false", re.IGNORECASE)
# Case matters: Na is sodium, Nan a name, and none may mean 0.
MISSING = [
    *("NA", "na", "N/A", "N/a", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "NAN", "nan", "NaT"),
    *("NULL", "Null", "null", "None", "\\N", "--", *"-.?\u2013\u2014"),
]
ERROR = r"^#(N/[ABD]|NV|[¡¿]?[A-ZÀ-ÞЁА-Я]+(/0)?[!?]|#+)$"  # Excel translates them.
_VOID = re.compile("|".join([*map(re.escape, MISSING), ERROR, r"\W+"]))
# Ends a number that its file stores as a number, so that its point is known to be decimal.
STORED = "\0"
UNCALCULATED = "#UNCALCULATED!"  # For a formula whose result was not saved.
NO_RESULT = "is a formula without a saved result; open the workbook in Excel and save it"


@dataclass(frozen=True)
class Layout:
    """Rows and columns count from 1. In a CSV file, a row's number is that of its first line."""

    file: str
    header_row: int
    names: dict[int, str]
    points_may_group: bool = False  # As where semicolons separate.

    def error(self, row: int, column: int, cause: str) -> InputError:
        name = f" ({self.names[column]!r})" if column in self.names else ""
        return InputError(f"{self.file}, row {row}, column {column}{name}: {cause}")


class Row(NamedTuple):
    number: int
    cells: dict[int, str]  # The filled ones, by column.
    values: list[int]  # The columns whose cells cannot be names.
    follows_gap: bool


def find_header(file: str, records: Iterable[Record]) -> Row:
    """The first row that is not a title. It holds values if the header is missing."""
    rows = _first_rows(records)
    if not rows:
        raise InputError(f"{file} is empty")
    data = [row for row in rows if row.values]
    widths = Counter(len(row.cells) for row in (data if data[1:] else [*data, rows[-1]]))
    width = max(widths, key=lambda width: (widths[width], width))
    header, *rows = _without_dated_title(rows, width)
    for row in rows:
        if header.values and header.values[0] == min(header.cells):
            break
        if row.values:
            # `Exported,2024-05-01` is one more title above a wider table.
            if len(row.cells) < width and len(header.cells) < width - 1:
                header = row
                continue
            break
        # Text right below a full row of names is data, not a second header.
        is_remark = header.cells.get(1, "").startswith(("# ", "sep="))
        if len(header.cells) >= width and not (row.follows_gap and data) and not is_remark:
            break
        header = row
    return header


def layout_below(file: str, header: Row, points_may_group: bool) -> Layout:
    unnamed = Layout(file, header.number, {})
    for column, name in header.cells.items():
        if name == UNCALCULATED:
            raise unnamed.error(header.number, column, f"the name {NO_RESULT}")
    if header.values:
        value = header.cells[header.values[0]].removesuffix(STORED)
        raise unnamed.error(
            header.number,
            header.values[0],
            f"{value!r} is a value where a column name should be; "
            "add a header row above the data, or give this column a name with letters",
        )
    names = {column: tidy(name) for column, name in header.cells.items()}
    return Layout(file, header.number, names, points_may_group)


def _without_dated_title(rows: list[Row], width: int) -> list[Row]:
    """A date or year by itself is no data if it stands above the full header of a wider table."""
    start = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    titles, names = rows[:start], rows[start]
    is_header = len(names.cells) >= width > 1 and not names.values
    # More values may be a table of their own, and another column a header with a row index.
    is_title = sum(bool(x.values) for x in titles) <= 2 and len({min(x.cells) for x in titles}) == 1
    return rows[start:] if is_header and is_title and any(x.values for x in titles) else rows


def _first_rows(records: Iterable[Record]) -> list[Row]:
    rows: list[Row] = []
    follows_gap = False
    for number, record in records:
        cells = {column: cell.strip() for column, cell in enumerate(record, 1) if cell.strip()}
        if cells:
            values = [column for column, cell in cells.items() if VALUE.fullmatch(cell)]
            is_void = all(map(_VOID.fullmatch, cells.values()))
            rows.append(Row(number, cells, list(cells) if is_void else values, follows_gap))
        follows_gap = not cells
        if len(rows) == SAMPLE_ROWS:
            break
    return rows
