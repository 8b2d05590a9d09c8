"""Read the cells of a CSV or TSV file."""

import csv
import re
from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from itertools import islice, tee

import polars as pl

from tercet.ir.errors import InputError
from tercet.runtime.files.cells import Block, Cells, blocks_of, gather
from tercet.runtime.files.layout import (
    SAMPLE_ROWS,
    STORED,
    VALUE,
    Layout,
    Record,
    find_header,
    layout_below,
)
from tercet.runtime.files.limits import check_size
from tercet.runtime.files.selection import Selection

_QUOTED = r'"(?:[^"]|"")*+"'
_BULK_CELLS = 500_000


def read_delimited(selection: Selection) -> Cells:
    try:
        with selection.path.open(encoding="utf-8-sig") as stream:
            [lines] = tee(stream, 1)  # A copy of it looks ahead, also in a pipe.
            separator, layout = _find_layout(str(selection.path), lines)
            return gather(selection, layout, _blocks(selection, layout, lines, separator))
    except UnicodeDecodeError:
        raise InputError(
            f"{selection.path} is not UTF-8 text; save it as CSV in UTF-8, .xlsx, .parquet or .npy"
        ) from None


def _find_layout(file: str, lines: Iterator[str]) -> tuple[str, Layout]:
    separator = _find_separator(copy(lines))
    header = find_header(file, _records(file, copy(lines), separator))
    line = next(islice(copy(lines), header.number - 1, None))
    if separator == "," and "," not in line and list(header.cells) == [1]:
        separator = ";"  # One name means one column, so commas below it are inside numbers.
        header = find_header(file, _records(file, copy(lines), separator))
    return separator, layout_below(file, header, separator == ";" and len(header.cells) > 1)


def _find_separator(lines: Iterable[str]) -> str:
    """The comma comes last, because it also occurs inside numbers."""
    filled = islice((line for line in lines if line.strip(" \t\n;|,")), SAMPLE_ROWS)
    sample = re.sub(rf"(?<![^\s;|,]){_QUOTED}", "0", "".join(filled)).strip("\n").split("\n")
    # Titles can outnumber the rows of a short table, and hold any punctuation.
    data = [x for x in sample if any(map(VALUE.fullmatch, re.split(r"\s*[\t;|,]\s*", x)))] or sample
    for separator in ";|\t":
        # A tab beside a comma is padding.
        pattern = re.compile(rf"(?<!,){re.escape(separator)}(?!,\s)")
        if 2 * sum(bool(pattern.search(line)) for line in data) > len(data):
            # Unless it is inside cells, below a header that has commas as they do.
            first = next(index for index, line in enumerate(sample) if separator in line)
            commas = {line.count(",") for line in sample[first - 1 :]}
            if not first or len(commas) > 1 or commas == {0}:
                return separator
    return ","


def _blocks(
    selection: Selection, layout: Layout, lines: Iterator[str], separator: str
) -> Iterator[Block]:
    """Full lines that need no quotes are split in bulk. From the first other on, `csv` reads."""
    records = _records(layout.file, copy(lines), separator)
    number = next((row for row, _ in records if row > layout.header_row), None)
    del records  # Its copy would hold on to every line.
    if number is None:
        return
    next(islice(lines, number - 2, None))
    width, cells = max(layout.names), 0
    count = max(_BULK_CELLS // width, 50)
    while len(layout.names) == width and len(batch := list(islice(copy(lines), count))) == count:
        text = _unquoted(pl.Series(batch), separator)
        is_plain = text.str.count_matches(separator, literal=True) == width - 1
        is_plain &= text.str.contains(rf"[^\s\x1c-\x1f{separator}]")
        is_plain &= text.str.len_bytes() < csv.field_size_limit()
        if not is_plain.all() or text.str.contains('"', literal=True).any():
            break
        check_size(selection.path, cells=(cells := cells + count * width))
        parts = text.str.split_exact(separator, width - 1).struct.unnest()
        yield pl.int_range(number, number + count, eager=True), dict(enumerate(parts, 1))
        next(islice(lines, count - 1, None))
        number += count
    records = _full(_records(layout.file, lines, separator, number), layout)
    yield from blocks_of(selection, layout, records, partial(pl.Series, dtype=pl.String), cells)


def _unquoted(lines: pl.Series, separator: str) -> pl.Series:
    """Without the quotes, in those lines where they hide no separator, quote or line break."""
    if not lines.str.contains('"', literal=True).any():
        return lines
    cell = rf'(?:"[^"\n{separator}]*"|[^"{separator}]*)'
    is_simple = lines.str.contains(rf"^{cell}(?:[{separator}]{cell})*\n?$")
    return lines.str.replace_all('"', "", literal=True).zip_with(is_simple, lines)


def _records(file: str, lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Record]:
    blank, mark = " \t".replace(separator, ""), re.escape(separator)
    padded = re.compile(rf"(^|{mark})[{blank}]*+({_QUOTED})[{blank}]*+(?={mark}|$)")
    unpadded = (
        padded.sub(r"\1\2", line) if '" ' in line or (separator != "\t" and "\t" in line) else line
        for line in lines
    )
    # Strict, or an unclosed quote would swallow rows.
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    number = first
    try:
        for record in reader:
            if number == 1 and STORED in "".join(record):
                raise UnicodeDecodeError("utf-8", b"", 0, 0, "UTF-16 without a byte-order mark")
            yield number, record
            number = reader.line_num + first
    except csv.Error as error:
        raise InputError(f"{file}, row {number}: check the quotes in this row ({error})") from None


def _full(records: Iterable[Record], layout: Layout) -> Iterator[Record]:
    """Without the empty rows. One that is short of separators may have lost any of them."""
    width = max(layout.names)
    for number, record in records:
        if not any(map(str.strip, record)):
            continue
        if len(record) < width:
            raise layout.error(
                number,
                len(record) + 1,
                "the cell is missing, as the row has fewer separators than the header; "
                "complete the row, or remove it if it is not data",
            )
        yield number, record
