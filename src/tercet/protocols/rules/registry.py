"""The table of primitives on secrets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.ir.types import Shape
from tercet.protocols import constants, sharing
from tercet.protocols.clear import Clear
from tercet.protocols.control import Secret
from tercet.protocols.numbers import Number
from tercet.protocols.trio import Trio


@dataclass(frozen=True)
class Op:
    """One use of a primitive: the type of its result, and its public settings."""

    trio: Trio
    dtype: np.dtype[Any]
    shape: Shape
    params: tuple[Any, ...]

    @property
    def exact(self) -> bool:
        return self.dtype.kind != "f"

    @property
    def precision(self) -> int:
        return self.trio.fixed.fractional

    def precise(self, x: Number | Clear) -> Number:
        """Encode a public operand with more bits, where the result would magnify its rounding."""
        if isinstance(x, Number):
            return x
        largest = x.bounds.magnitude if x.bounds else 2**self.trio.fixed.integral
        spare = constants.PRECISE_BITS - math.ceil(largest).bit_length()
        wanted = max(min(2 * self.precision + 8, 64), self.precision + (x.leading_zeros or 0))
        return self.shared(x, max(min(wanted, spare), self.precision))

    def shared(self, x: Clear, scale: int | None = None) -> Number:
        number = sharing.share(self.trio, x, scale)
        assert isinstance(number, Number)
        return number

    def number(self, x: Number | Clear, against: Number | Clear | None = None) -> Number:
        """Encode a public operand. One that is only compared `against` another may be infinite."""
        if isinstance(x, Number):
            return x
        if x.array is not None and isinstance(against, Number):
            return constants.encoded(self.trio, constants.clamped(x.array, against))
        return self.shared(x)


@dataclass(frozen=True)
class Rule:
    """Booleans reach `lower` as `Bits`, and other operands as `Number`s of the type's precision."""

    lower: Callable[..., Secret]
    elementwise: bool = True  # So a failed element matters only if it is used.
    by_rows: bool = False  # It treats each slice of the first axis by itself, and opens nothing.
    unrounded: bool = False  # It takes operands whose rounding was put off.
    public: bool = False  # It takes public numbers as `Clear`, and encodes them itself.
    large: bool = False  # It lowers to many nodes, so frequent uses share one subroutine.


RULES: dict[str, Rule] = {}


def rule[Function: Callable[..., Secret]](
    name: str, **traits: bool
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES[name] = Rule(function, **traits)
        return function

    return register
