"""NumPy's element-wise calls as `expr` trees, with NumPy's promotion and meaning."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.expr.expansions import CHEAP_POWERS
from tercet.expr.tree import Expr, apply, argument, cast, constant, select
from tercet.ir.calls import NumpyCall
from tercet.ir.errors import ExpressionError
from tercet.ir.types import BOOL

_SAME = (
    "add", "floor_divide", "remainder", "square", "sqrt", "cbrt", "exp", "exp2", "expm1", "log",
    "log1p", "sin", "cos", "tan", "tanh", "floor", "ceil", "trunc", "maximum", "minimum", "equal",
    "not_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "right_shift", "copysign",
)  # fmt: skip
_RENAMED = {
    "subtract": "sub", "multiply": "mul", "divide": "true_divide", "fmod": "rem", "negative": "neg",
    "absolute": "abs", "fabs": "abs", "reciprocal": "inv", "arcsin": "asin", "arctan2": "atan2",
    "rint": "nearby_int", "isfinite": "is_finite", "isinf": "is_inf", "isnan": "is_nan",
    "fmax": "max", "fmin": "min", "less": "lt", "less_equal": "lte", "greater": "gt",
    "greater_equal": "gte", "invert": "bitwise_not", "left_shift": "shl",
}  # fmt: skip
_UFUNCS = {getattr(np, name): op for name, op in ({x: x for x in _SAME} | _RENAMED).items()}
_LOGICAL = {
    np.logical_and: "logical_and",
    np.logical_or: "logical_or",
    np.logical_xor: "not_equal",
    np.logical_not: "logical_not",
}
_ACTIVATIONS = {"sigmoid": "sigmoid", "erf": "erf", "gelu": "gelu_erf", "rsqrt": "rsqrt"}


def tree_of(call: NumpyCall, operands: Sequence[Expr], dtype: np.dtype[Any]) -> Expr | None:
    """None for a call that is left to NumPy."""
    args, keywords = call.arguments(operands)
    if keywords or not all(isinstance(x, Expr | int | float | np.number | np.dtype) for x in args):
        return None
    try:
        tree = _tree(call, args, dtype)
    except ExpressionError:  # The op lacks this type, or the type cannot hold a constant.
        return None
    return tree if tree is not None and tree.dtype == dtype else None


def _tree(call: NumpyCall, args: Sequence[Any], dtype: np.dtype[Any]) -> Expr | None:
    function = call.function
    if isinstance(function, np.ufunc):
        return _of_ufunc(function, args, dtype) if len(args) == function.nin else None
    as_result = functools.partial(_typed, dtype=dtype)
    if function is np.where and len(args) == 3:
        return select(as_result(args[1]), as_result(args[2]), _typed(args[0], BOOL))
    if function is np.clip and len(args) == 3:
        if isinstance(args[0], Expr) and args[0].dtype.kind in "iu" and args[0].dtype != dtype:
            return None  # NumPy drops a Python integer that is beyond the first operand's range.
        x, low, high = map(as_result, args)
        return apply("minimum", apply("maximum", x, low), high)
    if function is np.astype:  # NumPy warns of a float that an integer cannot hold.
        return None if args[0].dtype.kind == "f" and dtype.kind in "iu" else as_result(args[0])
    if call.name in _ACTIVATIONS and function.__module__.startswith("tercet."):
        return apply(_ACTIVATIONS[call.name], as_result(args[0]))
    return None


def _of_ufunc(ufunc: np.ufunc, args: Sequence[Any], dtype: np.dtype[Any]) -> Expr | None:
    if ufunc in _LOGICAL:
        return apply(_LOGICAL[ufunc], *(_typed(x, BOOL) for x in args))
    if ufunc is np.power:
        return _power(_typed(args[0], dtype), args[1])
    if ufunc is np.sign:
        signs = apply("signum", x := args[0])
        return select(x, signs, x != x) if dtype.kind == "f" else signs
    if ufunc not in _UFUNCS:
        return None
    given = (type(x) if type(x) in (int, float) else getattr(x, "dtype", BOOL) for x in args)
    return apply(
        _UFUNCS[ufunc], *map(_typed, args, ufunc.resolve_dtypes((*given, None)), strict=False)
    )


def _power(x: Expr, exponent: Any) -> Expr | None:
    if isinstance(exponent, Expr):  # NumPy refuses a negative power of an integer.
        return apply("pow", x, cast(exponent, x.dtype)) if x.dtype.kind == "f" else None
    if exponent == 0.5:  # NumPy takes the root, which differs from C's pow at -0 and -infinity.
        return apply("sqrt", x)
    return apply("pow", x, (constant if exponent in CHEAP_POWERS else _typed)(exponent, x.dtype))


def _typed(x: Any, dtype: np.dtype[Any]) -> Expr:
    if isinstance(x, Expr):
        return cast(x, dtype)
    return argument(bool(x) if dtype == BOOL else x.item() if hasattr(x, "item") else x, dtype)
