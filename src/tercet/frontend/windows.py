"""Views of a fixed shape at a place that only a run computes, as in x[i : i + size]."""

from collections import Counter
from typing import Any

import numpy as np

from tercet.frontend import clear, keys
from tercet.frontend.keys import Key
from tercet.frontend.primitives import as_tensor, moved
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import unpinned
from tercet.ir.types import Shape
from tercet.ir.views import View, dense_strides


def window(x: Tensor, key: Key) -> Tensor:
    view, offset = located(x.shape, key)
    return moved("view", [x, offset], (view, 1, max(x.size - 1 - view.reach[1], 0)), view.shape)


def located(shape: Shape, key: Key) -> tuple[View, Tensor]:
    """The view with each traced start at 0, and how far a run moves it."""
    starts, limits = [], []
    for part, axis in zip(key, keys.axes_of(key, len(shape)), strict=True):
        if not keys.traced((part,)):
            continue
        is_element = isinstance(part, Tensor)
        start, extent = (part, 1) if is_element else (part.start, _extent(part))
        if extent > shape[axis] or as_tensor(start).dtype.kind not in "iu" or start.ndim:
            raise IndexError("it is too long, or not an integer")
        starts.append(start)
        limits.append((shape[axis], extent, dense_strides(shape)[axis], is_element))
    with unpinned():
        holders = current().place(start.node for start in starts)
        offset = clear.call(pick_offset, (starts, limits), {}, holders)
    return View.of(shape, lambda array: array[at_start(key)]), offset


def at_start(key: Key) -> Key:
    def fixed(part: Any) -> Any:
        if not keys.traced((part,)):
            return part
        return 0 if isinstance(part, Tensor) else slice(0, _extent(part), part.step)

    return keys.as_view(tuple(map(fixed, key)))


def pick_offset(starts: list[Any], limits: list[tuple[int, int, int, bool]]) -> np.int64:
    offset = 0
    for start, (length, extent, stride, is_element) in zip(starts, limits, strict=True):
        first = (
            int(start) + length if start < 0 and (is_element or start + extent < 0) else int(start)
        )
        if not 0 <= first <= length - extent:
            raise IndexError(
                f"{extent} from index {start} is out of bounds for an axis of {length}; a slice "
                "by a loop's index must have its full length on every pass"
            )
        offset += first * stride
    return np.int64(offset)


def _extent(part: slice) -> int:
    if isinstance(part.start, Tensor) and isinstance(part.stop, Tensor):
        difference = _affine(part.stop.node)
        difference.subtract(_affine(part.start.node))
        extent = difference.pop(None, 0)
        if (
            not any(difference.values())
            and not isinstance(part.step, Tensor)
            and (part.step or 1) > 0
        ):
            return max(extent, 0)
    raise TraceError(
        "a slice must have the same length on every pass, as x[i * size : (i + 1) * size] has"
    )


def _affine(node: Node | int) -> Counter[Node | None]:
    """An integer as a sum of multiples of opaque values, and a constant under the key None."""
    if not isinstance(node, Node):
        return Counter({None: int(node)})
    if node.op == "literal" and node.size == 1:
        return _affine(node.params[0].array.item())
    if (
        node.op == "numpy"
        and node.dtype.kind == "i"
        and node.params[0].name in ("add", "subtract", "multiply")
    ):
        name, (x, y) = node.params[0].name, map(_affine, node.params[0].arguments(node.args)[0])
        if name != "multiply":
            (x.update if name == "add" else x.subtract)(y)
            return x
        for form, factor in (x, y), (y, x):
            if factor.keys() <= {None}:
                return Counter({term: times * factor[None] for term, times in form.items()})
    return Counter({node: 1})
