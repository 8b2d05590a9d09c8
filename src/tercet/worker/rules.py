"""The values that an operator allows a caller to give a public argument."""

import json
import math
from dataclasses import dataclass
from typing import Any

from tercet.ir.errors import InputError
from tercet.worker.protocol import Refusal


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    def admit(self, name: str, value: Any) -> Any:
        """The operator's own value is what the job gets."""
        for allowed in self.values:
            if _same(allowed, value):
                return allowed
        raise Refusal(f"{name} must be {' or '.join(map(json.dumps, self.values))}")


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def admit(self, name: str, value: Any) -> Any:
        is_whole = isinstance(self.low, int) and isinstance(self.high, int)
        if type(value) in (int, int if is_whole else float) and self.low <= value <= self.high:
            return value if is_whole else float(value)
        kind = "a whole number" if is_whole else "a number"
        raise Refusal(f"{name} must be {kind} from {self.low} to {self.high}")


Rule = Choice | Range


def read_rule(name: str, entry: Any) -> Rule:
    match entry:
        case {"values": [_, *_] as values, **rest} if not rest and _is_plain(values):
            return Choice(list(values))
        case {"min": low, "max": high, **rest} if not rest and _is_number(low) and _is_number(high):
            if low > high:
                raise InputError(f"the argument {name!r} has a min above its max")
            return Range(low, high)
        case _ if _is_plain(entry):
            return Choice([entry])
    raise InputError(
        f"the argument {name!r} must be a value, {{ values = [1, 2] }} or {{ min = 1, max = 9 }}"
    )


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, bool | str) or _is_number(value)


def _same(allowed: Any, value: Any) -> bool:
    """Like ==, except that true is not 1."""
    if isinstance(allowed, list) and isinstance(value, list):
        return len(allowed) == len(value) and all(map(_same, allowed, value, strict=True))
    return isinstance(allowed, bool) == isinstance(value, bool) and allowed == value
