"""Element-wise kernels, as fused expressions. Unlike `expr.map`, they never broadcast."""

import functools
from typing import Any

import numpy as np

from tercet import expr
from tercet.expr.tree import require_type
from tercet.ir.types import BOOL, Array
from tercet.kernels.public import checks

_SELECT = expr.select(expr._2, expr._3, expr.cast(expr._1, BOOL))
_MULTIPLY_ADD = expr._1 + expr._2 * expr._3


def select(condition: Any, left: Any, right: Any) -> Array:
    """`left` where the condition is not zero, and `right` elsewhere."""
    condition = checks.array(condition, "condition", checks.CONDITIONS)
    left, right = checks.array(left, "left"), checks.array(right, "right")
    checks.alike("dtype", left=left, right=right)
    checks.alike("shape", condition=condition, left=left, right=right)
    return expr.map(_SELECT, condition.view(np.uint8), left, right)


def convert(source: Any, dtype: Any) -> Array:
    """Convert as C does. To an integer, a float truncates and saturates, and NaN gives 0."""
    return expr.map(_conversion(require_type(dtype)), checks.array(source, "source"))


@functools.cache
def _conversion(dtype: np.dtype[Any]) -> expr.Expr:
    return expr.cast(expr._1, dtype)


def multiply_add(addend: Any, left: Any, right: Any) -> Array:
    """addend + left * right. Integers wrap."""
    given = {"addend": addend, "left": left, "right": right}
    arrays = {name: checks.array(x, name, checks.NUMBERS) for name, x in given.items()}
    checks.alike("dtype", **arrays)
    checks.alike("shape", **arrays)
    return expr.map(_MULTIPLY_ADD, *arrays.values())
