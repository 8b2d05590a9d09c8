"""Matrix products of floats and of quantised integers."""

import functools
import math
import numbers
from typing import Any

import numpy as np

from tercet.expr.tree import require_type
from tercet.ir.errors import InputError, RangeError
from tercet.ir.types import Array
from tercet.kernels.public import checks, quantised
from tercet.kernels.public.moving import moved
from tercet.kernels.public.product_steps import OPERANDS
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import this_processor

_INT32 = np.dtype(np.int32)
_ZERO = np.zeros(1, _INT32)
_SUMS = -(2**31), 2**31 - 1
_EXPONENTS = -31, 30  # The shift is from 1 to 62 places, so that rounding stays within 64 bits.


def matmul(left: Any, right: Any, bias: Any = None) -> Array:
    """left @ right + bias[:, None], for floats. NumPy's BLAS sums in an order of its own."""
    left, right = _factors(left, right, checks.FLOATS)
    if bias is not None:
        bias = _for_each_row(checks.array(bias, "bias"), "bias", len(left))
        checks.alike("dtype", left=left, bias=bias)
    result = checks.allocate((len(left), right.shape[1]), left.dtype)
    np.matmul(left, right, out=result)
    if bias is not None:
        result += bias[:, None]
    return result


def quantised_matmul(
    left: Any,
    right: Any,
    bias: Any = None,
    mantissa: Any = None,
    exponent: Any = None,
    dtype: Any = None,
) -> Array:
    """The exact int32 sums left @ right + bias[:, None], scaled if a multiplier is given.

    The multiplier is mantissa * 2^(exponent - 31), one for all rows or one for each. A scaled sum
    is rounded once, to nearest with ties upward, and saturates to `dtype`: int8 or int16, and by
    default the operands' type.
    """
    left, right = _factors(left, right, checks.QUANTISED)
    (rows, length), columns = left.shape, right.shape[1]
    is_scaled = mantissa is not None
    if is_scaled != (exponent is not None):
        raise InputError("a multiplier needs both a mantissa and an exponent")
    dtype = (left.dtype if is_scaled else _INT32) if dtype is None else require_type(dtype)
    if dtype.kind != "i" or dtype.itemsize not in ((1, 2) if is_scaled else (4,)):
        wanted = "with a multiplier is int8 or int16" if is_scaled else "of raw sums is int32"
        raise InputError(f"the dtype of a product {wanted}, not {dtype}")
    per_row, largest_bias = [_ZERO] * 3, 0
    if bias is not None:
        per_row[0], largest_bias = _words(bias, "bias", _SUMS)
        _for_each_row(per_row[0], "bias", rows)
    if is_scaled:
        mantissa, _ = _words(mantissa, "mantissa", _SUMS)
        exponent, _ = _words(exponent, "exponent", _EXPONENTS)
        checks.alike("shape", mantissa=mantissa, exponent=exponent)
        if mantissa.shape != (1,):
            _for_each_row(mantissa, "mantissa", rows)
        per_row[1:] = mantissa, exponent
    result = checks.allocate((rows, columns), dtype)
    if not result.size:
        return result
    if not length:
        left, right, length = np.zeros((rows, 1), left.dtype), np.zeros((1, columns), left.dtype), 1
    _require_room(left, right, per_row[0], largest_bias)
    steps = int(per_row[0].size > 1), int(per_row[1].size > 1)
    call, by_columns = _plan((rows, length, columns), left.itemsize, dtype.itemsize, steps)
    call.run((_dense(left), _dense(right.T if by_columns else right), *per_row, result))
    return result


def quantise_multiplier(scale: float) -> tuple[int, int]:
    """The mantissa and exponent that come nearest to a real multiplier."""
    if not isinstance(scale, numbers.Real) or not abs(scale) < 2**30 - 0.25:
        raise InputError(f"a multiplier is a number of magnitude below 2^30, not {scale!r:.80}")
    exponent = max(math.frexp(scale)[1], _EXPONENTS[0])
    mantissa = round(math.ldexp(scale, 31 - exponent))
    return (mantissa // 2, exponent + 1) if mantissa == 2**31 else (mantissa, exponent)


def _factors(left: Any, right: Any, types: tuple[str, str]) -> tuple[Array, Array]:
    left, right = checks.array(left, "left", types), checks.array(right, "right", types)
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != len(right):
        raise InputError(
            f"a product needs shapes (m, k) and (k, n), not {left.shape} and {right.shape}"
        )
    checks.alike("dtype", left=left, right=right)
    return left, right


def _for_each_row(values: Array, name: str, rows: int) -> Array:
    if values.shape != (rows,):
        raise InputError(f"{name} has shape {values.shape}, but the product has {rows} rows")
    return values


def _words(values: Any, name: str, limits: tuple[int, int]) -> tuple[Array, int]:
    """As dense int32, with their largest magnitude."""
    if type(values) is int and limits[0] <= values <= limits[1]:  # The checks below are slow.
        return np.array([values], _INT32), abs(values)
    found = checks.array(values, name, checks.INTEGERS)
    low, high = _extremes(found)
    if low < limits[0] or high > limits[1]:
        wrong = low if low < limits[0] else high
        raise InputError(f"{name} must be from {limits[0]} to {limits[1]}, not {wrong}")
    return np.ascontiguousarray(found, _INT32), max(-low, high)


def _extremes(values: Array) -> tuple[int, int]:
    if values.size < 32:  # Quicker than two calls to NumPy.
        listed = values.ravel().tolist() or [0]
        return min(listed), max(listed)
    return int(values.min()), int(values.max())


def _require_room(left: Array, right: Array, bias: Array, largest_bias: int) -> None:
    """The kernel works modulo 2^32, so it is right exactly if each whole sum fits int32.

    The types usually prove that, and else the largest elements. Failing both, the sums are
    computed in float64, where they are exact below 2^53.
    """
    if len(right) * 4 ** (8 * left.itemsize - 1) + largest_bias <= _SUMS[1]:
        return
    largest = math.prod(max(map(abs, _extremes(x))) for x in (left, right))
    if (bound := len(right) * largest + largest_bias) <= _SUMS[1]:
        return
    if bound < 2**53:
        low, high = _extremes(left.astype(float) @ right.astype(float) + bias[:, None])
        if _SUMS[0] <= low and high <= _SUMS[1]:
            return
        bound = low if low < _SUMS[0] else high
    raise RangeError(f"a sum of this product can be {bound}, which int32 cannot hold")


def _dense(matrix: Array) -> Array:
    return matrix if matrix.flags.c_contiguous else moved(matrix)


@functools.lru_cache(maxsize=1024)
def _plan(
    shape: tuple[int, int, int], itemsize: int, result_itemsize: int, steps: tuple[int, int]
) -> tuple[ArrayCall, bool]:
    native = quantised.product(this_processor(), shape, itemsize, result_itemsize, steps)
    return ArrayCall(native, OPERANDS), quantised.reads_columns(shape)
