"""Run users' trees on NumPy arrays."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from tercet.expr.inference import typed
from tercet.expr.loop import load
from tercet.expr.strided import MOST_OPERANDS, Layout, walk
from tercet.expr.tree import Expr, in_order, require_type
from tercet.ir.arrays import plain_array
from tercet.ir.errors import ExpressionError
from tercet.ir.types import Array, Shape
from tercet.native.array_calls import ArrayCall, Form, FormCheck
from tercet.native.processor import this_processor

MOST_NODES = 10_000  # Compiling that many takes seconds.
_REMEMBERED = 1024  # Plans.
_form = operator.attrgetter("dtype", "shape", "strides")


@overload
def evaluate(trees: Expr, /, *arrays: Any, out: Array | None = None) -> Array: ...
@overload
def evaluate(
    trees: Sequence[Expr], /, *arrays: Any, out: Sequence[Array] | None = None
) -> tuple[Array, ...]: ...
def evaluate(trees: Any, /, *arrays: Any, out: Any = None) -> Any:
    """Compute a tree, or several that share their work, with `_k` standing for array k.

    Operands broadcast. Results go to new arrays, or to `out`, which may overlap the operands:
    every result is computed from the values that they had before the call.
    """
    if type(trees) is not Expr:
        return _run(_trees(trees), arrays, out)[0]
    if out is not None:
        return _run((trees,), arrays, out)[0][0]
    latest = _latest(trees)  # A loop repeats one call, and finding its plan would cost the most.
    if (plan := latest[0]) is None or not plan.operands.holds(arrays):
        (result,), latest[0] = _run((trees,), arrays, None)
        return result
    result = np.empty(*plan.results[0])
    for call, _ in plan.calls:
        call.run(arrays + (result,))  # noqa: RUF005 (unpacking is slower)
    return result


def evaluate_in_place(trees: Expr | Sequence[Expr], /, *arrays: Any) -> Any:
    """Like `map`, with result k stored in array k. So `[_2, _1]` swaps two arrays."""
    count = 1 if isinstance(trees, Expr) else len(_trees(trees))
    if count > len(arrays):
        raise ExpressionError(f"{count} results need as many arrays, not {len(arrays)}")
    return evaluate(trees, *arrays, out=arrays[:count])  # type: ignore[arg-type]


@functools.lru_cache(maxsize=_REMEMBERED)
def _latest(tree: Expr) -> list[_Plan | None]:
    """A place for the plan that made the tree's last new array."""
    return [None]


def _run(
    roots: tuple[Expr, ...], arrays: tuple[Any, ...], out: Any
) -> tuple[tuple[Array, ...], _Plan]:
    for array in arrays:
        if type(array) is not np.ndarray or not array.dtype.isnative:
            arrays = tuple(map(_array, arrays))
            break
    if out is None:
        plan = _plan(roots, 0, *map(_form, arrays))
        results = tuple([np.empty(*form) for form in plan.results])
    else:
        results = _targets(out, len(roots))
        arrays = tuple([_apart(array, results) for array in arrays])
        plan = _plan(roots, len(results), *map(_form, arrays + results))
    for call, positions in plan.calls:
        call.run(arrays + (results if positions is None else tuple(results[k] for k in positions)))
    return results, plan


def _trees(trees: Any) -> tuple[Expr, ...]:
    if not isinstance(trees, list | tuple) or not all(isinstance(x, Expr) for x in trees):
        raise ExpressionError(f"map takes an expression or a list of them, not {trees!r:.80}")
    return tuple(trees)


def _array(value: Any) -> Array:
    array = plain_array(value, "an operand", ExpressionError)
    return array.astype(require_type(array.dtype), copy=False)


def _targets(out: Any, count: int) -> tuple[Array, ...]:
    targets = tuple(out) if isinstance(out, list | tuple) else (out,)
    if len(targets) != count:
        raise ExpressionError(f"{count} results need as many arrays in out, not {len(targets)}")
    for target in targets:
        if not isinstance(target, np.ndarray) or not target.flags.writeable:
            raise ExpressionError("a result can only be stored in a writeable NumPy array")
    if count > 1 and any(np.shares_memory(a, b) for a, b in itertools.combinations(targets, 2)):
        raise ExpressionError("two results would be stored in the same memory")
    return targets


def _apart(array: Array, targets: tuple[Array, ...]) -> Array:
    """A copy, if a store could come before a load. A loop loads an element, then stores it."""
    for target in targets:
        if np.may_share_memory(array, target):
            is_same = array is target or array.__array_interface__ == target.__array_interface__
            if not is_same or any(other.shape != target.shape for other in targets):
                return array.copy("K")
    return array


class _Plan(NamedTuple):
    operands: FormCheck
    results: list[tuple[Shape, np.dtype[Any], Any]]  # The arguments of `np.empty`.
    calls: list[tuple[ArrayCall, list[int] | None]]  # With the results that each makes, or all.


@functools.lru_cache(maxsize=_REMEMBERED)
def _plan(roots: tuple[Expr, ...], given: int, *forms: Form) -> _Plan:
    inputs, targets = forms[: len(forms) - given], list(forms[len(forms) - given :])
    if len(inputs) + len(roots) > MOST_OPERANDS:
        raise ExpressionError(f"one call takes up to {MOST_OPERANDS} arrays and results")
    if len(in_order(roots)) > MOST_NODES:
        raise ExpressionError(f"one call takes up to {MOST_NODES:,} distinct nodes; split the tree")
    trees = typed(roots, [load(k, require_type(x[0])) for k, x in enumerate(inputs)])
    read = [{x.value[0] for x in in_order([tree]) if x.op == "load"} for tree in trees]
    plan = _Plan(FormCheck(inputs), [], [])
    for position, (tree, slots) in enumerate(zip(trees, read, strict=True)):
        shape = _broadcast([inputs[slot][1] for slot in sorted(slots)])
        if given:
            _require_fit(tree.dtype, shape, targets[position])
            continue
        full = [inputs[slot] for slot in slots if inputs[slot][1] == shape]
        is_fortran = full and all(
            steps == dense_strides(kind, shape, "F") for kind, _, steps in full
        )
        plan.results.append((shape, tree.dtype, "F" if is_fortran else "C"))
        targets.append((tree.dtype, shape, dense_strides(tree.dtype, shape, plan.results[-1][2])))
    for shape in dict.fromkeys(form[1] for form in targets if 0 not in form[1]):
        group = [k for k, form in enumerate(targets) if form[1] == shape]
        used = set[int]().union(*(read[k] for k in group))
        sources = [x if slot in used else (x[0], (), ()) for slot, x in enumerate(inputs)]
        layouts = [layout_of(form, shape) for form in (*sources, *(targets[k] for k in group))]
        native = walk(this_processor(), [trees[k] for k in group], shape, layouts)
        positions = None if len(group) == len(trees) else group
        plan.calls.append((ArrayCall(native, len(layouts)), positions))
    return plan


def _broadcast(shapes: list[Shape]) -> Shape:
    if not shapes:
        raise ExpressionError("an expression of constants alone has no shape; use a placeholder")
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ExpressionError(f"arrays of shapes {shapes} do not broadcast") from None


def _require_fit(dtype: np.dtype[Any], shape: Shape, target: Form) -> None:
    own_dtype, own_shape, strides = target
    if own_dtype != dtype:
        raise ExpressionError(f"a result of {dtype} cannot be stored in {own_dtype}; use expr.cast")
    if _broadcast([shape, own_shape]) != own_shape:
        raise ExpressionError(f"a result of shape {shape} cannot be stored in shape {own_shape}")
    reach = dtype.itemsize
    for stride, length in sorted(zip(map(abs, strides), own_shape, strict=True)):
        if length > 1 and stride < reach and 0 not in own_shape:
            raise ExpressionError("a result cannot be stored in an array whose elements overlap")
        reach += stride * (length - 1)


def dense_strides(dtype: np.dtype[Any], shape: Shape, order: str) -> Shape:
    lengths = shape if order == "F" else shape[::-1]
    steps = tuple(itertools.accumulate(lengths, int.__mul__, initial=dtype.itemsize))[:-1]
    return steps if order == "F" else steps[::-1]


def layout_of(form: Form, shape: Shape) -> Layout:
    dtype, own_shape, strides = form
    steps = (step * (length > 1) for length, step in zip(own_shape, strides, strict=True))
    return Layout(dtype.itemsize, (*[0] * (len(shape) - len(own_shape)), *steps))
