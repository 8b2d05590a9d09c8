"""How large an input file may be. A compressed one counts as it is when unpacked."""

from pathlib import Path

from tercet.ir.errors import InputError

BYTES = 4 * 2**30
CELLS = 100_000_000
COLUMNS = 50_000


def check_size(path: Path, *, size: int = 0, cells: int = 0, columns: int = 0) -> None:
    for amount, limit, unit in (
        (size / 2**20, BYTES // 2**20, "MiB"),
        (cells, CELLS, "cells"),
        (columns, COLUMNS, "columns"),
    ):
        if amount > limit:
            raise InputError(
                f"{path} holds more than the limit of {limit:,} {unit}; "
                "load it yourself and call the computation from Python"
            )
