"""Refuse the rows that people put below their data: totals, notes, and the header again."""

from __future__ import annotations

import math

import polars as pl

from tercet.runtime.files.cells import Cells

_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|insgesamt|totaal|totale):?$"
_AVERAGE = r"(?i)^(mean|average|median):?$"


def check_labels(cells: Cells) -> None:
    """A row's label is its first filled cell, whether or not that column is chosen."""
    is_last = cells.rows == cells.rows[-1]
    is_first = is_header = cells.rows.is_not_null()
    for column, text in cells.columns.items():
        if is_first.any() and cells.chosen.get(column) != "text":
            is_average = text.str.contains(_AVERAGE)
            is_label = text.str.contains(_TOTAL) | (is_average & is_last & (is_average.sum() == 1))
            advice = f"remove the row, or keep it with {cells.choice(column, 'text')}"
            cells.refuse(column, is_first & is_label, f"marks a row of totals; {advice}")
        is_first = is_first & text.is_null()
        is_header = is_header & (text == cells.layout.names[column])
    cells.refuse(min(cells.columns), is_header, "repeats the header; remove the row")
    first, *others = cells.columns.values()
    if others and len(first) > 1 and all(text[-1] is None for text in others):
        follows_gap = cells.rows[-1] - cells.rows[-2] > 1
        is_note = follows_gap or " " in first[-1]
        if is_note and cells.chosen.get(column := min(cells.columns)) != "text":
            advice = f"remove the row, or keep it with {cells.choice(column, 'text')}"
            cells.refuse(column, is_last, f"looks like a note below the table; {advice}")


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
            advice = f"remove the row, or keep it with {cells.choice(column, 'number')}"
            cause = f"is the sum of the rows above, as in a row of totals; {advice}"
            cells.refuse(column, cells.rows == cells.rows[-1], cause)
