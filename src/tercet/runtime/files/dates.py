"""Give every date one spelling, so that equal dates are equal keys."""

import polars as pl

from tercet.runtime.files.cells import Cells

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {x[:n]: k for k, x in enumerate(_MONTHS.split(), 1) for n in (3, 4, None)}
_MONTH = rf"(?:{'|'.join(_NUMBERS)})\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_DATES = (
    r"\d{4}[-/.年년] ?\d\d?[-/.月월] ?\d\d?[.日일]?",
    r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d",
    rf"{_DAY}\.?(?:[-/ ]?| of ){_MONTH}[-/ ,]*{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}[-/ ,]+{_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
)
_TIME = (
    r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?"
    r"(?: ?(?<half>[ap])\.? ?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?<east>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?)?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_MOMENT = rf"(?i)^(?:{_WEEKDAY})?(?<date>{'|'.join(_DATES)})(?:(?:t|,? +| at ){_TIME})?$"
DATE = _MOMENT.replace(" ", r"\p{Zs}")  # Systems put a narrow space before PM, for one.


def read_dates(cells: Cells, column: int, text: pl.Series, order: str | None) -> pl.Series:
    """As 2024-03-01, then the time unless it is midnight. A time with a zone becomes UTC."""
    spellings = text.drop_nulls().unique(maintain_order=True)

    def refuse(wrong: pl.Series, cause: str) -> None:
        if wrong.any():
            cells.refuse(column, text == spellings.filter(wrong)[0], cause)

    as_text = cells.as_text(column)
    parts = spellings.str.to_lowercase().str.extract_groups(DATE).struct.unnest()
    words = parts["date"].str.extract_all(r"\d+|[a-z]{3,}")  # Not `st` or `of`.
    first, second, third = (words.list.get(index) for index in range(3))
    year_first = first.str.contains(r"^\d{4}$")
    refuse(
        ~year_first & (third.str.len_bytes() < 4),
        f"has no century; write the year with four digits, {as_text}",
    )

    def date(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
        month = month.replace({name: str(number) for name, number in _NUMBERS.items()})
        return (year + "-" + month + "-" + day).str.to_date("%Y-%m-%d", strict=False)

    dmy = date(first, second, third).zip_with(year_first, date(third, second, first))
    mdy = dmy.zip_with(year_first, date(third, first, second))
    # Only dates in three numbers, with the year last, have an order that they can prove.
    is_open = ~year_first & ~parts["date"].str.contains("[a-z]")
    proofs = {"dmy": is_open & mdy.is_null(), "mdy": is_open & dmy.is_null()}
    either = dmy.fill_null(mdy)
    refuse(either.is_null(), f"is not a date; correct it, {as_text}")
    if order is None and not any(proof.any() for proof in proofs.values()):
        refuse(
            is_open & (dmy != mdy),
            f"could have the day or the month first; say which with {cells.choice(column, 'dmy')} "
            f"or {cells.choice(column, 'mdy')}",
        )
    order = order or max(proofs, key=lambda order: proofs[order].sum())
    dates = (dmy if order == "dmy" else mdy).zip_with(is_open, either)
    leading = "day" if order == "dmy" else "month"
    refuse(dates.is_null(), f"cannot have the {leading} first, as this column does")
    spelled = _with_times(parts.with_columns(date=dates))
    refuse(spelled.is_null(), f"has no such time of day; correct it, {as_text}")
    return text.replace(spellings, spelled)


def _with_times(parts: pl.DataFrame) -> pl.Series:
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half, fraction = pl.col("half"), pl.col("fraction").str.strip_chars_end("0")
    clock = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    east = (60 * hours + minutes) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    moment = pl.col("date").cast(pl.Datetime) + pl.duration(
        hours=clock, minutes=minute - east, seconds=second
    )
    spelled = pl.concat_str(
        moment.dt.to_string("%Y-%m-%d %H:%M:%S"),
        pl.when(fraction != "").then("." + fraction.str.pad_end(6, "0")),  # As Python writes it.
        ignore_nulls=True,
    ).str.strip_suffix(" 00:00:00")
    last_hour = pl.when(half == "a").then(12).otherwise(23)
    exists = pl.when(hour <= last_hour, minute < 60, second < 60)
    return parts.select(exists.then(spelled)).to_series()
