"""Immutable element-wise expression trees."""

import math
import struct
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from tercet.expr.ops import OPS
from tercet.ir.errors import ExpressionError
from tercet.ir.types import BOOL, FLOAT64, UINT64

_Row = tuple[str, tuple[int, ...], np.dtype[Any] | None, Any]
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)
_KIND_NAMES = {"b": "booleans", "i": "signed integers", "u": "unsigned integers", "f": "floats"}
_nodes: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def _operator(op: str, *, is_reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        if not isinstance(other, (Expr, np.ndarray, *_NUMBERS)):  # `literal` refuses an array.
            return NotImplemented  # type: ignore[no-any-return]
        return apply(op, other, self) if is_reflected else apply(op, self, other)

    return method


def _operators(op: str) -> tuple[Callable[[Expr, Any], Expr], Callable[[Expr, Any], Expr]]:
    return _operator(op), _operator(op, is_reflected=True)


class Expr:
    """One node of a tree. Trees of equal structure are one object, and are computed once.

    `a == b` is the element-wise test, as in NumPy. As a truth value it says whether the two trees
    have equal structure, so trees also work in sets, as keys and in `if`.

    A tree has a type once its leaves have: a user's placeholders get theirs from the arrays.
    """

    __slots__ = ("__weakref__", "args", "op", "type", "value")
    __array_ufunc__ = None  # So that NumPy's scalars leave their operators to this class.
    op: str
    args: tuple[Expr, ...]
    type: np.dtype[Any] | None
    value: Any

    def __new__(
        cls, op: str, args: tuple[Expr, ...], dtype: np.dtype[Any] | None, value: Any = None
    ) -> Self:
        key = (op, None if dtype is None else dtype.str, value, *map(id, args))
        if (node := _nodes.get(key)) is not None:
            return node  # type: ignore[return-value]
        with _lock:
            if (node := _nodes.get(key)) is None:
                node = object.__new__(cls)
                for name, field in ("op", op), ("args", args), ("type", dtype), ("value", value):
                    object.__setattr__(node, name, field)
                _nodes[key] = node  # Only now, since other threads read it without the lock.
        return node  # type: ignore[return-value]

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("an expression cannot be changed")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (rows(self),)  # Flat, since pickling recurses.

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type is None:
            raise ExpressionError("an expression gets its type from the arrays that it is given")
        return self.type

    @property
    def name(self) -> str:
        """An identifier that depends on the structure alone, in every process."""
        from tercet.expr import printing

        return printing.name(self)

    def pretty(self) -> str:
        from tercet.expr import printing

        return printing.text(self, "  ")

    def __repr__(self) -> str:
        from tercet.expr import printing

        return printing.text(self)

    def __bool__(self) -> bool:
        if self.op not in ("equal", "not_equal"):
            raise ExpressionError("an expression has no truth value; use &, |, ~ or expr.select")
        return (self.args[0] is self.args[1]) == (self.op == "equal")

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("bitwise_not", self)

    __hash__ = object.__hash__
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operator("lt"), _operator("lte")
    __gt__, __ge__ = _operator("gt"), _operator("gte")
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("true_divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("shl")
    __rshift__, __rrshift__ = _operators("right_shift")


def require_type(dtype: Any) -> np.dtype[Any]:
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except TypeError, ValueError:
        raise ExpressionError(f"{dtype!r} is not a NumPy type") from None
    if dtype is None or found.kind not in "biuf" or found.itemsize > 8:
        raise ExpressionError(
            f"expressions take booleans, integers and floats of up to 64 bits, not {dtype}"
        )
    return np.dtype(f"{found.kind}{found.itemsize}")


def bit_pattern(value: float, dtype: np.dtype[Any]) -> int:
    """Leaves hold bit patterns, so that 0.0 differs from -0.0 and NaN equals itself."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return int.from_bytes(np.array(value, dtype).tobytes(), "little")
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (low <= value <= high and value == math.floor(value)):
        raise ExpressionError(
            f"{dtype} cannot hold the constant {value!r}; cast the other operand to a type that can"
        )
    return int(value) % (1 << 8 * dtype.itemsize)


def from_pattern(pattern: int, dtype: np.dtype[Any]) -> Any:
    return np.frombuffer(pattern.to_bytes(dtype.itemsize, "little"), dtype)[0].item()


def constant(value: float, dtype: np.dtype[Any] = UINT64) -> Expr:
    """A number that is compiled into the code."""
    return Expr("constant", (), dtype, bit_pattern(value, dtype))


def argument(value: float, dtype: np.dtype[Any] = UINT64) -> Expr:
    """A number that is passed at each call, so that the code serves any other too."""
    return Expr("argument", (), dtype, bit_pattern(value, dtype))


def literal(value: Any, dtype: Any = None) -> Expr:
    """A user's number. Whatever type it is declared with, it takes that of its sibling."""
    if type(value) is float and dtype is None:
        return Expr("literal", (), None, ("float64", *struct.unpack("Q", struct.pack("d", value))))
    if type(value) is int and dtype is None and -(2**63) <= value < 2**63:
        return Expr("literal", (), None, ("int64", value % 2**64))
    if not isinstance(value, _NUMBERS):
        raise ExpressionError(
            f"an operand is an expression or a number, not {type(value).__name__}; "
            "write a placeholder for an array"
        )
    if type(value) is int and value.bit_length() > 1023:
        raise ExpressionError("this constant is too large for any type")
    if type(value) is int and dtype is None:  # Rounded to a float, it might fit where it does not.
        return Expr("literal", (), None, ("uint64" if 0 <= value < 2**64 else "object", value))
    declared = require_type(np.result_type(value) if dtype is None else dtype)
    number = value.item() if isinstance(value, np.generic) else value
    return Expr("literal", (), None, (declared.name, bit_pattern(number, declared)))


def literal_value(node: Expr) -> Any:
    declared, pattern = node.value
    return pattern if declared == "object" else from_pattern(pattern, np.dtype(declared))


def apply(op: str, *operands: Any) -> Expr:
    """An op on trees and numbers. Among typed trees, a number becomes a constant of their type."""
    trees = [x for x in operands if isinstance(x, Expr)]
    if not trees or any(x.type is None for x in trees):
        return Expr(op, tuple(x if isinstance(x, Expr) else literal(x) for x in operands), None)
    dtype = trees[0].dtype
    args = tuple(x if isinstance(x, Expr) else constant(x, dtype) for x in operands)
    for arg in args[: 2 if op in ("select", "rarely") else None]:
        if arg.dtype != dtype:
            raise ExpressionError(
                f"{op} got {dtype} and {arg.dtype}, and nothing is promoted; use expr.cast on one"
            )
    if op == "select" and args[2].dtype != BOOL:
        raise ExpressionError(
            f"the condition of select(a, b, condition) comes last and is bool, not {args[2].dtype}"
        )
    if op not in OPS:
        return Expr(op, args, dtype)
    if dtype.kind not in OPS[op].kinds:
        kinds = " or ".join(_KIND_NAMES[kind] for kind in OPS[op].kinds)
        raise ExpressionError(f"{op} takes {kinds}, not {dtype}; use expr.cast first")
    if op == "true_divide" and dtype.kind != "f":
        dtype = FLOAT64
    return Expr(op, args, BOOL if OPS[op].is_test else dtype)


def select(a: Expr | float, b: Expr | float, condition: Expr | bool) -> Expr:
    """a where the condition holds, and b elsewhere."""
    return apply("select", a, b, condition)


def rarely(slow: Expr, usual: Expr, condition: Expr) -> Expr:
    """Like `select`, but `slow` is computed only for a vector in which some element needs it."""
    return apply("rarely", slow, usual, condition)


def cast(x: Expr, dtype: Any) -> Expr:
    """Convert as C does. To an integer, a float truncates and saturates, and NaN gives 0."""
    x, dtype = x if isinstance(x, Expr) else literal(x), require_type(dtype)
    if x.type is None:
        return Expr("cast", (x,), None, dtype.name)
    return x if x.dtype == dtype else Expr("cast", (x,), dtype, dtype.name)


def convert(x: Expr, dtype: np.dtype[Any]) -> Expr:
    """The bare instruction, for a value that the type is known to hold."""
    return x if x.dtype == dtype else Expr("convert", (x,), dtype)


def bitcast(x: Expr, dtype: np.dtype[Any]) -> Expr:
    return x if x.dtype == dtype else Expr("bitcast", (x,), dtype)


def in_order(
    roots: Iterable[Expr], operands: Callable[[Expr], Sequence[Expr]] = lambda node: node.args
) -> list[Expr]:
    """Each distinct node of the trees, operands first."""
    done: dict[Expr, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((arg, False) for arg in reversed(operands(node)))]
    return list(done)


def rows(tree: Expr) -> list[_Row]:
    """The nodes in order, each with the positions of its operands."""
    numbers = {node: number for number, node in enumerate(in_order([tree]))}
    return [(x.op, tuple(numbers[arg] for arg in x.args), x.type, x.value) for x in numbers]


def from_rows(listed: Iterable[_Row]) -> list[Expr]:
    nodes: list[Expr] = []
    for op, args, dtype, value in listed:
        nodes.append(Expr(op, tuple(nodes[k] for k in args), dtype, value))
    return nodes


def _restored(listed: list[_Row]) -> Expr:
    return from_rows(listed)[-1]


def substituted(trees: Sequence[Expr], leaves: Mapping[Expr, Expr]) -> list[Expr]:
    """Typed trees with some of their nodes replaced by others of the same types."""
    new = dict(leaves)
    for node in in_order(trees, lambda node: () if node in leaves else node.args):
        if node not in new:
            new[node] = Expr(node.op, tuple(new[x] for x in node.args), node.type, node.value)
    return [new[tree] for tree in trees]
