"""Element-wise expressions, each run as one fused vector loop.

    >>> expr.map(expr.sigmoid(expr._1 * 2 + expr._2), x, y)

Functions have C's meanings, and Python's operators have NumPy's.
"""

from collections.abc import Callable

import numpy as np

from tercet.expr import mapping, tree
from tercet.expr.tree import Expr as Expr
from tercet.expr.tree import cast as cast
from tercet.expr.tree import select as select
from tercet.ir.errors import ExpressionError as ExpressionError

map = mapping.evaluate
map_in_place = mapping.evaluate_in_place
const = constant = tree.literal


def const_half(value: float) -> Expr:
    return const(value, np.float16)


def placeholder(k: int) -> Expr:
    """Stands for array k, counted from 1."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise ExpressionError(f"placeholders count from 1, so there is none for {k!r}")
    return Expr("placeholder", (), None, int(k))


def clamp(x: Expr | float, low: Expr | float, high: Expr | float) -> Expr:
    """x raised to `low` and then lowered to `high`. NaN stays."""
    return tree.apply("clamp", x, low, high)


def _unary(op: str) -> Callable[[Expr | float], Expr]:
    def function(x: Expr | float, /) -> Expr:
        return tree.apply(op, x)

    function.__name__ = function.__qualname__ = op
    return function


def _binary(op: str) -> Callable[[Expr | float, Expr | float], Expr]:
    def function(a: Expr | float, b: Expr | float, /) -> Expr:
        return tree.apply(op, a, b)

    function.__name__ = function.__qualname__ = op
    return function


_1, _2, _3, _4, _5, _6, _7, _8, _9, _10 = (placeholder(k) for k in range(1, 11))
_11, _12, _13, _14, _15, _16, _17, _18, _19, _20 = (placeholder(k) for k in range(11, 21))

abs = _unary("abs")
neg = _unary("neg")
signum = _unary("signum")
square = _unary("square")
sqrt = _unary("sqrt")
inv = _unary("inv")
rsqrt = _unary("rsqrt")
cbrt = _unary("cbrt")
exp = _unary("exp")
expm1 = _unary("expm1")
exp2 = _unary("exp2")
log = _unary("log")
log1p = _unary("log1p")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
asin = _unary("asin")
tanh = _unary("tanh")
erf = _unary("erf")
sigmoid = _unary("sigmoid")
relu = _unary("relu")
gelu_erf = _unary("gelu_erf")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
round = _unary("round")
nearby_int = _unary("nearby_int")
is_finite = _unary("is_finite")
is_inf = _unary("is_inf")
is_nan = _unary("is_nan")
logical_not = not_ = _unary("logical_not")
bitwise_not = _unary("bitwise_not")
popcount = _unary("popcount")
count_leading_zeros = _unary("count_leading_zeros")

add = _binary("add")
sub = _binary("sub")
mul = _binary("mul")
divide = _binary("divide")
rem = _binary("rem")
pow = _binary("pow")
atan2 = _binary("atan2")
max = _binary("max")
min = _binary("min")
lt = _binary("lt")
lte = _binary("lte")
gt = _binary("gt")
gte = _binary("gte")
equal = _binary("equal")
not_equal = _binary("not_equal")
logical_and = and_ = _binary("logical_and")
logical_or = or_ = _binary("logical_or")
bitwise_and = _binary("bitwise_and")
bitwise_or = _binary("bitwise_or")
bitwise_xor = _binary("bitwise_xor")
bitwise_xnor = _binary("bitwise_xnor")
shl = _binary("shl")
shr = _binary("shr")
shr_se = _binary("shr_se")
variance_to_inv_std_dev = _binary("variance_to_inv_std_dev")
inv_std_dev_to_variance = _binary("inv_std_dev_to_variance")
