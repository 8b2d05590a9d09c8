"""Read the cells of one sheet of an Excel workbook."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain, repeat, tee
from typing import Any
from zipfile import ZipFile

import polars as pl
from python_calamine import CalamineSheet, CellError, load_workbook

from tercet.ir.errors import InputError
from tercet.runtime.files.cells import Cells, blocks_of, gather, spelled
from tercet.runtime.files.layout import Record, find_header, layout_below
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.markup import Markup
from tercet.runtime.files.selection import Selection, tidy


def read_workbook(selection: Selection) -> Cells:
    try:
        return _read(selection)
    except InputError, OSError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A damaged part fails in any way, and a panic is no Exception.
        raise InputError(
            f"{selection.path} cannot be read as an Excel workbook ({error}); "
            "save it again as .xlsx, without a password"
        ) from None


def _read(selection: Selection) -> Cells:
    with ZipFile(selection.path) as archive:  # It never unpacks more than the sizes that it lists.
        check_size(selection.path, size=sum(part.file_size for part in archive.infolist()))
        markup = Markup(archive)
        name = _choose_sheet(selection, markup)
        height, width, corrections = 0, 0, []
        for found in markup.cells(name):
            last_row, last_column = found.select("row", "column").max().row(0)
            height, width = max(height, last_row), max(width, last_column)
            # Calamine holds the whole rectangle, however few of its cells are filled.
            check_size(selection.path, cells=height * width)
            corrections.append(markup.corrections(found))
    file = f"{selection.path}, sheet {name!r}"
    if not corrections:
        raise InputError(f"{file} is empty")
    with selection.path.open("rb") as stream, load_workbook(stream) as book:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    [records] = tee(_records(sheet, height, width, pl.concat(corrections)), 1)
    header = find_header(file, ((row, list(map(_text, x))) for row, x in copy(records)))
    layout = layout_below(file, header, points_may_group=True)
    data = ((row, x) for row, x in records if row > header.number and any(map(_is_filled, x)))
    cells = gather(selection, layout, blocks_of(selection, layout, data, _series))
    _check_merged(sheet, cells)
    return cells


def _choose_sheet(selection: Selection, markup: Markup) -> str:
    if selection.sheet is None:
        found = [name for name, is_visible in markup.sheets.items() if is_visible]
        if found[1:]:
            found = [name for name in found if any(x.height for x in markup.cells(name))]
        problem = "has several sheets with data" if found else "shows no sheet with data"
    else:
        found = [x for x in markup.sheets if tidy(x).lower() == tidy(selection.sheet).lower()]
        problem = f"has no sheet {selection.sheet!r}"
    if len(found) != 1:
        titles = ", ".join(map(repr, found or markup.sheets))
        raise InputError(f"{selection.path} {problem}; add @SHEET to its name, one of {titles}")
    return found[0]


def _records(
    sheet: CalamineSheet, height: int, width: int, corrections: pl.DataFrame
) -> Iterator[Record]:
    """Calamine's rows start at the sheet's first, and its columns at the first with a value."""
    rows: Iterator[list[Any]] = chain(sheet.iter_rows(preserve_errors=True), repeat([]))
    margin = [""] * (sheet.start[1] if sheet.start else 0)
    pending = corrections.sort("row").iter_rows()
    correction = next(pending, None)
    for number in range(1, height + 1):
        record = margin + next(rows)
        while correction and correction[0] == number:
            record += [""] * (width - len(record))
            record[correction[1] - 1] = correction[2]
            correction = next(pending, None)
        yield number, record


def _is_filled(value: Any) -> bool:
    return type(value) is not str or bool(value.strip())


def _series(values: Sequence[Any]) -> pl.Series:
    """Numbers stay numbers, unless something else stands among them."""
    if all(type(value) is float or value == "" for value in values):
        return pl.Series([None if value == "" else value for value in values], dtype=pl.Float64)
    return pl.Series(list(map(_text, values)), dtype=pl.String)


def _text(value: Any) -> str:
    if type(value) is float:
        return spelled(value)
    return value.value if type(value) is CellError else str(value)


def _check_merged(sheet: CalamineSheet, cells: Cells) -> None:
    """Only the first of merged cells holds the value, and the rest would pass for missing."""
    for (top, left), (_, right) in sheet.merged_cell_ranges:  # These count from 0.
        is_data = cells.layout.header_row <= top < cells.rows[-1]
        if is_data and any(left < column <= right + 1 for column in cells.chosen):
            raise cells.layout.error(
                top + 1,
                left + 1,
                "the cell is merged with others; give each its own value, "
                "or remove the row if it is not data",
            )
