"""Refuse rows that would pass for data: units, totals, notes, the header again, unsplit lines."""

import math
import re

import polars as pl

from tercet.runtime.files.cells import Cells
from tercet.runtime.files.layout import MISSING, STORED, VALUE

_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|insgesamt|totaal|totale):?$"
_AVERAGE = r"(?i)^(mean|average|median):?$"
_UNIT = re.compile(r"(?i)[-\u2013\u2014]+|\[.*]|\(.*\)|(units?|einheit(en)?):?")


def check_spaces(cells: Cells) -> None:
    """Columns of numbers with only spaces between them would pass for one column of text."""
    [(column, name), *others] = cells.layout.names.items()
    if not others and " " in name and column in cells.texts and not cells.chosen[column]:
        text = cells.columns[column]
        is_row = text.str.contains(r"^([+-]?[\d.]+([eE][+-]?\d+)?( +|$))+$")
        is_row &= text.str.count_matches(" +") == name.count(" ")
        if is_row.all():
            cause = "is not a number, and spaces do not separate columns; use commas or tabs"
            cells.refuse(column, is_row, f"{cause}, or keep it with {cells.choice(column, 'text')}")


def check_units(cells: Cells) -> None:
    """A first row such as `,kg,-` would pass for missing values wherever its words are left out."""
    filled = {x: values[0] for x, values in cells.columns.items() if values[0] is not None}

    def is_unit(column: int) -> bool:
        cell, below = filled[column], cells.columns[column].head(20)
        if not isinstance(cell, str) or _is_value(cell):
            return False
        return bool(_UNIT.fullmatch(cell)) or (cell not in MISSING and any(map(_is_value, below)))

    if filled and all(map(is_unit, filled)) and not any(map(cells.chosen.get, filled)):
        column = min(filled.keys() & cells.chosen.keys() or filled)
        is_numeric = filled[column] in MISSING and any(map(_is_value, cells.columns[column][:20]))
        kind = "number" if is_numeric else "text"
        _refuse(cells, column, cells.rows == cells.rows[0], "seems to be in a row of units", kind)


def _is_value(cell: str | None) -> bool:
    return cell is not None and bool(VALUE.fullmatch(cell.removesuffix(STORED)))


def check_labels(cells: Cells) -> None:
    """A row's label is its first filled cell, whether or not that column is chosen."""
    is_last = cells.rows == cells.rows[-1]
    texts, is_first = cells.texts, cells.rows.is_not_null()
    for column, values in cells.columns.items():
        if column in texts and cells.chosen.get(column) != "text":
            is_average = values.str.contains(_AVERAGE)
            is_label = values.str.contains(_TOTAL)
            is_label |= is_average & is_last & (is_average.sum() == 1)
            _refuse(cells, column, is_first & is_label, "marks a row of totals", "text")
        if not (is_first := is_first & values.is_null()).any():
            break
    if len(texts) == len(cells.columns):
        is_header = cells.rows.is_not_null()
        for column, text in texts.items():
            if not (is_header := is_header & (text == cells.layout.names[column])).any():
                break
        cells.refuse(min(texts), is_header, "repeats the header; remove the row")
    first, *others = cells.columns.values()
    if others and len(first) > 1 and all(values[-1] is None for values in others):
        follows_gap = cells.rows[-1] - cells.rows[-2] > 1
        is_note = follows_gap or " " in str(first[-1])
        if is_note and cells.chosen.get(column := min(cells.columns)) != "text":
            _refuse(cells, column, is_last, "looks like a note below the table", "text")


def check_sums(cells: Cells, columns: dict[int, pl.Series]) -> None:
    """Totals under no label, or one in another language, show by their arithmetic."""
    terms = {}
    for column, text in cells.columns.items():
        values = columns[column] if column in columns else text.cast(pl.Float64, strict=False)
        if values.dtype == pl.Float64 and values[-1]:
            above = values.head(-1)
            # Numbers of both signs often sum to one of them by chance.
            if math.isclose(above.sum(), values[-1], rel_tol=1e-9) and not (above < 0).any():
                terms[column] = (above > 0).sum()
    lacks_label = any(x[-1] is None and x.null_count() == 1 for x in cells.columns.values())
    if max(terms.values(), default=0) > 1 and (lacks_label or sum(terms.values()) >= 6):
        column = min(terms.keys() & columns.keys() or terms)
        if not any(map(cells.chosen.get, terms)):
            cause = "is the sum of the rows above, as in a row of totals"
            _refuse(cells, column, cells.rows == cells.rows[-1], cause, "number")


def _refuse(cells: Cells, column: int, wrong: pl.Series, cause: str, kind: str) -> None:
    advice = f"remove the row, or keep it with {cells.choice(column, kind)}"
    cells.refuse(column, wrong, f"{cause}; {advice}")
