"""Read the cells of one sheet of an Excel workbook."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from copy import copy
from itertools import tee
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.utils import range_boundaries

from tercet.ir.errors import InputError
from tercet.runtime.files.cells import Cells, blocks_of, gather
from tercet.runtime.files.layout import STORED, UNCALCULATED, Record, find_header, layout_below
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import Selection, tidy

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_workbook(selection: Selection) -> Cells:
    try:
        with warnings.catch_warnings():
            # About styles and extensions, which do not concern the values.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _read(selection)
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged part fails in the zip, XML or Excel layer, in any way.
        raise InputError(
            f"{selection.path} cannot be read as an Excel workbook ({error}); "
            "save it again as .xlsx, without a password"
        ) from None


def _read(selection: Selection) -> Cells:
    with ZipFile(selection.path) as archive:  # It never unpacks more than the sizes that it lists.
        check_size(selection.path, size=sum(part.file_size for part in archive.infolist()))
        # Programs that cannot calculate save 0 for each formula, and ask Excel to do it.
        is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
    with closing(_open(selection, results=False)) as book:
        sheet = _choose_sheet(selection, book.worksheets)
        file = f"{selection.path}, sheet {sheet.title!r}"
        [records] = tee(_records(selection, sheet, is_stale), 1)
        layout = layout_below(file, find_header(file, copy(records)), points_may_group=True)
        cells = gather(selection, layout, blocks_of(selection, layout, records))
        _check_merged(sheet, cells)
    return cells


def _open(selection: Selection, results: bool) -> Any:
    book: Any = openpyxl.load_workbook(
        selection.path, read_only=True, data_only=results, keep_links=False
    )
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state too few rows.
    return book


def _choose_sheet(selection: Selection, sheets: list[Any]) -> Any:
    if selection.sheet is None:
        shown = (sheet for sheet in sheets if sheet.sheet_state == "visible")
        found = [x for x in shown if any(cell is not None for row in x.values for cell in row)]
        problem = "has several sheets with data" if found else "shows no sheet with data"
    else:
        found = [x for x in sheets if tidy(x.title).lower() == tidy(selection.sheet).lower()]
        problem = f"has no sheet {selection.sheet!r}"
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in found or sheets)
        raise InputError(f"{selection.path} {problem}; add @SHEET to its name, one of {titles}")
    return found[0]


def _records(selection: Selection, sheet: Any, is_stale: bool) -> Iterator[Record]:
    """One pass gives either formulas or their results, so a second starts at the first formula."""
    results, count = _results(selection, sheet.title), 0
    for number, row in enumerate(sheet.rows, 1):
        check_size(selection.path, cells=(count := count + max(len(row), 1)))
        record = list(map(_text, row))
        if formulas := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
            saved = next(cells for other, cells in results if other == number)
            for index in formulas:
                cell = saved[index]
                is_unknown = cell.data_type == "n" and cell.value in (None, 0 if is_stale else None)
                record[index] = UNCALCULATED if is_unknown else _text(cell)
        yield number, record


def _results(selection: Selection, title: str) -> Iterator[tuple[int, Any]]:
    with closing(_open(selection, results=True)) as book:
        yield from enumerate(book[title].rows, 1)


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if value % 1 or abs(value) >= 2**53:
        return f"{value}{STORED}"
    # The format 00000 is how a sheet gives a number the leading zeros of an ID.
    digits = cell.number_format if cell.has_style else ""
    return str(int(value)).zfill(0 if digits.strip("0") else len(digits))


def _check_merged(sheet: Any, cells: Cells) -> None:
    """Only the first of merged cells holds the value, and the rest would pass for missing."""
    # openpyxl lists them only if it loads the whole sheet, at hundreds of bytes a cell.
    with sheet._get_source() as stream:
        text = b""
        while block := stream.read(2**20):
            text = text[-100:] + block
            for span in _MERGED.findall(text):
                corners: Any = range_boundaries(span.decode())
                left, top, right, _ = corners
                is_data = cells.layout.header_row < top <= cells.rows[-1]
                if is_data and any(left <= column <= right for column in cells.chosen):
                    raise cells.layout.error(
                        top,
                        left,
                        f"the cells {span.decode()} are merged; give each its own value, "
                        "or remove the row if it is not data",
                    )
