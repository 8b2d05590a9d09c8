"""Decide what each column holds: numbers, booleans, dates or other text."""

import polars as pl

from tercet.runtime.files.cells import Cells
from tercet.runtime.files.dates import DATE, read_dates
from tercet.runtime.files.layout import ERROR, MISSING, NO_RESULT, STORED, UNCALCULATED
from tercet.runtime.files.numbers import Numbers
from tercet.runtime.files.stacks import Columns, counts, mapped, matches

# Wider than what parses, so that a column of `5%` or `<0.1` is refused and not taken for text.
_NUMBER = (
    r"(?i)^[<>=≤≥~(]* ?[+\u2212\u2013-]?\p{Sc}? ?-?"
    r"((\d{1,3}([.,\s'\u2019]\d{2,3})*[.,\s'\u2019]\d{3}|\d+)([.,]\d*)?|[.,]\d+|inf|infinity)"
    r"(e[+-]?\d+)?\s?[%\p{Sc}]?[)\x00-]?$"
)
_BOOLEAN = "(?i)^(true|false)$"
# A leading zero, or perhaps more digits than float64 holds.
_IDENTIFIER = r"^(0[0-9]+|9[0-9]{15}|[0-9]{17,})\x00?$"
_SHORTENED = r"^\d[.,]\d{1,5}E\+1[1-9]$"  # How Excel saves an ID of 12 digits or more as CSV.


def read_columns(cells: Cells, as_numbers: bool) -> dict[int, pl.Series]:
    """The chosen columns as Float64, Boolean or String. Dates are strings."""
    texts = mapped(cells.texts, _present)
    found = _kinds(texts)
    kinds = {}
    for column, values in cells.columns.items():
        stored = "boolean" if values.dtype == pl.Boolean else "number"
        kind = cells.chosen.get(column) or found.get(column, stored)
        kinds[column] = "number" if as_numbers and kind != "boolean" else kind
    numeric = [column for column in kinds if kinds[column] == "number"]
    spelled = {x: texts[x] for x in numeric if x in texts and x in cells.chosen}
    numbers = Numbers(cells, list(spelled), [x for x in numeric if x in texts and x not in spelled])
    floats = {x: cells.columns[x] for x in numeric if cells.columns[x].dtype == pl.Float64}
    infinite = counts(floats, pl.Series.is_infinite)
    clean = numbers.read_plain(spelled) | {x: floats[x] for x in floats if not infinite[x]}
    return {
        x: clean[x] if x in clean else _read(cells, x, kinds[x], numbers, as_numbers)
        for x in cells.chosen
    }


def _kinds(texts: Columns) -> dict[int, str]:
    """That of half the cells or more, so that a stray cell is an error and changes no kind."""
    maybe = {x: texts[x] for x, count in matches(texts, _IDENTIFIER).items() if count}
    kinds = {x: "identifier" for x, count in matches(maybe, r"^-\d|\d[.,]\d").items() if not count}
    for kind, pattern in ("number", _NUMBER), ("boolean", _BOOLEAN), ("date", DATE):
        found = matches({x: text for x, text in texts.items() if x not in kinds}, pattern)
        kinds |= {x: kind for x, count in found.items() if 2 * count >= texts[x].count()}
    return dict.fromkeys(texts, "text") | kinds


def _present(text: pl.Series) -> pl.Series:
    is_missing = text.is_in(MISSING)
    return text.set(is_missing, None) if is_missing.any() else text


def _read(cells: Cells, column: int, kind: str, numbers: Numbers, as_numbers: bool) -> pl.Series:
    values = cells.columns[column]
    if values.dtype == pl.String:
        _check_errors(cells, column)
        # Among words, NA may be Namibia and None a treatment.
        values = values if kind == "text" else _present(values)
    elif kind not in ("number", "boolean"):
        values = values.cast(pl.String).str.strip_suffix(".0")
    if kind == "number":
        values = (
            numbers.read(column, values, not as_numbers) if values.dtype == pl.String else values
        )
        values = values.cast(pl.Float64).fill_nan(None)
        cells.refuse(column, values.is_infinite(), "is not a finite float64; correct or remove it")
        _check_digits(cells, column, values)
    elif kind == "boolean" and values.dtype == pl.String:
        advice = f"correct it, {cells.as_text(column)}"
        cells.refuse(column, ~values.str.contains(_BOOLEAN), f"is neither true nor false; {advice}")
        values = values.str.to_lowercase() == "true"
    elif kind in ("date", "dmy", "mdy"):
        values = read_dates(cells, column, values, None if kind == "date" else kind)
    elif kind != "boolean":
        # ="007" is how a CSV file keeps Excel from dropping the zeros.
        values = values.str.strip_suffix(STORED).str.replace(r'^="(\w+)"$', "$1")
        values = values.str.replace_many({"\N{NO-BREAK SPACE}": " ", "\r\n": "\n"}).str.normalize()
    return values


def _check_digits(cells: Cells, column: int, values: pl.Series) -> None:
    text = cells.columns[column]
    may_be_ids = (values >= 1e11).any() and (values % 1 == 0).all()
    if may_be_ids and text.dtype == pl.String and not cells.chosen[column]:
        advice = f"save all its digits, or keep it with {cells.choice(column, 'number')}"
        cause = f"may be an ID that a spreadsheet has rounded; {advice}"
        cells.refuse(column, text.str.contains(_SHORTENED), cause)


def _check_errors(cells: Cells, column: int) -> None:
    text = cells.columns[column]
    if text.str.starts_with("#").any():
        cells.refuse(column, text == UNCALCULATED, NO_RESULT)
        cause = "is a spreadsheet's error; correct the cell, or empty it if the value is missing"
        cells.refuse(column, text.str.contains(ERROR), cause)
