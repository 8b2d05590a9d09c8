"""A column of which only some rows count, and it is private which."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tercet.frontend.containers import unpacked
from tercet.ir.errors import TraceError
from tercet.tables import frames, showing
from tercet.tables.arrays import ActsAsArray
from tercet.tables.columns import Held, both, either, only, refuse
from tercet.tables.statistics import STATISTICS, Members

_ELEMENTWISE = (np.where, np.clip, np.round, np.isclose, np.astype, np.nan_to_num)
_REDUCTIONS = {getattr(np, name): name for name in (*STATISTICS, "any", "all")}


class Partial(ActsAsArray):
    """From a filtered table, or one of group statistics. It is no array, since the rows that are
    not kept, or are missing, would then count. Element-wise results keep both masks.
    """

    def __init__(self, values: Any, missing: Any, keep: Any) -> None:
        self.values, self.missing, self.keep = values, missing, keep

    def present(self) -> Any:
        return both(self.keep, None if self.missing is None else ~self.missing)

    def absent_from(self, keep: Any) -> Any:
        """Its gaps, as a column of a table with this filter."""
        return self.missing if self.keep is None or self.keep is keep else ~self.present()

    def count(self) -> Any:
        return np.sum(self.present())

    def _statistic(self, name: str, **settings: Any) -> Any:
        values = Held(only(self.present(), self.values), origin="a filtered column").complete()
        members = Members(self.present()[None])
        if needed := members.needed(name, **settings):
            advice = ".group_by(...) gives a missing value instead"
            refuse(members.count < needed, f"too few rows are left for a {name}; {advice}")
        return getattr(members, name)(values, **settings)[0]

    sum = functools.partialmethod(_statistic, "sum")
    mean = functools.partialmethod(_statistic, "mean")
    min = functools.partialmethod(_statistic, "min")
    max = functools.partialmethod(_statistic, "max")
    median = functools.partialmethod(_statistic, "median")

    def std(self, *, ddof: int = 0) -> Any:
        return self._statistic("std", ddof=ddof)

    def var(self, *, ddof: int = 0) -> Any:
        return self._statistic("var", ddof=ddof)

    def any(self) -> Any:
        return np.any(self.present() & (self.values != 0))

    def all(self) -> Any:
        return ~np.any(self.present() & (self.values == 0))

    def astype(self, dtype: Any) -> Any:
        return self.apply(lambda x: x.astype(dtype))

    def fillna(self, value: Any) -> Any:
        values = self.values if self.missing is None else np.where(self.missing, value, self.values)
        return values if self.keep is None else Partial(values, None, self.keep)

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """A function of each element by itself, such as `tc.sigmoid`."""
        return _elementwise(function, [self], {})

    def __getitem__(self, key: Any) -> Partial:
        if self.keep is not None:
            self.as_array()
        values, missing = (np.atleast_1d(x[key]) for x in (self.values, self.missing))
        return Partial(values, missing, None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        (out, *_) = keywords.pop("out", [None])
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            self.as_array()
        if out is not None and not isinstance(out, Partial):
            self.as_array()
        result = _elementwise(ufunc, args, keywords)
        if out is None:
            return result
        out.values, out.missing, out.keep = result.values, result.missing, result.keep
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function in _REDUCTIONS and len(args) == 1 and keywords.keys() <= {"ddof"}:
            return getattr(self, _REDUCTIONS[function])(**keywords)
        if function not in _ELEMENTWISE or (function is np.where and len(args) == 1):
            self.as_array()
        return _elementwise(function, args, keywords)

    def as_array(self) -> NoReturn:
        if self.keep is None:
            raise TraceError(
                "this column may have missing values, so it is no array; use its .fillna(...)"
            )
        raise TraceError(
            "a filtered column hides which rows it has, so it is no array; it offers element-wise "
            f"ops, .apply(function), .count() and {', '.join(f'.{x}()' for x in STATISTICS)}"
        )

    __len__ = as_array

    def __repr__(self) -> str:
        return f"<some rows of {self.values!r}>"

    def transformed(self, function: Callable[[Any], Any]) -> Partial:
        parts = self.values, self.missing, self.keep
        return Partial(*(None if x is None else function(x) for x in parts))

    def is_like(self, other: Any) -> bool:
        def outline(x: Partial) -> tuple[bool, bool]:
            return x.missing is None, x.keep is None

        return isinstance(other, Partial) and outline(self) == outline(other)

    def revealed(self, reveal: Callable[[Any], Any]) -> Partial:
        columns, keep = showing.revealed({"": Held(self.values, self.missing)}, self.keep, reveal)
        return Partial(columns[""].values, columns[""].missing, keep)

    def returned(self) -> tuple[Any, Callable[[Any], Any]]:
        parts, assemble = showing.returned({"": Held(self.values, self.missing)}, self.keep)
        return parts, lambda values: next(map(frames.as_plain, assemble(values).values()), None)


def _elementwise(function: Callable[..., Any], args: Any, keywords: Any) -> Partial:
    """`np.where` discards the other rows, so that a division by zero there is no failure."""
    partials = [x for x in args if isinstance(x, Partial)]
    missing = functools.reduce(either, (x.missing for x in partials), None)
    keep = functools.reduce(both, (x.keep for x in partials), None)
    operands = [x.values if isinstance(x, Partial) else unpacked(x) for x in args]
    values = function(*operands, **unpacked(keywords))
    if values.ndim != 1 or (keep is not None and values.shape != keep.shape):
        raise TraceError(f"the result must be a column, not of shape {values.shape}")
    missing = None if missing is None else np.broadcast_to(missing, values.shape)
    return Partial(only(Partial(values, missing, keep).present(), values), missing, keep)
