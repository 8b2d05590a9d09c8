"""Division with a remainder, shifts and bitwise ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_number, result_type, secret_op
from tercet.frontend.tensor import Tensor
from tercet.ir.types import BOOL


def _dtype(ufunc: np.ufunc, *operands: Any) -> np.dtype[Any]:
    """NumPy's own answer, or its own complaint."""
    return ufunc.resolve_dtypes((result_type(*operands),) * ufunc.nin + (None,))[-1]


def _exact(ufunc: np.ufunc, op: str, *params: str) -> Callable[[Any, Any], Tensor]:
    def apply(x: Any, y: Any) -> Tensor:
        dtype = _dtype(ufunc, x, y)
        return secret_op(op, as_number(x, dtype), as_number(y, dtype), dtype=dtype, params=params)

    return apply


def _bitwise(ufunc: np.ufunc, logical: np.ufunc, name: str) -> Callable[[Any, Any], Any]:
    return lambda x, y: (logical if result_type(x, y) == BOOL else _exact(ufunc, "bitwise", name))(
        x, y
    )


for _ufunc in np.floor_divide, np.remainder, np.left_shift, np.right_shift:
    implements(_ufunc)(_exact(_ufunc, _ufunc.__name__))

implements(np.divmod)(lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)))
implements(np.bitwise_and)(_bitwise(np.bitwise_and, np.logical_and, "and_"))
implements(np.bitwise_or)(_bitwise(np.bitwise_or, np.logical_or, "or_"))
implements(np.bitwise_xor)(_bitwise(np.bitwise_xor, np.logical_xor, "xor"))


@implements(np.invert)
def invert(x: Tensor) -> Any:
    dtype = _dtype(np.invert, x)
    return np.logical_not(x) if dtype == BOOL else ~dtype.type(0) - x
