"""Group a table's rows on private values with public categories."""

import functools
import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.frontend.privacy import narrow
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.tables import frames
from tercet.tables.columns import Column, Held, both, is_secret, only, refuse
from tercet.tables.statistics import STATISTICS, Members
from tercet.tables.table import Names, Table
from tercet.tables.text import equals, listed


@dataclass(frozen=True, eq=False)
class Groups:
    """Each result is a table with a row for each category, or each combination of categories."""

    table: Table
    labels: Mapping[str, Held]
    members: Members
    min_size: int
    chosen: Sequence[str]

    @staticmethod
    def of(table: Table, by: Names, categories: Any, min_size: int) -> Groups:
        names = table.named(by)
        if not isinstance(categories, Mapping):
            categories = {names[0]: categories}
        if categories.keys() != {*names}:
            raise TraceError(f"categories= must be a dict with a list for each of {names}")
        if not isinstance(min_size, numbers.Integral) or min_size < 1:
            raise TraceError(f"min_size is a public integer of at least 1, not {min_size!r}")
        lists = [listed(categories[name], "categories=") for name in names]
        masks = [_inside(table, name, values) for name, values in zip(names, lists, strict=True)]
        inside = functools.reduce(lambda a, b: (a[:, None] & b).reshape(-1, table.length), masks)
        labels = dict(
            zip(names, map(_labels, zip(*itertools.product(*lists), strict=True)), strict=True)
        )
        others = [name for name, x in table.data.items() if name not in names and not x.is_text]
        return Groups(table, labels, Members(inside), int(min_size), others)

    def __getitem__(self, columns: Names) -> Groups:
        return replace(self, chosen=self.table.named(columns))

    def count(self) -> Table:
        return self.agg(count="count")

    def _of_each(self, statistic: str, columns: Names | None = None) -> Table:
        names = self.chosen if columns is None else self.table.named(columns)
        return self.agg(**{name: (name, statistic) for name in names})

    sum = functools.partialmethod(_of_each, "sum")
    mean = functools.partialmethod(_of_each, "mean")
    std = functools.partialmethod(_of_each, "std")
    var = functools.partialmethod(_of_each, "var")
    min = functools.partialmethod(_of_each, "min")
    max = functools.partialmethod(_of_each, "max")
    median = functools.partialmethod(_of_each, "median")

    def agg(self, /, **results: str | tuple[str, str]) -> Table:
        """Each result is `name=(column, statistic)`, or `name="count"`."""
        if not results:
            raise TraceError("there is no numeric column to compute a statistic of")
        if problem := frames.fault_in([*self.labels, *results]):
            raise TraceError(problem)
        columns = {name: self._result(wanted) for name, wanted in results.items()}
        return Table({**self.labels, **columns}, len(self.members.count))

    def _result(self, wanted: Any) -> Held:
        match wanted:
            case "count":
                values, needed = self.members.count, 1
            case (str(name), "count"):
                gaps = self.table.column(name).applied(Held.gaps)
                values, needed = self.members.sum(~gaps), 1
            case (str(name), str(statistic)) if statistic in STATISTICS:
                settings = {"ddof": 1} if statistic in ("std", "var") else {}
                x = self.table.numbers(name).complete()
                values = getattr(self.members, statistic)(x, **settings)
                needed = self.members.needed(statistic, **settings)
            case _:
                raise TraceError(
                    f'a result is "count" or (column, statistic), not {wanted!r}; the statistics '
                    f"are count, {', '.join(STATISTICS)}"
                )
        is_shown = self.members.count >= max(needed, self.min_size)
        return Held(only(is_shown, values), ~is_shown)


def _inside(table: Table, name: str, categories: list[Any]) -> Any:
    """As (categories, rows). A row that counts must be in exactly one."""
    column, labels = table.data[name], _labels(categories)
    if any(np.sum(equals(labels, value)) != 1 for value in categories):
        raise TraceError(f"the categories of {name!r} must differ, and none may be empty or NaN")
    inside = both(table.keep, _matches(column, categories))
    refuse(
        np.sum(inside.astype(np.int64)) != table.count(),
        f"the column {name!r} has a value that is missing or is none of its categories; list it "
        f"too, or first use t.filter(t.isin({name!r}, categories))",
    )
    return inside


def _matches(column: Column, categories: list[Any]) -> Any:
    def compared(x: Held) -> Any:
        return np.stack([equals(x, value) for value in categories])

    if isinstance(column, Held) or any(is_secret(x.values) for x in column.sources):
        return np.stack([column.applied(functools.partial(equals, value=x)) for x in categories])
    # One small number for each row travels, in place of a boolean for each category.
    numbers = np.arange(1, len(categories) + 1)
    number = column.applied(lambda x: narrow(numbers @ compared(x), len(categories)))
    return number == numbers[:, None]


def _labels(categories: Sequence[Any]) -> Held:
    if any(isinstance(x, Tensor) for x in categories):
        raise TraceError("categories must be public, and known when the computation is compiled")
    if all(isinstance(x, numbers.Real | np.bool_) for x in categories):
        return Held(np.array(categories))
    return frames.of_objects(list(categories), "the categories")
