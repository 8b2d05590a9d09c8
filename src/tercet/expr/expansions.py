"""The ops that are trees of other ops, so that every renderer gets them from one place."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from tercet.expr import casts, division
from tercet.expr.maths import angles, error_function, exponentials, floats, logarithms
from tercet.expr.maths.floats import HALF, SINGLE, is_nan
from tercet.expr.ops import OPS, STEPS
from tercet.expr.tree import Expr, apply, cast, constant, convert, in_order, rarely, select
from tercet.ir.types import FLOAT64, UINT64


def _clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    raised = select(low, x, x < low)
    return select(high, raised, raised > high)


def _round(x: Expr) -> Expr:
    """Adding a half would also carry the float just below 0.5 up to 1."""
    almost_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    return apply("trunc", x + apply("copysign", almost_half, x))


def _whole_root(x: Expr) -> Expr:
    """A float's root is right within one, and exact for integers that the float holds."""
    x = apply("max", x, 0)
    root = convert(apply("sqrt", convert(x, FLOAT64)), x.dtype)
    if x.dtype.itemsize < 8:
        return root
    whole, root = convert(x, UINT64), apply("min", convert(root, UINT64), 2**32 - 1)
    root -= cast(root * root > whole, UINT64)
    return convert(root + cast(whole - root * root > root + root, UINT64), x.dtype)


def _power(x: Expr, y: Expr) -> Expr:
    for exponent, cheaper in CHEAP_POWERS.items():
        if (x.dtype.kind == "f" or exponent in range(5)) and y is constant(exponent, y.dtype):
            return cheaper(x)
    if x.dtype.kind == "f":
        return logarithms.power(x, y)
    products, square = [constant(1, x.dtype)], x
    for bit in range(8 * x.dtype.itemsize):
        products.append(select(products[-1] * square, products[-1], (y >> bit & 1) != 0))
        square *= square
    return select(0, rarely(products[-1], products[6], y >= 64), y < 0)


def _root_as_power(x: Expr) -> Expr:
    """Unlike sqrt, pow gives +0 for -0, and infinity for minus infinity."""
    return select(abs(x), apply("sqrt", x + 0.0), x == -np.inf)


CHEAP_POWERS: dict[float, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    -1: lambda x: 1 / x,
    0.5: _root_as_power,
    -0.5: lambda x: 1 / _root_as_power(x),
}

_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "abs": lambda x: x,
    "signum": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "square": lambda x: x * x,
    "sqrt": _whole_root,
    "inv": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "relu": lambda x: select(x, 0, x > 0),
    "cbrt": logarithms.cbrt,
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "exp2": exponentials.exp2,
    "log": logarithms.log,
    "log1p": logarithms.log1p,
    "sin": angles.sin,
    "cos": angles.cos,
    "tan": angles.tan,
    "asin": angles.asin,
    "tanh": exponentials.tanh,
    "erf": error_function.erf,
    "sigmoid": exponentials.sigmoid,
    "gelu_erf": error_function.gelu,
    "round": _round,
    "is_finite": lambda x: abs(x) < np.inf,
    "is_inf": lambda x: abs(x) == np.inf,
    "is_nan": is_nan,
    "logical_not": lambda x: ~x,
    "divide": division.quotient,
    "rem": division.rem,
    "pow": _power,
    "atan2": angles.atan2,
    "max": lambda a, b: select(a, b, (a > b) | is_nan(b)),
    "min": lambda a, b: select(a, b, (a < b) | is_nan(b)),
    "bitwise_xnor": lambda a, b: ~(a ^ b),
    "variance_to_inv_std_dev": lambda v, epsilon: 1 / apply("sqrt", v + epsilon),
    "inv_std_dev_to_variance": lambda s, epsilon: 1 / (s * s) - epsilon,
    "clamp": _clamp,
    "true_divide": division.true_divide,
    "floor_divide": lambda a, b: division.floored(a, b)[0],
    "remainder": lambda a, b: division.floored(a, b)[1],
    "maximum": lambda a, b: select(a, b, (a > b) | is_nan(a)),
    "minimum": lambda a, b: select(a, b, (a < b) | is_nan(a)),
}
_ROUNDED_AT_EACH_STEP = ("rsqrt", "variance_to_inv_std_dev", "inv_std_dev_to_variance")


def spelling(node: Expr) -> str | None:
    kind = node.args[0].dtype.kind
    spellings = OPS[node.op].spellings if node.op in OPS else STEPS.get(node.op, {})
    return next((text for kinds, text in spellings.items() if kind in kinds), None)


def expanded(trees: Sequence[Expr], abilities: Collection[str]) -> list[Expr]:
    """Trees of ops that have a spelling. `abilities` may hold "fma" and "half"."""
    done: dict[Expr, Expr] = {}

    def expand(roots: Sequence[Expr]) -> list[Expr]:
        for node in in_order(roots, lambda node: () if node in done else node.args):
            if node not in done:
                new = Expr(node.op, tuple(done[x] for x in node.args), node.type, node.value)
                simpler = _simpler(new, abilities)
                done[node] = done[new] = new if simpler is None else expand([simpler])[0]
        return [done[root] for root in roots]

    return expand(trees)


def _simpler(node: Expr, abilities: Collection[str]) -> Expr | None:
    op, args = node.op, node.args
    if op == "cast":
        return casts.cast(args[0], node.dtype, "half" in abilities)
    if op == "product_error":
        return floats.product_error(*args, is_fused="fma" in abilities)
    if op not in OPS or op == "select":
        return None
    if args[0].dtype == HALF and op not in _ROUNDED_AT_EACH_STEP:
        # Single precision has over twice the digits, so rounding twice does no harm.
        return cast(apply(op, *(cast(x, SINGLE) for x in args)), node.dtype)
    return None if spelling(node) else _EXPANSIONS[op](*args)
