"""Reading by index. An index may be public, a loop's, a host's own, or secret."""

from typing import Any

import numpy as np

from tercet.frontend import keys, windows
from tercet.frontend.assignment import positions_of, with_item
from tercet.frontend.keys import ALL, Key
from tercet.frontend.primitives import as_tensor, flat_positions, picked, reshaped, taken, viewed
from tercet.frontend.sizes import places_of
from tercet.frontend.tensor import Tensor, Tie
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.types import Shape
from tercet.ir.views import dense_strides


def get_item(x: Tensor, key: Any) -> Tensor:
    if isinstance(key, str):
        raise TraceError(
            f"an array has no column {key!r}; to pick a table's rows and keep its names, use "
            "t.filter(condition)"
        )
    # An index that is an array gives a copy, even if its rank is 0.
    is_copy = any(isinstance(part, Tensor) and not part.is_scalar for part in nests.leaves(key))
    try:
        key = keys.settled(key)
        result = _by_traced(x, key) if keys.traced(key) else _by_public(x, key)
    except (IndexError, ValueError, TypeError) as error:
        raise TraceError(f"this index does not fit the shape {x.shape}: {error}") from error
    is_scalar = not (result.ndim or keys.has_ellipsis(key))
    return result.copy() if is_copy or is_scalar else result


def _by_public(x: Tensor, key: Key) -> Tensor:
    if keys.is_basic(key):
        whole = keys.as_view(key)
        return viewed(x, lambda array: array[whole], lambda base, new: with_item(base, key, new))
    if lone := keys.lone_vector(key, x.shape):
        slices, axis, indices = lone
        return picked(x[slices], indices, axis)
    return taken(x, flat_positions(x.shape, key))


def _by_traced(x: Tensor, key: Key) -> Tensor:
    key = _without_masks(key, x.shape)
    is_known = keys.is_known_with(key, x)
    if not keys.is_basic(key):
        return taken(x, positions_of(x.shape, key)) if is_known else _by_secret(x, key)
    result = windows.window(x, key) if is_known else _by_secret(x, key).copy()
    tie = Tie(x, lambda base: _by_traced(base, key), lambda base, new: with_item(base, key, new))
    return result.tied(tie, x.layout.then(lambda array: array[windows.at_start(key)]))


def _without_masks(key: Key, shape: Shape) -> Key:
    """A traced mask becomes the places that it selects, whose number is then disclosed."""
    parts: list[Any] = []
    masks: dict[int, Tensor] = {}
    for part in key:
        if isinstance(part, Tensor) and part.dtype.kind == "b":
            masks[len(parts)] = part
            parts += places_of(part)
        else:
            parts.append(part)
    for position, mask in masks.items():
        axis = keys.axes_of(tuple(parts), len(shape))[position]
        if shape[axis : axis + mask.ndim] != mask.shape:
            raise IndexError(f"the mask has the shape {mask.shape}")
    return tuple(parts)


def _by_secret(x: Tensor, key: Key) -> Tensor:
    """Neighbouring indices become one, into their axes merged."""
    places = [k for k, part in enumerate(key) if not (isinstance(part, slice) or part is ...)]
    first, count = places[0] if places else 0, len(places)
    indices = key[first : first + count]
    slices = tuple(ALL if k in places else part for k, part in enumerate(key))
    if keys.traced(slices) or places[-1] >= first + count or any(part is None for part in indices):
        raise TraceError(
            "a secret index can be combined only with plain slices and with indices next to it; "
            "index in two steps"
        )
    axis, sliced = keys.axes_of(key, x.ndim)[first], x[slices]
    before, lengths, after = np.split(np.array(sliced.shape), [axis, axis + count])
    index = indices[0] if count == 1 else _flat_index(indices, tuple(lengths))
    return as_tensor(np.take(reshaped(sliced, (*before, lengths.prod(), *after)), index, axis))


def _flat_index(indices: Key, shape: Shape) -> Any:
    """Each index goes through `take`, which checks it against its own axis."""
    axes = zip(indices, shape, dense_strides(shape), strict=True)
    if any(as_tensor(index).dtype.kind not in "iu" for index in indices):
        raise IndexError("beside a secret index, the others must be integers")
    return sum(np.take(as_tensor(np.arange(n) * stride), index) for index, n, stride in axes)
