"""Arrays and tables as samples, and statistics over the rows that count."""

import functools
from typing import Any

import numpy as np

from tercet.frontend.privacy import require
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.tables.columns import both
from tercet.tables.partial import Partial
from tercet.tables.table import Table, as_table

_COMPLETE = "no value may be missing or infinite; fill or drop those first"


class Samples:
    """Data with the same rows. A filter hides some rows, and which ones may be secret."""

    def __init__(self, *data: Any) -> None:
        self.arrays, filters = zip(*map(_numbers, data), strict=True)
        self.length = len(self.arrays[0])
        if any(len(x) != self.length for x in self.arrays) or not self.length:
            lengths = " and ".join(str(len(x)) for x in self.arrays)
            raise TraceError(f"this needs one or more rows, as many in each argument: {lengths}")
        self.kept: Any = functools.reduce(both, filters)
        self.count: Any = self.length if self.kept is None else self.kept.sum()

    def result(self, values: Any, names: Any = ()) -> Any:
        """A value or several for each row. With a filter, as a column or a table that has it."""
        if self.kept is None:
            return values
        if values.ndim == 1:
            return Partial(values, None, self.kept)
        columns = dict(zip(names, values.T, strict=True))
        return Table({}, self.length, self.kept).assign(**columns)

    def matrix(self, position: int = 0) -> Any:
        if (x := self.arrays[position]).ndim != 2 or not x.shape[1]:
            raise TraceError(
                f"X has a row for each sample and a column for each feature, not the shape "
                f"{x.shape}; for one feature, write x[:, None]"
            )
        return x

    def vector(self, position: int) -> Any:
        if (x := self.arrays[position]).shape[1:] not in ((), (1,)):
            raise TraceError(f"this takes one value for each row, not the shape {x.shape}")
        return x.reshape(-1)

    def only(self, values: Any, otherwise: Any = 0) -> Any:
        """With the hidden rows replaced."""
        if self.kept is None:
            return values
        return np.where(self.kept.reshape(-1, *[1] * (values.ndim - 1)), values, otherwise)

    def mean(self, values: Any) -> Any:
        return self.per_row(self.only(values).sum(axis=0))

    def per_row(self, total: Any) -> Any:
        """If the count is secret, all calls share one division, of a small number."""
        require(self.count > 0, "the filter must leave some rows")
        return total * (self.length / self.count) / self.length

    def root_mean_square(self, values: Any) -> Any:
        return np.linalg.norm(self.only(values), axis=0) / np.sqrt(self.count)

    def mean_and_spread(self, values: Any) -> tuple[Any, Any]:
        """Measured from one of the rows, so that a constant column has a spread of exactly 0."""
        if self.kept is None:
            first = values[0]
        else:
            first = (self.kept & (np.cumsum(self.kept) == 1)) @ self.only(values)
        offsets = values - first
        shift = self.mean(offsets)
        shift = shift + self.mean(offsets - shift)  # A mean has only so many significant bits.
        return first + shift, self.root_mean_square(offsets - shift)


def _numbers(data: Any) -> tuple[Any, Any]:
    """As floats, and the flags of the rows that count, or None if all do."""
    if (table := as_table(data)) is not None:
        for name in table.columns:
            table.numbers(name)  # It refuses text.
        return np.stack([_numbers(table[name])[0] for name in table.columns], axis=1), table.keep
    if isinstance(data, Partial):
        if data.missing is not None:
            require(~both(data.keep, data.missing), _COMPLETE)
        return _numbers(data.values)[0], data.keep
    x: Any = data if isinstance(data, Tensor) else np.asarray(data)
    if x.dtype.kind not in "biuf" or not x.ndim:
        raise TraceError(f"this takes rows of numbers, not {x.dtype} of shape {x.shape}")
    if x.dtype.kind == "f":
        require(np.isfinite(x), _COMPLETE)
    return x.astype(np.float64, copy=False), None
