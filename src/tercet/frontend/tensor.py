"""The traced tensor. It only forwards: every operator and method is a NumPy function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tercet.frontend.containers import Container
from tercet.frontend.trace import current, describe
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import unpinned
from tercet.ir.types import Array, Shape
from tercet.ir.views import View, dense_strides

Method = Callable[..., Any]


def _operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    def in_place(self: Tensor, other: Any) -> Any:
        return ufunc(self, other) if self.is_scalar else ufunc(self, other, out=self)

    return lambda self, other: ufunc(self, other), lambda self, other: ufunc(other, self), in_place


def _method(function: Any) -> Method:
    return lambda self, *args, **keywords: function(self, *args, **keywords)


@dataclass(frozen=True)
class Tie:
    """How a view follows its base, and how it writes to it."""

    base: Tensor
    derive: Callable[[Tensor], Tensor]
    store: Callable[[Tensor, Tensor], Tensor]  # The base with new values in the view's places.


def read_only(base: Tensor, value: Tensor) -> NoReturn:
    raise TraceError("this view is read-only; assign to a .copy() of it")


class Tensor:
    """Stands for an array while a computation is traced.

    As in NumPy, a view stays tied to its base: assigning to either changes both. An array that is
    not a view counts as being in C order.
    """

    def __init__(self, node: Node) -> None:
        self._node, self._scope, self._branch = node, current().scope, current().open_branch
        self._tie: Tie | None = None
        self._seen = node  # The base's value when this view was derived.
        # The strides that NumPy would have, which decide whether a reshape is a view or a copy.
        self.layout = View(node.shape, dense_strides(node.shape))
        self.is_scalar = not node.shape  # Unlike an array of rank 0, it never changes in place.

    @property
    def node(self) -> Node:
        if self._tie is None or self._tie.base.node is self._seen:
            return self._node
        with unpinned():
            node = self._tie.derive(self._tie.base).node
        if self._scope is current().scope:  # What a loop's body derives may not outlive it.
            self._seen, self._node = self._tie.base.node, node
        return node

    def tied(self, tie: Tie, layout: View) -> Tensor:
        """Make this a view. A scalar has none."""
        if not tie.base.is_scalar:
            self._tie, self._seen, self.is_scalar = tie, tie.base.node, False
            self.layout = layout
        return self

    def become(self, value: Tensor) -> None:
        """Take a new value of the same shape and dtype."""
        if self._tie is not None:
            with unpinned():
                self._tie.base.become(self._tie.store(self._tie.base, value))
        elif self._scope is not current().scope:
            raise TraceError("a loop body cannot change an array from outside; make it a carry")
        elif self._branch is not current().open_branch:
            raise TraceError("a branch cannot change an array from outside; make it an operand")
        else:
            self._node = value.node

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._node.size

    @property
    def array(self) -> Array | None:
        """The value, if it is known while tracing."""
        return self.node.params[0].array if self.node.op == "literal" else None

    def __repr__(self) -> str:
        return f"<{describe(self.node)}: {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __iter__(self) -> Iterator[Tensor]:
        return (self[k] for k in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if any(isinstance(x, Container) for x in args):
            return NotImplemented
        return _dispatch()(
            ufunc if method == "__call__" else getattr(ufunc, method), args, keywords
        )

    def __array_function__(self, function: Method, types: Any, args: Any, keywords: Any) -> Any:
        if any(issubclass(kind, Container) for kind in types):
            return NotImplemented
        return _dispatch()(function, args, keywords)

    def __getitem__(self, key: Any) -> Tensor:
        from tercet.frontend.indexing import get_item

        return get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        from tercet.frontend.assignment import set_item

        set_item(self, key, value)

    def _needs_value(self, use: str, rewrite: str) -> Array:
        if self.array is None:
            raise TraceError(f"{describe(self.node)} cannot {use}; {rewrite}")
        return self.array

    def __bool__(self) -> bool:
        rewrite = (
            "choose with np.where(condition, a, b) or tc.cond, or repeat with tc.while_loop; for "
            "`and`, `or`, `not`, `max` and `min`, write &, |, ~, np.maximum and np.minimum"
        )
        return bool(self._needs_value("decide a branch", rewrite))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        rewrite = (
            "build arrays with np.stack([...]), convert with x.astype(...), index a plain array as"
            " tc.constant(array)[x], and start an array to assign into with"
            " np.zeros_like(x, shape=...)"
        )
        return np.array(self._needs_value("become a plain NumPy array", rewrite), dtype)

    def item(self, *index: Any) -> Any:
        rewrite = "keep it as an array and use NumPy's functions on it, such as x.astype(float)"
        return self._needs_value("become a Python number", rewrite).item(*index)

    def tolist(self) -> Any:
        return self._needs_value("become Python numbers", "write list(x) for its rows").tolist()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        rewrite = (
            "to index a plain array with it, write np.take(tc.constant(array), index, axis=0); to"
            " repeat something, use tc.fori_loop with a fixed count"
        )
        return self._needs_value("be a Python index or size", rewrite).__index__()

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise TraceError(f"ndarray.{name} is not supported on traced values")
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def copy(self, order: str = "C") -> Tensor:
        return Tensor(self.node)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.copy()

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Any:
        if not np.can_cast(self.dtype, dtype, casting):
            raise TraceError(f"the rule {casting!r} keeps {self.dtype} from {np.dtype(dtype)}")
        if not copy and self.dtype == dtype:
            return self
        return _dispatch()(np.astype, (self, np.dtype(dtype)), {})

    def sort(self, axis: int = -1, **keywords: Any) -> None:
        if axis is None:
            raise TraceError("an array is sorted in place along one axis; write np.sort(x, None)")
        self.become(np.sort(self, axis, **keywords))  # type: ignore[arg-type]

    def clip(self, min: Any = None, max: Any = None, **keywords: Any) -> Any:
        return np.clip(self, min, max, **keywords)  # Only the method lets a limit be left out.

    def fill(self, value: Any) -> None:
        self[...] = value

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self).astype(int) if digits is None else np.round(self, digits)

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    real = property(lambda self: self)
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -1, -2))
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __hash__ = None  # type: ignore[assignment]
    all, any, sum, prod = map(_method, (np.all, np.any, np.sum, np.prod))
    mean, var, std, cumsum = map(_method, (np.mean, np.var, np.std, np.cumsum))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    argsort, take, repeat, dot = map(_method, (np.argsort, np.take, np.repeat, np.dot))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    cumprod, round, diagonal, trace = map(_method, (np.cumprod, np.round, np.diagonal, np.trace))


def _dispatch() -> Callable[[Method, Any, Any], Any]:
    from tercet.frontend.dispatch import dispatch  # It makes tensors, so it imports this module.

    return dispatch
