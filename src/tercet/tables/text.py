"""Compare a column with public values. Text stays at its owner, who does that in the clear."""

import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from tercet.ir.errors import TraceError
from tercet.tables import frames
from tercet.tables.arrays import ActsAsArray
from tercet.tables.columns import Column, Held


def equals(column: Held, value: Any) -> Any:
    """A missing cell equals nothing. A number equals the text that spells it."""
    if not isinstance(value, str | numbers.Real | np.bool_):
        raise TraceError(f"a column can be matched with public text and numbers, not {value!r}")
    if not column.is_text:
        if isinstance(value, str):
            raise TraceError(
                f"{column.origin or 'a column'} holds numbers, not text like {value!r}"
            )
        is_equal = column.values == value
    else:
        code = frames.of_objects([value], "a public value").codes[0]
        at = 0 if isinstance(value, str) else 2
        is_equal = (column.codes[:, at] == code[at]) & (column.codes[:, at + 1] == code[at + 1])
    return is_equal if column.missing is None else is_equal & ~column.missing


def is_among(column: Column, values: Iterable[Any]) -> Any:
    wanted = listed(values, "isin")
    return column.applied(lambda x: functools.reduce(np.logical_or, (equals(x, v) for v in wanted)))


def listed(values: Any, what: str) -> list[Any]:
    """A set has no order on which the parties would agree."""
    if isinstance(values, set | frozenset):
        values = sorted(values, key=repr)
    if isinstance(values, str) or not isinstance(values, Iterable) or not (found := list(values)):
        raise TraceError(f"{what} needs a list of public values, not {values!r}")
    return found


def refuse_text(name: str) -> NoReturn:
    raise TraceError(
        f"the column {name!r} is text, which stays at its owner: compare it, as in "
        f"t[{name!r}] == 'a', or leave it out, as in t.drop(columns=[{name!r}]). If a file "
        f"should have numbers there, FILE:{name}=number,... shows the first cell that is not one"
    )


class Text(ActsAsArray):
    """A column of text in a computation."""

    def __init__(
        self, name: str, column: Column, length: int, within: Callable[[Any], Any]
    ) -> None:
        """`within` restricts a vector to the rows of the table."""
        self.name, self.column, self.length, self._within = name, column, length, within

    def isin(self, values: Iterable[Any]) -> Any:
        return self._within(is_among(self.column, values))

    def __eq__(self, value: object) -> Any:
        return self.isin([value])

    def __ne__(self, value: object) -> Any:
        return ~self.isin([value])

    def __repr__(self) -> str:
        return f"<the text column {self.name!r}>"

    def as_array(self, *args: Any) -> NoReturn:
        refuse_text(self.name)

    __getitem__ = returned = as_array

    def revealed(self, reveal: Callable[[Any], Any]) -> NoReturn:
        self.as_array()

    def transformed(self, function: Callable[[Any], Any]) -> Text:
        return self

    def is_like(self, other: Any) -> bool:
        return isinstance(other, Text) and other.column is self.column
