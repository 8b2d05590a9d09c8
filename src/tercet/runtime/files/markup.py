"""What a workbook's XML says that calamine, which reads its values, drops or must not be given."""

import re
from collections.abc import Iterator
from datetime import datetime
from io import TextIOWrapper
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

import polars as pl

from tercet.runtime.files.layout import UNCALCULATED

_BLOCK = 2**22
# Built-in date formats, which a file names only by number. Calamine lacks the Thai ones.
_THAI = {*map(str, range(71, 82))}
_DATES = {*map(str, [*range(14, 18), 22, *range(27, 37), *range(50, 59)]), *_THAI}
_TIMES = {*map(str, [*range(18, 22), *range(45, 48)])}
_LITERALS = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')
# These match a cell from just after its `<c `.
_FILLED = r"^([^>]*[^/>])?>\s*<(f|v|is)\b"
_NO_NUMBER = r"""^[^>]*\bt=["'][^n]"""
_VALUE = r"<v(?:\s[^>]*)?>\s*([^<\s]+)"


class Markup:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book, links = self._part("workbook.xml"), self._part("_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        self._parts: dict[str, str] = {}
        self.sheets: dict[str, bool] = {}  # Whether each is visible.
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            name = sheet.attrib["name"]
            [target] = (targets[link] for key, link in sheet.items() if key.endswith("}id"))
            self._parts[name] = target[1:] if target.startswith("/") else f"xl/{target}"
            self.sheets[name] = sheet.get("state", "visible") == "visible"
        settings = {key for x in book for key, value in x.items() if value in ("1", "true")}
        # Programs that cannot calculate save 0 for each formula, and ask Excel to do it.
        self._is_stale = "fullCalcOnLoad" in settings
        self._epoch = datetime(1904, 1, 1) if "date1904" in settings else datetime(1899, 12, 30)
        self._digits: dict[str, int] = {}
        self._dates: dict[str, bool] = {}  # Whether calamine knows each style that shows a date.
        self._times: list[str] = []  # The styles that show only a time.
        if "xl/styles.xml" in archive.namelist():
            self._read_styles(self._part("styles.xml"))

    def cells(self, sheet: str) -> Iterator[pl.DataFrame]:
        """The `row`, `column` and `xml` of the filled cells, some rows at a time."""
        row, rest, prefix = 0, "", None
        with TextIOWrapper(self._archive.open(self._parts[sheet]), encoding="utf-8") as stream:
            while block := stream.read(_BLOCK):
                if prefix is None:  # Some programs write <x:row>.
                    prefix = "".join(re.findall(r"<(\w+:)worksheet\b", block))
                text = rest + block
                end = max(text.rfind(f"</{prefix}row>"), 0)
                found, rest = _placed(text[:end].replace(f"<{prefix}", "<"), row), text[end:]
                row = found["row"].last() or row  # type: ignore[assignment]
                if (found := found.filter(pl.col("xml").str.contains(_FILLED))).height:
                    yield found

    def corrections(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The `row`, `column` and right `text` of those cells that calamine would misread."""
        xml = pl.col("xml")
        styles = [*self._digits, *(style for style, known in self._dates.items() if not known)]
        suspect = xml.str.contains(r"<f\b|<v>-?\d{16}") | _has_style(styles)
        suspect |= _has_style([*self._dates, *self._times]) & xml.str.contains("<v>-", literal=True)
        # A formula's empty text is a result, unlike its empty number.
        may_be_number = ~xml.str.contains(_NO_NUMBER) | ~xml.str.contains(r"<(v|is)\b")
        cells = cells.filter(suspect).filter(may_be_number)
        cells = cells.with_columns(
            value=xml.str.extract(_VALUE),
            style=xml.str.extract(r"""^[^>]*\bs=["'](\d+)""").fill_null("0"),
        )
        value, style = pl.col("value"), pl.col("style")
        number = value.cast(pl.Float64, strict=False)
        is_unknown = value.is_null() | ((number == 0) & self._is_stale)
        is_known = style.replace_strict(self._dates, default=None, return_dtype=pl.Boolean)
        seconds = (number * 86400).round().cast(pl.Int64, strict=False)
        moment = self._epoch + pl.duration(seconds=seconds)
        clock = (-seconds // 3600, -seconds // 60 % 60, -seconds % 60)
        digits = style.replace_strict(self._digits, default=None, return_dtype=pl.Int64)
        text = (
            pl.when(xml.str.contains(r"^[^>]*>\s*<f\b") & is_unknown)
            .then(pl.lit(UNCALCULATED))
            .when(is_known.is_not_null() & (~is_known | (number < 0)))
            .then(moment.dt.to_string("%Y-%m-%d %H:%M:%S"))
            .when(style.is_in(self._times) & (number < 0))  # Calamine counts back from midnight.
            .then(pl.format("-{}:{}:{}", *(x.cast(pl.String).str.zfill(2) for x in clock)))
            .when(value.str.contains(r"^-?\d{16,}$"))  # A float may not hold them all.
            .then(value.str.zfill(digits.fill_null(0)))
            .otherwise(value.str.extract(r"^(-?\d+)(\.0*)?$").str.zfill(digits))
        )
        return cells.select("row", "column", text=text).drop_nulls()

    def _part(self, name: str) -> Element:
        return fromstring(self._archive.read(f"xl/{name}"))

    def _read_styles(self, styles: Element) -> None:
        formats = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = {x.get("numFmtId"): x.get("formatCode", "") for x in formats}
        for style, found in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            code = codes.get(number := found.get("numFmtId"), "")
            if re.fullmatch("00+", code):  # How a sheet gives a number the leading zeros of an ID.
                self._digits[str(style)] = len(code)
            elif re.search("[dyDY]", _LITERALS.sub("", code)) if code else number in _DATES:
                self._dates[str(style)] = bool(code) or number not in _THAI
            elif re.search("[hsHS]", _LITERALS.sub("", code)) if code else number in _TIMES:
                self._times.append(str(style))


def _has_style(styles: list[str]) -> pl.Expr:
    pattern = rf"""^[^>]*\bs=["']({"|".join(styles)})["']"""
    return pl.col("xml").str.contains(pattern) if styles else pl.lit(False)


def _placed(text: str, row: int) -> pl.DataFrame:
    """The cells of whole rows, which follow `row`. One that states no place has the next."""
    marked = pl.Series("xml", [text.replace("<row", "<c row")])
    marked = marked.str.replace_all(r"<c([/>\t\r\n])", "<c $1")
    pieces = marked.str.split("<c ").explode().slice(1).to_frame()
    is_row = pl.col("xml").str.starts_with("row")
    place = pieces["xml"].str.extract_all(r"""^(?:[^>]*\s)?r=["'][A-Z]*[0-9]+""").list.first()
    place = place.str.slice(place.str.find(r"[A-Z]*[0-9]+$"))
    pieces, letters = pieces.with_columns(place=place), place.str.strip_chars_end("0123456789")
    columns = {x: _column_number(x) for x in letters.drop_nulls().unique()}

    def counted(stated: pl.Expr, steps: pl.Expr, start: int) -> pl.Expr:
        return (stated - steps).forward_fill().fill_null(start) + steps

    rows = pl.col("place").str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64)
    column = pl.lit(letters).replace_strict(columns, default=None, return_dtype=pl.Int64)
    return pieces.select(
        "xml",
        row=counted(rows, is_row.cum_sum().cast(pl.Int64), row),
        column=counted(pl.when(is_row).then(0).otherwise(column), pl.int_range(pl.len()), 0),
    )


def _column_number(letters: str) -> int:
    return sum(26**k * (ord(x) - ord("A") + 1) for k, x in enumerate(reversed(letters)))
