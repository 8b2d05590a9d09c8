"""FILE@SHEET:COLUMN,COLUMN=KIND: which part of a file to read, in signs that shells leave alone."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tercet.ir.errors import InputError

KINDS = ("number", "text", "dmy", "mdy")
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "delimited"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".npy": "array",
}
INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff"
_OTHERS = "..."


def tidy(name: str) -> str:
    """A name as it is typed: on one line, with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()).strip(f" {INVISIBLE}"))


@dataclass(frozen=True)
class Selection:
    path: Path
    sheet: str | None = None
    entries: tuple[str, ...] = ()

    @staticmethod
    def parse(text: str) -> Selection:
        """A file's own name may hold `@` or `:`, so the longest name that exists is the file."""
        ends = [len(text), *reversed([sign.start() for sign in re.finditer("[@:]", text)])]
        end = next((end for end in ends if os.path.exists(text[:end])), len(text))
        sheet, colon, columns = text[end:].partition(":")
        entries = next(csv.reader([tidy(columns)], skipinitialspace=True))
        if colon and not entries:
            raise InputError(f"{text} names no columns after the colon")
        return Selection(Path(text[:end]), sheet[1:] if sheet else None, tuple(map(tidy, entries)))

    @property
    def format(self) -> str:
        return FORMATS.get(self.path.suffix.lower(), "delimited")

    @property
    def takes_all(self) -> bool:
        return _OTHERS in self.entries or all(entry.startswith("-") for entry in self.entries)

    def choose(self, names: Mapping[int, str]) -> dict[int, str | None]:
        """The chosen columns' numbers, in the order asked for, and each one's kind if given."""
        numbers = defaultdict(list)
        for number, name in names.items():
            numbers[name].append(number)
        kinds: dict[str, str | None] = {}
        order, named = [], set()
        for entry in self.entries:
            name, _, kind = entry.rpartition("=")
            if entry in numbers or kind not in KINDS or not name:
                name, kind = entry, ""
            if name.startswith("-") and name not in numbers:
                name = name[1:]
            else:
                order.append(name)
            if name not in numbers and name != _OTHERS:
                known = ", ".join(map(repr, list(numbers)[:40]))
                hint = f". The kinds are {', '.join(KINDS)}" if "=" in name else ""
                raise InputError(f"{self.path} has no column {name!r}; it has {known}{hint}")
            if name in named:
                raise InputError(f"the choice of columns of {self.path} has {name!r} twice")
            named.add(name)
            kinds[name] = kind or None
        chosen: dict[int, str | None] = {}
        for entry in order or [_OTHERS]:
            for name in [x for x in numbers if x not in named] if entry == _OTHERS else [entry]:
                first, *copies = numbers[name]
                if copies:
                    raise InputError(
                        f"{self.path}: columns {first} and {copies[0]} are both named {name!r}; "
                        "rename one, or choose other columns"
                    )
                chosen[first] = kinds.get(entry)
        if not chosen:
            raise InputError(f"the choice of columns leaves nothing of {self.path}")
        return chosen
