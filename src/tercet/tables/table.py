"""Named columns, within a computation or as its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.frontend.containers import unpacked
from tercet.frontend.sizes import places_of
from tercet.frontend.tensor import Tensor, Tie, read_only
from tercet.frontend.trace import current, is_tracing
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import unpinned
from tercet.tables import frames, showing
from tercet.tables.arrays import ActsAsArray
from tercet.tables.columns import Column, Held, Routed, both, holders_of, only, settled
from tercet.tables.partial import Partial
from tercet.tables.text import Text, is_among, refuse_text

if TYPE_CHECKING:
    import polars as pl

    from tercet.tables.groups import Groups

Names = str | Sequence[str]

_PANDAS = {
    "groupby": "t.group_by(column, categories=[...])",
    **dict.fromkeys(("merge", "join"), "tc.join(left, right, on=...)"),
    **dict.fromkeys(("loc", "query"), "t.filter(condition)"),
    "values": "t.to_numpy()",
}


class Table(ActsAsArray):
    """What a computation gets for a pandas or Polars frame. A numeric one also serves as an array.

    A filter removes no row, since that would show how many pass. It sets `keep`, which all that
    reads the table obeys.
    """

    def __init__(
        self, columns: Mapping[str, Column], length: int, keep: Any = None, is_vector: bool = False
    ) -> None:
        self._data, self.length, self.keep = dict(columns), length, keep
        self.is_vector = is_vector and len(columns) == 1  # As an array, it then has one axis.
        self._home = _block()
        self._array: tuple[Tensor, Node] | None = None  # And its value when it was made.

    @property
    def data(self) -> dict[str, Column]:
        """The columns, which follow any change that was made to the table as an array."""
        if self._array is None or self._array[0].node is self._array[1]:
            return self._data
        with unpinned():
            vectors = self._array[0].reshape(self.length, len(self._data)).T
            return {name: Held(x.copy()) for name, x in zip(self._data, vectors, strict=True)}

    def _with(self, columns: Mapping[str, Column]) -> Table:
        return Table(columns, self.length, self.keep, self.is_vector)

    @property
    def columns(self) -> list[str]:
        return list(self._data)

    @property
    def is_traced(self) -> bool:
        sources = (x for column in self._data.values() for x in column.sources)
        return self.keep is not None or not all(x.is_plain for x in sources)

    def column(self, name: str) -> Column:
        if not isinstance(name, str) or name not in self.data:
            shown = ", ".join(map(repr, self.columns[:40])) + ", ..." * (len(self.data) > 40)
            raise TraceError(f"the table has no column {name!r}; it has {shown}")
        return self.data[name]

    def named(self, names: Names | None) -> list[str]:
        """One name, several, or all."""
        if names is None:
            return self.columns
        names = [names] if isinstance(names, str) else list(names)
        if problem := frames.fault_in(names):
            raise TraceError(problem)
        return [name for name in names if self.column(name)]

    def numbers(self, name: str) -> Held:
        if self.column(name).is_text:
            refuse_text(name)
        return settled(self.data[name])

    def __getitem__(self, key: Any) -> Any:
        """A column for a name, a table for a list of names, and NumPy's meaning for the rest."""
        if _is_names(key):
            return Table(
                {name: self.data[name] for name in self.named(key)}, self.length, self.keep
            )
        if not isinstance(key, str):
            if self.is_traced and any(x.is_text for x in self._data.values()):
                raise TraceError("a table with text takes column names; for rows, use .filter(...)")
            return self.as_array()[unpacked(key)]
        column = self.column(key)
        if isinstance(column, Held) and column.is_plain and self.keep is None:
            return frames.as_plain(column).copy()
        if column.is_text:
            return Text(key, column, self.length, self._within)
        column = settled(column)
        if column.has_secret_gaps:
            return Partial(column.values, column.missing, self.keep)
        if column.missing is None:
            return self._within(column.values.copy())
        values = column.applied(Held.complete if column.origin else Held.with_nan)
        return self._within(values.copy())

    def _within(self, values: Any) -> Any:
        return values if self.keep is None else Partial(values, None, self.keep)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            columns = {key: value}
        elif _is_names(key):
            matrix = np.broadcast_to(unpacked(value), (len(self), len(key)))
            columns = dict(zip(key, matrix.T, strict=True))
        else:
            self.as_array()[unpacked(key)] = unpacked(value)
            return
        if self._home != _block():
            raise TraceError("a loop or a branch cannot change a table from outside; use .assign")
        changed = self.assign(**columns)
        self._data, self.is_vector, self._array = changed.data, changed.is_vector, None

    def assign(self, /, **columns: Any) -> Table:
        """With more columns, or other values in some."""
        if problem := frames.fault_in(list(self.data | columns)):
            raise TraceError(problem)
        return self._with(self.data | {name: self._fitted(x) for name, x in columns.items()})

    def _fitted(self, value: Any) -> Column:
        if isinstance(value, Text):
            self._require_rows(value.length)
            return value.column
        missing = None
        if isinstance(value, Partial):
            value, missing = value.values, value.absent_from(self.keep)
        value = unpacked(value)
        value = value if isinstance(value, Tensor) else np.asarray(value)
        if value.dtype.kind in "OU":
            return frames.of_objects(self._stretched(value).tolist(), "a column")
        return Held(self._stretched(value), missing)

    def _stretched(self, value: Any) -> Any:
        if value.ndim > 1:
            raise TraceError(f"a column is a vector or one value, not of shape {value.shape}")
        self._require_rows(len(value) if value.ndim else self.length)
        return np.broadcast_to(value, (self.length,)).copy()

    def _require_rows(self, count: int) -> None:
        if count != self.length:
            raise TraceError(f"{count} values do not fit a table of {self.length} rows")

    def drop(self, columns: Names) -> Table:
        dropped = self.named(columns)
        if not (left := [name for name in self.data if name not in dropped]):
            raise TraceError("a table needs a column, and these are all that it has")
        return self[left]  # type: ignore[no-any-return]

    def rename(self, columns: Mapping[str, str]) -> Table:
        self.named(list(columns))
        names = [columns.get(name, name) for name in self.data]
        if problem := frames.fault_in(names):
            raise TraceError(problem)
        return self._with(dict(zip(names, self.data.values(), strict=True)))

    def copy(self, order: Any = "C") -> Table:
        return self._with(self.data)

    __copy__ = __deepcopy__ = copy

    def isin(self, column: str, values: Sequence[Any]) -> Any:
        """Whether each cell of a column is one of these public values."""
        return self._within(is_among(self.column(column), values))

    def isna(self, columns: Names | None = None) -> Any:
        """Whether each row lacks a value in any of these columns."""
        gaps = [self.data[name].applied(Held.gaps) for name in self.named(columns)]
        with unpinned():
            return self._within(np.any(np.stack(gaps), axis=0) if gaps[1:] else gaps[0])

    def fillna(self, value: Any) -> Table:
        """Fill all numeric columns with a number, all text with a text, or each as a dict says."""
        if not isinstance(value, Mapping):
            fitting = (name for name, x in self.data.items() if x.is_text == isinstance(value, str))
            value = dict.fromkeys(fitting, value)
        return self._with(
            self.data | {name: _filled(self.column(name), x) for name, x in value.items()}
        )

    def dropna(self, subset: Names | None = None) -> Table:
        """Without the rows that lack a value.

        Where the owner drops them, every party learns how many remain. Otherwise it is a filter.
        """
        with unpinned():
            is_whole = ~self.isna(subset)
        if self.keep is None and self._is_at_one_host():
            return self._rows(is_whole)
        numeric = [name for name in self.named(subset) if not self.data[name].is_text]
        return self.fillna(dict.fromkeys(numeric, False)).filter(is_whole)

    def filter(self, condition: Any) -> Table:
        """Only the rows that meet a condition. Nobody learns which, or how many."""
        if isinstance(condition, Partial):
            condition = both(condition.present(), condition.values)
        condition = unpacked(condition)
        condition = condition if isinstance(condition, Tensor) else np.asarray(condition)
        if condition.dtype != bool or condition.shape != (self.length,):
            raise TraceError(
                f"a filter needs one boolean for each of {self.length} rows, not "
                f"{condition.dtype} of shape {condition.shape}"
            )
        if not (self.is_traced or isinstance(condition, Tensor)):
            return self._rows(condition)
        keep, columns = both(self.keep, condition), self.data.copy()
        for name, x in columns.items():  # So that a gap in a row that is left out does no harm.
            if isinstance(x, Held) and holders_of([x.values, keep]):
                columns[name] = x.changed(lambda held: held.blanked(keep))
        return Table(columns, self.length, keep, self.is_vector)

    def _rows(self, mask: Any) -> Table:
        (places,) = places_of(mask) if isinstance(mask, Tensor) else np.nonzero(mask)
        columns = {name: x.changed(lambda held: held.rows(places)) for name, x in self.data.items()}
        return Table(columns, len(places), is_vector=self.is_vector)

    def _is_at_one_host(self) -> bool:
        columns = self.data.values()
        return all(isinstance(x, Held) for x in columns) and bool(
            holders_of(x.values for each in columns for x in each.sources)
        )

    def group_by(self, column: Names, categories: Any, min_size: int = 1) -> Groups:
        """Group on public categories. A group of fewer than `min_size` rows gets no result."""
        from tercet.tables.groups import Groups  # Its results are tables.

        return Groups.of(self, column, categories, min_size)

    def count(self) -> Any:
        """The number of rows, which is secret after a secret filter."""
        return self.length if self.keep is None else np.sum(self.keep)

    def to_numpy(self, dtype: Any = None) -> Any:
        """A matrix of (rows, columns)."""
        self._require_unfiltered()
        with unpinned():
            matrix = np.stack([self._vector(name) for name in self.data], axis=1)
            return matrix if dtype is None else matrix.astype(dtype)

    def plain(self) -> dict[str, Held]:
        if self.is_traced:
            raise TraceError("a table has no values until the run ends; return it first")
        return {name: settled(x) for name, x in self.data.items()}

    def to_polars(self) -> pl.DataFrame:
        return frames.as_polars(self.plain())

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame({name: frames.as_plain(x) for name, x in self.plain().items()})

    def __repr__(self) -> str:
        if not self.is_traced:
            return frames.as_text(self.plain(), self.length)
        rows = f"{'up to ' * (self.keep is not None)}{self.length} rows"
        return f"<a table of {rows} with the columns {', '.join(map(repr, self.data))}>"

    # As a container.

    def transformed(self, function: Callable[[Any], Any]) -> Table:
        def moved(column: Column) -> Column:
            if column.is_text:
                return column
            column = settled(column)
            if column.origin and column.missing is not None and not column.is_plain:
                column = replace(column, values=column.complete(), missing=None)
            missing = None if column.missing is None else function(column.missing)
            return replace(column, values=function(column.values), missing=missing)

        columns = {name: moved(x) for name, x in self.data.items()}
        keep = None if self.keep is None else function(self.keep)
        return Table(columns, self.length, keep, self.is_vector)

    def is_like(self, other: Any) -> bool:
        def outline(table: Table) -> Any:
            return table.keep is None, [(name, x.is_text and x) for name, x in table.data.items()]

        return isinstance(other, Table) and outline(self) == outline(other)

    def revealed(self, reveal: Callable[[Any], Any]) -> Table:
        columns, keep = showing.revealed(self.data, self.keep, reveal)
        return Table(columns, self.length, keep, self.is_vector)

    def returned(self) -> tuple[Any, Callable[[Any], Any]]:
        parts, assemble = showing.returned(self.data, self.keep)
        is_vector = self.is_vector

        def table(values: Any) -> Table | None:
            columns = assemble(values)
            lengths = [len(x.values) for x in columns.values()]
            return Table(columns, lengths[0], is_vector=is_vector) if columns else None

        return parts, table

    # As an array.

    def _require_unfiltered(self) -> None:
        if self.keep is not None:
            raise TraceError(
                "a filtered table hides how many rows it has, so it is no array; use .count(), "
                "a column's statistics or .group_by(...), or reveal it"
            )

    def _vector(self, name: str) -> Any:
        if isinstance(column := self[name], Text):
            refuse_text(name)
        return unpacked(column)

    def as_array(self) -> Any:
        """Always the same tensor, so that assigning to it, or to a view, changes the table."""
        if self._array:
            return self._array[0]
        self._require_unfiltered()
        array = self._vector(self.columns[0]) if self.is_vector else self.to_numpy()
        if not isinstance(array, Tensor):
            array.flags.writeable = False
        elif self._home == _block():
            self._array = array, array.node
        else:
            return array.copy().tied(Tie(array, Tensor.copy, read_only), array.layout)
        return array

    def __getattr__(self, name: str) -> Any:
        if name in _PANDAS:
            raise AttributeError(f"a table has no {name!r}; use {_PANDAS[name]}")
        return super().__getattr__(name)

    def __len__(self) -> int:
        self._require_unfiltered()
        return self.length

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),) if self.is_vector else (len(self), len(self.data))

    def __contains__(self, item: Any) -> bool:
        return item in (self.data if isinstance(item, str) else self.as_array())


def _block() -> Any:
    """The loop and the branch that are being traced."""
    return (current().scope, id(current().open_branch)) if is_tracing() else None


def _is_names(key: Any) -> bool:
    return isinstance(key, list) and bool(key) and all(isinstance(name, str) for name in key)


def as_table(value: Any) -> Table | None:
    if isinstance(value, Table):
        return value
    columns = frames.columns_of(value)
    return None if columns is None else Table(columns, len(value), is_vector=True)


def _filled(column: Column, value: Any) -> Column:
    if isinstance(column, Routed) and isinstance(value, Tensor) and not column.is_text:
        values = column.applied(lambda x: only(~x.gaps(), x.values))  # Not every owner knows it.
        column = Held(values, column.applied(Held.gaps))
    return column.changed(lambda x: x.filled(value))
