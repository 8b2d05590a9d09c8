"""The types of values."""

from dataclasses import dataclass

from tercet.moose.computation.dtypes import DType
from tercet.moose.errors import BadValueError


@dataclass(frozen=True)
class ValueType:
    pass


@dataclass(frozen=True)
class TensorType(ValueType):
    dtype: DType

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, DType):
            raise BadValueError(f"a tensor's dtype is one such as pm.float64, not {self.dtype!r}")


@dataclass(frozen=True)
class AesTensorType(ValueType):
    dtype: DType

    def __post_init__(self) -> None:
        if not (isinstance(self.dtype, DType) and self.dtype.is_fixedpoint):
            raise BadValueError(f"an AES tensor has a fixed dtype, not {self.dtype!r}")


class AesKeyType(ValueType):
    pass


class BytesType(ValueType):
    pass


class FloatType(ValueType):
    pass


class IntType(ValueType):
    pass


class ShapeType(ValueType):
    pass


class StringType(ValueType):
    pass


class UnitType(ValueType):
    pass


class UnknownType(ValueType):
    pass


def dtype_of(vtype: ValueType) -> DType | None:
    return vtype.dtype if isinstance(vtype, TensorType | AesTensorType) else None
