"""Turn the text of cells into numbers, refusing any that could mean two things."""

import re
from functools import partial

import polars as pl

from tercet.runtime.files.cells import Cells
from tercet.runtime.files.layout import STORED, Layout
from tercet.runtime.files.stacks import Columns, counts, mapped, matches

_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234
_INTEGER = re.compile(rf"([+-]?)0*(\d+)(?:\.0*)?{STORED}?")
# Not a spreadsheet's 1.2E+11, nor a number that float64 rounds to another integer or to 0.
_PLAIN = r"^-?[0-9]{1,15}(?:MARK[0-9]{1,99})?(?:e[+-]?[0-9]{1,2}|E-[0-9]{1,2}|E\+0[0-9])?$"
_DRESSED = "[^0-9.,eE+-]"


class Numbers:
    """A file has one decimal mark, and some cell must prove which. The other groups thousands."""

    def __init__(self, cells: Cells, columns: list[int], others: list[int]) -> None:
        """The `others` are not chosen, but a choice must not change how a number is read."""
        self._cells, self._mark = cells, None
        for group in columns, others:
            self._mark = self._mark or self._find_mark(group)

    def read_plain(self, texts: Columns) -> dict[int, pl.Series]:
        """All at once, those columns of which `read` would neither change nor refuse a cell."""
        layout, mark = self._cells.layout, self._mark or "."
        if (layout.points_may_group and not self._mark) or _may_split(layout, mark):
            return {}
        found = matches(texts, _PLAIN.replace("MARK", f"[{mark}]"))
        plain = {x: text for x, text in texts.items() if found[x] == text.count()}
        if mark == ",":
            plain = mapped(plain, lambda text: text.str.replace(",", ".", literal=True))
        return mapped(plain, lambda text: text.cast(pl.Float64))

    def read(self, column: int, text: pl.Series, may_be_text: bool) -> pl.Series:
        layout, refuse = self._cells.layout, partial(self._cells.refuse, column)
        numbers = text.cast(pl.Float64, strict=False)
        is_plain = numbers.null_count() == text.null_count()
        if not is_plain or self._mark == "," or (layout.points_may_group and not self._mark):
            text = self._with_decimal_points(column, _bare(text))
            numbers = text.str.strip_suffix(STORED).cast(pl.Float64, strict=False)
        stray = numbers.is_null() & text.is_not_null()
        advice = self._cells.as_text(column)
        if not may_be_text:
            advice = f"or leave the column out with :-{layout.names[column]}"
        if layout.header_row and not text.head(1).str.contains(r"\b\d").any():  # m2 is a unit.
            cause = (
                f"is not a number; correct it, {advice}; if this row holds units, remove it; "
                "if it is the header, leave an empty row between it and the title"
            )
            refuse(stray.head(1), cause)
        refuse(stray, f"is not a number; correct it, {advice}")
        zeros = text.filter(numbers == 0)
        if zeros.str.contains("^[^eE]*[1-9]").any():
            refuse((numbers == 0) & text.str.contains("^[^eE]*[1-9]"), "is too small for float64")
        is_large = numbers.is_finite() & (numbers.abs() >= 2.0**53)
        for index in (is_large & text.str.contains(f"^{_INTEGER.pattern}$")).arg_true():
            if _is_rounded(text[index], numbers[index]):
                refuse(
                    pl.int_range(len(text), eager=True) == index,
                    f"is an integer that float64 would round; save the input as .npy, {advice}",
                )
        return numbers

    def _find_mark(self, columns: list[int]) -> str | None:
        texts = {column: self._cells.columns[column] for column in columns}
        has_commas = any(matches(texts, ",").values())
        texts |= {x: _bare(texts[x]) for x, count in matches(texts, _DRESSED).items() if count}
        is_safe = not has_commas and not self._cells.layout.points_may_group
        if is_safe and any(_proves(text.head(100), ".").any() for text in texts.values()):
            return "."
        proofs = {mark: counts(texts, partial(_proves, mark=mark)) for mark in ",."}
        rare, usual = sorted(proofs, key=lambda mark: sum(proofs[mark].values()))
        for column, count in proofs[rare].items():
            if count and column in self._cells.chosen:
                cause = "has another decimal mark than the rest of the file; use one throughout"
                self._cells.refuse(column, _proves(texts[column], rare), cause)
        return usual if any(proofs[usual].values()) and not any(proofs[rare].values()) else None

    def _with_decimal_points(self, column: int, text: pl.Series) -> pl.Series:
        layout = self._cells.layout
        if not self._mark:
            unclear = text.str.contains(_EITHER_WAY)
            self._cells.refuse(
                column,
                unclear & (text.str.contains(",", literal=True) | layout.points_may_group),
                "could have a decimal mark or a thousands separator; "
                "remove the mark if it groups thousands, else add a 0 after the last digit",
            )
            return text
        fits = _fits(text, self._mark)
        if _may_split(layout, self._mark):
            cause = "could be one number or two columns; remove the quotes"
            self._cells.refuse(column, fits, cause)
        plain = text.str.replace_all(_other(self._mark), "", literal=True)
        return plain.str.replace(self._mark, ".", literal=True).zip_with(fits, text)


def _bare(text: pl.Series) -> pl.Series:
    """Without spaces that group thousands, and without the column's one currency."""
    if not text.str.contains(_DRESSED).any():
        return text
    text = text.str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-")
    signs = text.str.extract(r"(\p{Sc})").drop_nulls().unique()
    if len(signs) == 1:
        text = text.str.replace(rf"^([+-]?)[{signs[0]}]\s*|\s*[{signs[0]}]$", "$1")
    # No-break spaces only: a plain one may separate two numbers.
    spaced = text.str.contains(r"^[+-]?\d{1,3}([\u00a0\u202f'\u2019]\d{3})+([.,]\d+)?$")
    return text.str.replace_all(r"[\s'\u2019]", "").zip_with(spaced, text)


def _is_rounded(text: str, number: float) -> bool:
    match = _INTEGER.fullmatch(text)
    return match is not None and int(match[1] + match[2]) != int(number)


def _may_split(layout: Layout, mark: str) -> bool:
    """Whether the file may be one of several columns whose every line is in quotes."""
    return mark == "," and len(layout.names) == 1 and "," in min(layout.names.values())


def _proves(text: pl.Series, mark: str) -> pl.Series:
    return _fits(text, mark) & ~text.str.contains(_EITHER_WAY)


def _other(mark: str) -> str:
    return ".,".replace(mark, "")


def _fits(text: pl.Series, mark: str) -> pl.Series:
    """Which cells are numbers that use this decimal mark, or the other to group thousands."""
    grouped = rf"[1-9]\d{{0,2}}([{_other(mark)}]\d{{3}})+([{mark}]\d+)?"
    return text.str.contains(rf"^[+-]?({grouped}|\d*[{mark}]\d+([eE][+-]?\d+)?)$")
