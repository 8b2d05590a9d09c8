"""The columns of a table. The same code serves traced tensors and plain arrays.

A column that a join or a concatenation makes secret remembers where it came from. So it is shared
only if it is used, and its owner can first compare its text or fill its gaps in the clear.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.frontend.privacy import require
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.placements import EVERYONE, Holders, common, unpinned
from tercet.tables import codes


@dataclass(frozen=True, eq=False)
class Held:
    """Values that are all in one place. Traced text is its codes, and plain text its strings."""

    values: Any
    missing: Any = None  # A float that a host holds is missing where it is NaN, too.
    is_text: bool = False
    origin: str = ""  # Of an input's column, for messages.

    def applied(self, function: Callable[[Held], Any]) -> Any:
        with unpinned():
            return function(self)

    def changed(self, function: Callable[[Held], Held]) -> Held:
        with unpinned():
            return function(self)

    @property
    def sources(self) -> list[Held]:
        return [self]

    @functools.cached_property
    def codes(self) -> Any:
        return self.values if isinstance(self.values, Tensor) else codes.of_texts(self.values)

    @property
    def is_plain(self) -> bool:
        return not any(isinstance(x, Tensor) for x in (self.values, self.missing))

    @property
    def has_secret_gaps(self) -> bool:
        """As a statistic has, which is missing if its group is too small."""
        return self.missing is not None and not holders_of([self.values, self.missing])

    @property
    def may_be_nan(self) -> bool:
        return self.values.dtype.kind == "f" and not is_secret(self.values)

    def gaps(self) -> Any:
        if self.may_be_nan:
            return either(self.missing, np.isnan(self.values))
        return np.zeros(len(self.values), bool) if self.missing is None else self.missing

    def complete(self, remark: str = "") -> Any:
        """Its numbers, of which none may be missing."""
        if self.missing is None and not self.may_be_nan:
            return self.values
        failed = either(self.missing, ~np.isfinite(self.values) if self.may_be_nan else None)
        fault = f"{self.origin or 'a column'} has missing {'or infinite ' * self.may_be_nan}values"
        refuse(failed, f"{fault}; first use the table's .fillna(...) or .dropna(){remark}")
        return self.values

    def with_nan(self) -> Any:
        return self.values if self.missing is None else np.where(self.missing, np.nan, self.values)

    def blanked(self, keep: Any) -> Held:
        """With zeros, none of them missing, in the other rows."""
        if self.is_text and self.is_plain:
            return self
        missing = None if self.missing is None else self.missing & keep
        values = self.values if self.is_text else only(keep, self.values)
        return replace(self, values=values, missing=missing)

    def filled(self, value: Any) -> Held:
        if self.is_text != isinstance(value, str):
            kind = "text" if self.is_text else "numbers"
            raise TraceError(f"{self.origin or 'a column'} holds {kind}; {value!r} cannot fill it")
        if self.missing is None and not self.may_be_nan:
            return self
        gaps, values = self.gaps(), self.values
        if self.is_text:
            value = np.array([value], object)
            if isinstance(values, Tensor):
                gaps, value = gaps[:, None], codes.of_texts(value)
        elif not holders_of([value, values]):  # NaN cannot be shared.
            values = only(~gaps, values)
        return replace(self, values=np.where(gaps, value, values), missing=None)

    def rows(self, places: Any) -> Held:
        missing = None if self.missing is None else taken(self.missing, places)
        return replace(self, values=taken(self.values, places), missing=missing)


@dataclass(frozen=True, eq=False)
class Routed:
    """`route` turns one vector for each of the pieces into a secret one, for this table's rows."""

    pieces: Sequence[Column]
    route: Callable[..., Any]

    def applied(self, function: Callable[[Held], Any]) -> Any:
        """A function of each row by itself, computed where the row is held."""
        with unpinned():
            return self.route(*(piece.applied(function) for piece in self.pieces))

    def changed(self, function: Callable[[Held], Held]) -> Routed:
        return Routed([piece.changed(function) for piece in self.pieces], self.route)

    @property
    def sources(self) -> list[Held]:
        return [source for piece in self.pieces for source in piece.sources]

    @property
    def is_text(self) -> bool:
        return self.pieces[0].is_text


Column = Held | Routed


def settled(column: Column) -> Held:
    """A column of numbers, in one place."""
    if isinstance(column, Held):
        return column
    remark = ", before or after a join or concat: even rows that match nothing are shared"
    return Held(column.applied(lambda x: x.complete(remark)))


def refuse(failed: Any, message: str) -> None:
    """Stop the run if any element is true. A host checks its own values in the clear."""
    with unpinned():
        require(~np.any(failed), message)


def is_secret(x: Any) -> bool:
    return isinstance(x, Tensor) and x.node.is_secret


def holders_of(values: Iterable[Any]) -> Holders:
    """Who holds all of them."""
    return functools.reduce(
        common, (x.node.holders for x in values if isinstance(x, Tensor)), EVERYONE
    )


def either(first: Any, second: Any) -> Any:
    """Of two masks, where None is false."""
    return second if first is None else first if second is None else first | second


def both(first: Any, second: Any) -> Any:
    """Of two masks, where None is true."""
    return (
        second if first is None or first is second else first if second is None else first & second
    )


def only(keep: Any, values: Any) -> Any:
    return values if keep is None else np.where(keep, values, values.dtype.type(0))


def taken(values: Any, places: Any) -> Any:
    return np.take(values, places, axis=0)
