"""How Moose's fixed-point types become Tercet's.

Moose computes modulo 2^128 and never enforces a type's integral part, so programs rely on larger
values than their types declare. Here that part is only what no guard may refuse, and each value is
given as wide a bound as its use allows.
"""

from collections.abc import Iterable
from typing import Any

import tercet as tc
from tercet.moose.computation.dtypes import DType

_MOST_BITS = 61  # Of integral and fractional part together, so that a product fits the ring.
_USUAL_INTEGRAL = 24
_USABLE_BITS = 120  # The rest of the ring is for signs, guards and a few sums.


def fitting_type(dtypes: Iterable[DType]) -> tc.fixed | None:
    """One type for all. Where both parts do not fit, the integral one keeps 24 bits."""
    if not (fixed := [x for x in dtypes if x.is_fixedpoint]):
        return None
    integral = max(x.integral_precision or 1 for x in fixed)
    fractional = max(x.fractional_precision or 1 for x in fixed)
    integral = min(integral, max(_USUAL_INTEGRAL, _MOST_BITS - fractional))
    return tc.fixed(integral, min(fractional, _MOST_BITS - integral))


def as_summand(x: Any, dtype: tc.fixed) -> Any:
    """A host's value, on its way to be shared."""
    return tc.narrow(x, 2.0 ** (_USABLE_BITS - dtype.fractional))


def as_factor(x: Any, dtype: tc.fixed, terms: int) -> Any:
    """So bounded that a sum of so many products fits the ring once it is rounded.

    Left wider, both factors would be held to about 2^integral, so that it fits before that.
    """
    bits = (_USABLE_BITS - dtype.fractional - terms.bit_length()) // 2
    return tc.narrow(x, 2.0 ** max(bits, dtype.integral))
