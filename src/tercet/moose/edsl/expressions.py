"""The values that a Moose program computes with while it is traced."""

from collections.abc import Sequence
from typing import Any

from tercet.ir.source import user_line
from tercet.moose.computation.dtypes import as_dtype
from tercet.moose.computation.placements import Placement, given_or_current
from tercet.moose.computation.types import ShapeType, TensorType, UnknownType, ValueType, dtype_of
from tercet.moose.errors import BadTypeError, BadValueError, NoExpressionError
from tercet.moose.operators import checked

UNKNOWN = UnknownType()


class Expression:
    """An operation that has no name yet."""

    __array_ufunc__ = None  # Or NumPy would apply an operator to each element of an array.

    def __init__(
        self,
        kind: str,
        inputs: Sequence[Any],
        placement: Any = None,
        vtype: ValueType = UNKNOWN,
        **attributes: Any,
    ) -> None:
        self.kind, self.source = kind, user_line()
        self.placement: Placement = given_or_current(placement)
        self.inputs = tuple(map(as_expression, inputs))
        self.attributes: dict[str, Any]
        self.vtype: ValueType
        self.attributes, self.vtype = checked(
            kind, [x.vtype for x in self.inputs], attributes, vtype
        )

    def __add__(self, other: Expression) -> Expression:
        return Expression("Add", [self, other])

    def __sub__(self, other: Expression) -> Expression:
        return Expression("Sub", [self, other])

    def __mul__(self, other: Expression) -> Expression:
        return Expression("Mul", [self, other])

    def __truediv__(self, other: Expression) -> Expression:
        return Expression("Div", [self, other])

    def __matmul__(self, other: Expression) -> Expression:
        return Expression("Dot", [self, other])

    def __lt__(self, other: Expression) -> Expression:
        return Expression("Less", [self, other])

    def __gt__(self, other: Expression) -> Expression:
        return Expression("Greater", [self, other])

    def _reflected(self, other: Any) -> Expression:
        """Python comes here only if the left operand is no expression."""
        return as_expression(other)

    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = _reflected

    def __abs__(self) -> Expression:
        return self if self._is_unsigned else Expression("Abs", [self])

    def __neg__(self) -> Expression:
        from tercet.moose.edsl.base import constant

        if self._is_unsigned:
            raise BadTypeError(f"{self.vtype} has no sign to change")
        return constant(-1, vtype=None if self.vtype == UNKNOWN else self.vtype) * self

    def __getitem__(self, key: Any) -> Expression:
        parts = key if isinstance(key, tuple | list) else [key]
        if not isinstance(self.vtype, TensorType | ShapeType):
            raise BadValueError(f"only tensors and shapes can be sliced, not {self.vtype}")
        return Expression("Slice", [self], slice=[slice(0, None) if x is ... else x for x in parts])

    def __bool__(self) -> bool:
        raise BadTypeError("an expression has no value while it is traced; choose with pm.mux")

    @property
    def _is_unsigned(self) -> bool:
        return (dtype := dtype_of(self.vtype)) is not None and not dtype.is_signed


def as_expression(value: Any) -> Expression:
    if not isinstance(value, Expression):
        raise NoExpressionError(
            f"expected an expression, not {type(value).__name__}; wrap it in pm.constant(...)"
        )
    return value


def declared_type(dtype: Any, vtype: Any) -> ValueType:
    """From the pair of parameters that say it."""
    if not isinstance(vtype, ValueType | None):
        raise BadTypeError(f"vtype is a type such as pm.TensorType(pm.float64), not {vtype!r}")
    if dtype is None:
        return vtype or UNKNOWN
    if vtype is not None and dtype_of(vtype) != as_dtype(dtype):
        raise BadValueError(f"the dtype {dtype} contradicts the type {vtype}")
    return vtype or TensorType(as_dtype(dtype))
