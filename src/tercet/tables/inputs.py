"""A table as a private input. Its columns' names and dtypes are public, and its number of rows."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from tercet.api.bundles import Bound, Bundle
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import InputError
from tercet.ir.types import BOOL, UINT64, Array
from tercet.runtime.forms import PLAIN_DTYPES
from tercet.tables import codes, frames
from tercet.tables.columns import Held
from tercet.tables.table import Table, as_table

_TEXT = "text"
_KINDS = {_TEXT, *(dtype.name for dtype in PLAIN_DTYPES)}
_GAPS = ""  # The part with the missing cells of columns that lack NaN. No column has this name.


class TableInput(Bundle):
    """No array's dtype or shape depends on a cell: text has a fixed width, and gaps a mask."""

    kind = "table"

    def __init__(
        self, kinds: Mapping[str, str], rows: int, is_vector: bool, columns: Mapping[str, Held]
    ) -> None:
        self._kinds, self._rows, self._is_vector, self._columns = kinds, rows, is_vector, columns
        self._masked = [name for name, kind in kinds.items() if not kind.startswith("float")]
        self.is_stand_in = not columns

    def outline(self) -> str:
        return json.dumps([self._rows, self._is_vector, list(self._kinds.items())])

    def description(self) -> str:
        columns = ", ".join(f"{name!r} ({kind})" for name, kind in self._kinds.items())
        return f"a table of {self._rows:,} rows with the columns {columns}"

    def arrays(self) -> Mapping[str, Array]:
        columns = self._columns
        gaps = np.array([columns[name].gaps() for name in self._masked], BOOL)
        arrays = {name: x.codes if x.is_text else x.values for name, x in columns.items()}
        for name in columns.keys() - self._masked:
            arrays[name] = columns[name].with_nan()
        return arrays | {_GAPS: gaps.reshape(len(self._masked), self._rows)}

    def bound_of(self, part: str, declared: Bound) -> float | None:
        return None if self._kinds.get(part, _TEXT) == _TEXT else super().bound_of(part, declared)

    def traced(self, tensors: Mapping[str, Tensor]) -> Table:
        expected: dict[str, Any] = {
            name: (UINT64, (self._rows, codes.WIDTH)) if kind == _TEXT else (kind, (self._rows,))
            for name, kind in self._kinds.items()
        }
        expected[_GAPS] = BOOL, (len(self._masked), self._rows)
        (owner,) = next(iter(tensors.values())).node.holders if tensors else ["an owner"]
        if expected != {name: (x.dtype, x.shape) for name, x in tensors.items()}:
            raise InputError(f"{owner} describes its table wrongly")
        gaps = dict(zip(self._masked, tensors[_GAPS], strict=True))
        columns = {
            name: Held(tensors[name], gaps.get(name), kind == _TEXT, f"{owner}'s column {name!r}")
            for name, kind in self._kinds.items()
        }
        return Table(columns, self._rows, is_vector=self._is_vector)


def adapted(value: Any) -> TableInput | None:
    if (table := as_table(value)) is None:
        return None
    columns = table.plain()
    kinds = {name: _TEXT if x.is_text else x.values.dtype.name for name, x in columns.items()}
    return TableInput(kinds, len(table), table.is_vector, columns)


def from_outline(text: str) -> TableInput:
    try:
        rows, is_vector, pairs = json.loads(text)
        kinds = dict(pairs)
        is_sound = not frames.fault_in([name for name, _ in pairs]) and {*kinds.values()} <= _KINDS
    except TypeError, RecursionError:
        is_sound = False
    if is_sound and type(rows) is int:
        table = TableInput(kinds, rows, is_vector is True and len(kinds) == 1, {})
        if table.outline() == text:
            return table
    raise ValueError("it is not the outline of a table")
