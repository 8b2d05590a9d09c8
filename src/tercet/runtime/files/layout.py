"""Find a CSV file's separator and header row, without ever taking data for either."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tercet.ir.errors import InputError

_SAMPLE_ROWS = 100
# Wider than what parses, so that a first row of `5%` or `<0.1` is not taken for a header.
_VALUE = re.compile(r"\W*\d[\W\d]*(e[+-]?\d+)?|[+-]?(inf|infinity)|true|false", re.IGNORECASE)
# Case matters: Na is sodium.
_MISSING = re.compile(r"NA|N/A|n/a|nan|NaN|null|NULL|None|#[A-Z/0]+[!?]?|\W+")


@dataclass(frozen=True)
class Layout:
    """Rows and columns count from 1. A row's number is its line in the file."""

    path: Path
    separator: str
    header_row: int
    names: dict[int, str]

    def error(self, row: int, column: int, cause: str) -> InputError:
        name = f" ({self.names[column]!r})" if column in self.names else ""
        return InputError(f"{self.path}, row {row}, column {column}{name}: {cause}")


class _Row(NamedTuple):
    number: int
    cells: dict[int, str]  # the filled ones, by column
    follows_gap: bool

    def value_columns(self) -> list[int]:
        if all(_MISSING.fullmatch(cell) for cell in self.cells.values()):
            return list(self.cells)
        return [column for column, cell in self.cells.items() if _VALUE.fullmatch(cell)]


def find_layout(path: Path, lines: list[str]) -> Layout:
    separator = _find_separator(lines)
    rows = _first_rows(path, lines, separator)
    if not rows:
        raise InputError(f"{path} is empty")
    header = _find_header(rows)
    if separator == "," and "," not in lines[header.number - 1] and list(header.cells) == [1]:
        separator = ";"  # One name means one column, so commas below it are inside numbers.
        header = _find_header(_first_rows(path, lines, separator) or rows)
    if columns := header.value_columns():
        raise Layout(path, separator, header.number, {}).error(
            header.number,
            columns[0],
            f"{header.cells[columns[0]]!r} is a value where a column name should be; "
            "add a header row above the data, or give this column a name with letters",
        )
    return Layout(path, separator, header.number, header.cells)


def _find_separator(lines: list[str]) -> str:
    """The comma comes last, because it also occurs inside numbers."""
    trimmed = (line.strip(" \t;|,") for line in lines)
    sample = list(islice(filter(None, trimmed), _SAMPLE_ROWS))
    # Titles can outnumber the rows of a short table, and hold any punctuation.
    sample = [line for line in sample if not re.search(r"[^\W\d]{2}", line)] or sample
    for separator in ";|\t":
        # A tab beside a comma is padding.
        pattern = re.compile(rf"(?<!,){re.escape(separator)}(?!,\s)")
        if 2 * sum(bool(pattern.search(line)) for line in sample) > len(sample):
            return separator
    return ","


def _first_rows(path: Path, lines: list[str], separator: str) -> list[_Row]:
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)')
    unpadded = (padding.sub("", line) + "\n" for line in lines)
    # Strict, or an unclosed quote in the header would swallow rows.
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[_Row] = []
    end, follows_gap = 0, False
    try:
        for record in reader:
            end = reader.line_num
            cells = {column: cell.strip() for column, cell in enumerate(record, 1) if cell.strip()}
            if cells:
                rows.append(_Row(end, cells, follows_gap))
            follows_gap = not cells
            if len(rows) == _SAMPLE_ROWS:
                break
    except csv.Error as error:
        raise InputError(f"{path}, row {end + 1}: check the quotes in this row ({error})") from None
    return rows


def _find_header(rows: list[_Row]) -> _Row:
    """The first row that is not a title. It holds values if the header is missing."""
    widths = Counter(len(row.cells) for row in rows if row.value_columns())
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    header = rows[0]
    for row in rows[1:]:
        values = header.value_columns()
        if values and values[0] == min(header.cells):
            break
        if row.value_columns():
            # `Exported,2024-05-01` is one more title above a wider table.
            if len(row.cells) < width and len(header.cells) < width - 1:
                header = row
                continue
            break
        # Text right below a full row of names is a bad value, not a second header.
        is_remark = header.cells.get(1, "").startswith(("# ", "sep="))
        if len(header.cells) >= width and not row.follows_gap and not is_remark:
            break
        header = row
    return header
