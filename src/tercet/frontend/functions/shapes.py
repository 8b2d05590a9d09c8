"""Views and changes of shape. They serve secret and clear values alike."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tercet.frontend.dispatch import implements
from tercet.frontend.primitives import as_tensor, reshaped, viewed
from tercet.frontend.tensor import Tensor, read_only
from tercet.ir import nests
from tercet.ir.errors import TraceError


def _implement_view(function: Callable[..., Any], store: Any = None) -> None:
    @implements(function, anywhere=True)
    def view(*args: Any, **keywords: Any) -> Tensor:
        x, *rest = args or [keywords.pop(next(iter(inspect.signature(function).parameters)))]
        rest, keywords = _public(rest), _public(keywords)
        return viewed(x, lambda array: function(array, *rest, **keywords), store)


def _public(settings: Any) -> Any:
    return nests.transform(lambda x: x.tolist() if isinstance(x, Tensor) else x, settings)


_function: Any
for _function in (
    np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose,
    np.linalg.matrix_transpose, np.expand_dims, np.squeeze, np.flip, np.fliplr, np.flipud, np.rot90,
):  # fmt: skip
    _implement_view(_function)
for _function in np.broadcast_to, np.diagonal, np.linalg.diagonal, sliding_window_view:
    _implement_view(_function, read_only)


def _implement_at_least(function: Callable[..., Any]) -> None:
    @implements(function, anywhere=True)
    def at_least(*arrays: Any) -> Any:
        results = tuple(viewed(x, function) for x in arrays)
        return results[0] if len(results) == 1 else results


for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    _implement_at_least(_function)


def _implement_query(function: Callable[..., Any]) -> None:
    """The answer depends only on shapes and dtypes, which are public."""

    def blank(x: Any) -> Any:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Tensor) else x

    @implements(function, anywhere=True)
    def query(*args: Any, **keywords: Any) -> Any:
        return function(*nests.transform(blank, args), **nests.transform(blank, keywords))


for _function in (
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj,
    np.tril_indices_from, np.triu_indices_from, np.diag_indices_from,
):  # fmt: skip
    _implement_query(_function)

implements(np.real, anywhere=True)(lambda val: val)
implements(np.copy, anywhere=True)(lambda a, order="K", subok=False: a.copy())


@implements(np.broadcast_arrays, anywhere=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [as_tensor(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@implements(np.reshape, anywhere=True)
def reshape(a: Tensor, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    if order == "F":
        return reshape(a.T, tuple(np.atleast_1d(shape)[::-1]), copy=copy).T
    if order != "C":
        raise TraceError("a traced array has no memory order; use order='C' or 'F'")
    result = reshaped(a.copy() if copy else a, shape)
    if copy is False and a.layout.reshaped(result.shape) is None:
        raise ValueError("this shape needs a copy")
    return result


@implements(np.ravel, anywhere=True)
def ravel(a: Tensor, order: str = "C") -> Any:
    is_contiguous = (a.T if order == "F" else a).layout.is_dense
    return reshape(a, a.size, order, copy=None if is_contiguous else True)
