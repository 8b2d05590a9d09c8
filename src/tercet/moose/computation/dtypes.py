"""The types of a tensor's elements."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.moose.errors import BadTypeError, BadValueError, UnknownDtypeError

_RING = 128


@dataclass(frozen=True, repr=False)
class DType:
    name: str
    short_name: str
    numpy_dtype: Any = None
    integral_precision: int | None = None
    fractional_precision: int | None = None

    @property
    def is_native(self) -> bool:
        return self.numpy_dtype is not None

    @property
    def is_fixedpoint(self) -> bool:
        return self.fractional_precision is not None

    @property
    def is_integer(self) -> bool:
        return self._kind in ("i", "u")

    @property
    def is_float(self) -> bool:
        return self._kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.is_fixedpoint or self._kind in ("i", "f")

    @property
    def is_boolean(self) -> bool:
        return self._kind == "b"

    @property
    def _kind(self) -> str:
        return np.dtype(self.numpy_dtype).kind if self.is_native else ""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.short_name


bool_ = DType("bool_", "bool", np.bool_)
float32, float64 = DType("float32", "f32", np.float32), DType("float64", "f64", np.float64)
int32, int64 = DType("int32", "i32", np.int32), DType("int64", "i64", np.int64)
uint32, uint64 = DType("uint32", "u32", np.uint32), DType("uint64", "u64", np.uint64)
ring64 = DType("ring64", "ring64")
NATIVE = bool_, float32, float64, int32, int64, uint32, uint64


def fixed(integ: int, frac: int) -> DType:
    if type(integ) is not int or type(frac) is not int:
        raise BadTypeError(f"fixed takes two ints, not {integ!r} and {frac!r}")
    if not (0 <= integ <= _RING and 0 <= frac <= _RING):
        raise BadValueError(f"each precision of a fixed type is from 0 to {_RING} bits")
    return DType(f"fixed{integ}_{frac}", f"q{integ}.{frac}", None, integ, frac)


def as_dtype(dtype: Any) -> DType:
    """From one of these, or from NumPy's."""
    if isinstance(dtype, DType):
        return dtype
    if not isinstance(dtype, np.dtype | type):
        raise BadValueError(f"a dtype is Moose's or NumPy's, not {dtype!r}")
    for native in NATIVE:
        if np.dtype(native.numpy_dtype) == dtype:
            return native
    raise UnknownDtypeError(f"Moose has no dtype for {dtype}")
