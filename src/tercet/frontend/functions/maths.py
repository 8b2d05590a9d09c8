"""Element-wise functions of real numbers."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.arithmetic import arithmetic
from tercet.frontend.primitives import as_number, as_tensor, result_type, secret_op
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ir.types import FLOAT64

_ROOTS = {0.5: Fraction(1, 2), -0.5: Fraction(-1, 2)}


def real(op: str, *params: Any) -> Callable[[Any], Tensor]:
    """A function of one operand whose result is a float."""
    return lambda x: secret_op(op, as_number(x, FLOAT64), dtype=FLOAT64, params=params)


implements(np.sqrt)(real("root", Fraction(1, 2)))
implements(np.cbrt)(real("root", Fraction(1, 3)))
implements(np.exp)(real("exp", None))
implements(np.exp2)(real("exp", 2))
implements(np.expm1)(lambda x: np.exp(x) - 1)
implements(np.log)(real("log", None))
implements(np.log2)(real("log", 2))
implements(np.log10)(real("log", 10))
implements(np.log1p)(lambda x: np.log(x + 1.0))
implements(np.cos)(real("cos", 0))
implements(np.sin)(real("cos", 1))
implements(np.tanh)(real("tanh"))
implements(np.arctan2)(lambda y, x: arithmetic("arctan2", y, x, dtype=FLOAT64))
implements(np.arctan)(lambda x: np.arctan2(x, 1))
implements(np.square)(lambda x: (y := x.astype(np.int8) if x.dtype == bool else x) * y)
# A secret is finite, or the run is refused. A constant answer would drop x, and its checks with it.
implements(np.isfinite)(lambda x: x * 0 == 0)
implements(np.isnan, np.isinf)(lambda x: x * 0 != 0)


@implements(np.reciprocal)
def reciprocal(x: Tensor) -> Any:
    if x.dtype.kind != "f":
        raise TraceError("np.reciprocal of an integer truncates; write 1 / x")
    return 1 / x


@implements(np.power)
def power(x: Any, y: Any) -> Any:
    dtype, exponent = result_type(x, y), as_tensor(y).array
    dtype = np.dtype(np.int8) if dtype.kind == "b" else dtype
    if exponent is None or exponent.ndim:
        return arithmetic("power", x, y, dtype=dtype)
    if (value := exponent.item()) in _ROOTS:
        return real("root", _ROOTS[value])(x)
    if not np.isfinite(value) or (value < 0 and dtype.kind != "f"):
        raise TraceError(f"{dtype} cannot be raised to the power {value}")
    if value == 2:
        return np.square(x.astype(dtype))
    if value == int(value) and abs(value) < 2**16:
        return secret_op("whole_power", as_number(x, dtype), dtype=dtype, params=(int(value),))
    return arithmetic("power", x, y, dtype=dtype)


@implements(np.absolute)
def absolute(x: Tensor) -> Tensor:
    return x.copy() if x.dtype.kind in "bu" else arithmetic("absolute", x)


implements(np.fabs)(lambda x: absolute(x.astype(FLOAT64)))
implements(np.sign)(lambda x: arithmetic("sign", as_number(x, x.dtype)))


def _rounding(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: arithmetic(op, x) if x.dtype.kind == "f" else x.copy()


implements(np.floor)(_rounding("floor"))
implements(np.trunc, np.fix)(_rounding("trunc"))
implements(np.ceil)(lambda x: -np.floor(-x) if x.dtype.kind == "f" else x.copy())
implements(np.rint)(real("rint"))


@implements(np.round, np.around)
def rounded(a: Tensor, decimals: int = 0) -> Any:
    decimals, placement = operator.index(decimals), current().shared_among("rounding")
    if decimals >= 0:
        step = 10 ** min(decimals, 20)
        is_idle = a.dtype.kind != "f" or step > 2**placement.dtype.fractional  # Under half a unit.
        return a.copy() if is_idle else np.rint(a * float(step)) / step
    if decimals < -18:
        raise TraceError(f"a secret is rounded to decimals=-18 at the coarsest, not {decimals}")
    step = 10**-decimals  # Exactly, since a quotient's own error could tip a tie.
    exact = a.astype(np.result_type(a.dtype, np.min_scalar_type(2 * step)))
    quotient, rest = np.divmod(exact, step)
    is_up = (2 * rest > step) | ((2 * rest == step) & (quotient % 2 == 1))
    return ((quotient + is_up) * step).astype(a.dtype)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    a = a if low is None else np.maximum(a, low)
    return (a if high is None else np.minimum(a, high)).copy()
