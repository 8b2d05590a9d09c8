"""Turn the text of CSV cells into numbers, refusing any that could mean two things."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tercet.runtime.files.layout import Layout

_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234
_INTEGER = re.compile(r"([+-]?)0*(\d+)(?:\.0*)?")


def parse_values(cells: pl.DataFrame, layout: Layout) -> NDArray[Any]:
    """The cells' values as a vector: bool if all are true or false, else float64."""

    def refuse(wrong: pl.Series, cause: str) -> None:
        _refuse(cells, layout, wrong, cause)

    text = cells["text"]
    numbers = text.cast(pl.Float64, strict=False)
    # Where semicolons separate, even a point that parses may be grouping thousands.
    if numbers.has_nulls() or (layout.separator == ";" and len(layout.names) > 1):
        text = text.str.to_lowercase().str.replace("\N{MINUS SIGN}", "-", literal=True)
        if text.is_in(["true", "false"]).all():
            return (text == "true").to_numpy(writable=True)
        # No-break spaces only: a plain one may separate two numbers.
        spaced = text.str.contains(r"^[+-]?\d{1,3}([\u00a0\u202f]\d{3})+([.,]\d+)?$")
        text = text.str.replace_all(r"\s", "").zip_with(spaced, text)
        text = _with_decimal_points(text, cells, layout).replace({"true": "1", "false": "0"})
        numbers = text.cast(pl.Float64, strict=False)
        refuse(
            numbers.head(1).is_null(),
            "is not a number, true or false; if this row is the header, "
            "leave an empty row between it and the title",
        )
        refuse(numbers.is_null(), "is not a number, true or false")
    refuse(~numbers.is_finite(), "is not a finite float64; fill in a number or remove the row")
    refuse((numbers == 0) & text.str.contains("^[^eE]*[1-9]"), "is too small for float64")
    large = (numbers.abs() >= 2.0**53).arg_true()
    if rounded := [index for index in large if _is_rounded(text[index], numbers[index])]:
        refuse(
            pl.int_range(len(text), eager=True) == rounded[0],
            "is an integer that float64 would round; save the input as .npy with an integer dtype",
        )
    return numbers.to_numpy().astype(np.float64)


def _refuse(cells: pl.DataFrame, layout: Layout, wrong: pl.Series, cause: str) -> None:
    if wrong.any():
        first = cells.row(wrong.arg_true()[0], named=True)
        shown = first["text"] if len(first["text"]) <= 40 else first["text"][:37] + "..."
        raise layout.error(first["row"], first["column"], f"{shown!r} {cause}")


def _is_rounded(text: str, number: float) -> bool:
    match = _INTEGER.fullmatch(text)
    return match is not None and int(match[1] + match[2]) != int(number)


def _with_decimal_points(text: pl.Series, cells: pl.DataFrame, layout: Layout) -> pl.Series:
    """A file has one decimal mark, and some cell must prove which. The other groups thousands."""
    unclear = text.str.contains(_EITHER_WAY)
    point = _fits(text, mark=".", group=",") & ~unclear
    comma = _fits(text, mark=",", group=".") & ~unclear
    if point.any() and comma.any():
        _refuse(
            cells,
            layout,
            point if point.sum() < comma.sum() else comma,
            "has another decimal mark than the rest of the file; use one mark throughout",
        )
    if not point.any() and not comma.any():
        if layout.separator != ";" or len(layout.names) == 1:
            unclear &= text.str.contains(",", literal=True)
        _refuse(
            cells,
            layout,
            unclear,
            "could have a decimal mark or a thousands separator; "
            "remove the mark if it groups thousands, else add a 0 after the last digit",
        )
        return text
    if comma.any() and len(layout.names) == 1 and "," in next(iter(layout.names.values())):
        _refuse(cells, layout, comma, "could be one number or two columns; remove the quotes")
    mark, group = (",", ".") if comma.any() else (".", ",")
    plain = text.str.replace_all(group, "", literal=True).str.replace(mark, ".", literal=True)
    return plain.zip_with(point | comma | unclear, text)


def _fits(text: pl.Series, mark: str, group: str) -> pl.Series:
    """Which cells are numbers that use this decimal mark or this thousands separator."""
    grouped = rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d+)?"
    return text.str.contains(rf"^[+-]?({grouped}|\d*[{mark}]\d+(e[+-]?\d+)?)$")
