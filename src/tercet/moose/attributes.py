"""The kinds of an operator's attributes. Each checks a value from Python or from text."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.ir.types import Literal

Kind = Callable[[Any], Any]  # It raises ValueError with what it expects.


def natural(value: Any) -> int:
    if not _is_whole(value) or value < 0:
        raise ValueError("a whole number that is not negative")
    return int(value)


def optional_natural(value: Any) -> int | None:
    return None if value is None else natural(value)


def naturals(value: Any) -> tuple[int, ...]:
    return tuple(map(natural, _listed(value)))


def exactly(type_: type, expected: str) -> Kind:
    def check(value: Any) -> Any:
        if not isinstance(value, type_):
            raise ValueError(expected)
        return value

    return check


flag, string = exactly(bool, "true or false"), exactly(str, "a string")


def slices(value: Any) -> tuple[slice, ...]:
    return tuple(map(_slice, _listed(value)))


def literal(value: Any) -> str | tuple[int, ...] | Literal:
    """A string, a shape, or a tensor."""
    if isinstance(value, tuple):
        return naturals(value)
    if isinstance(value, str | Literal):
        return value
    if not isinstance(value, np.ndarray):
        raise ValueError("a tensor, a shape or a string")
    return Literal(value)


def _slice(value: Any) -> slice:
    if not isinstance(value, slice):
        raise ValueError("slices")
    bounds = value.start or 0, value.stop, value.step
    if not all(bound is None or _is_whole(bound) for bound in bounds) or value.step == 0:
        raise ValueError("slices of whole numbers, with a step other than 0")
    start, stop, step = (None if bound is None else int(bound) for bound in bounds)
    if (step or 1) < 0 and (start or stop is not None):  # A start of 0 also stands for none.
        raise ValueError("a slice with no bounds if its step is negative")
    return slice(start, stop, step)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
