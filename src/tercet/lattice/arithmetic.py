"""Pointwise arithmetic on reduced residues, for any modulus below 2^62. Nothing is checked.

Operands broadcast, and `out` may be one of them.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tercet.expr.loop import load
from tercet.expr.mapping import dense_strides, layout_of
from tercet.expr.strided import Layout, walk
from tercet.expr.tree import Expr, in_order, substituted
from tercet.ir.types import UINT64, Array, Shape
from tercet.lattice import llvm_dot
from tercet.lattice.residues import NARROW, System, Words, best_system, constants
from tercet.native.array_calls import ArrayCall
from tercet.native.processor import this_processor

_Formula = Callable[..., Sequence[Expr]]  # Of a system, and a reduced word from each operand.
_REMEMBERED = 1024  # Plans.
_form = operator.attrgetter("shape", "strides")


def add(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    return _binary(_sum, False, a, b, q, out)


def subtract(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    return _binary(_difference, False, a, b, q, out)


def multiply(a: Array, b: Array | int, q: int, out: Array | None = None) -> Array:
    return _binary(_product, q < NARROW, a, b, q, out)


def reduce(x: Array, q: int, out: Array | None = None) -> Array:
    """The residues of any int64 or uint64 values."""
    formula = _signed_residue if x.dtype.kind == "i" else _residue
    return _run(formula, False, (x,), q, () if out is None else (out,))[0]


def dot(a: Array, b: Array, q: int, out: Array | None = None) -> Array:
    """(batch, rows, terms, n) by (batch, terms, columns, n): sums of pointwise products."""
    if out is None:
        out = np.empty(a.shape[:2] + b.shape[2:], UINT64)
    if out.size:
        operands = np.ascontiguousarray(a), np.ascontiguousarray(b), out, constants(q)
        _dot_call(q < NARROW, a.shape[:3] + b.shape[2:]).run(operands)
    return out


def dyadic_multiply(a: Array, b: Array, moduli: Sequence[int]) -> Array:
    """Two arrays of shape (..., 2, moduli, n) give one of shape (..., 3, moduli, n)."""
    result = np.empty((*a.shape[:-3], 3, *a.shape[-2:]), UINT64)
    for k, q in enumerate(moduli):
        parts = a[..., 0, k, :], a[..., 1, k, :], b[..., 0, k, :], b[..., 1, k, :]
        _run(dyadic_product, q < NARROW, parts, q, tuple(result[..., j, k, :] for j in range(3)))
    return result


def dyadic_product(system: System, x0: Expr, x1: Expr, y0: Expr, y1: Expr) -> list[Expr]:
    """The coefficients of (x0 + x1 s) (y0 + y1 s), as a polynomial in s."""
    middle = system.add(system.multiply(x0, y1), system.multiply(x1, y0))
    return [system.leave(x) for x in (system.multiply(x0, y0), middle, system.multiply(x1, y1))]


def _sum(system: System, x: Expr, y: Expr) -> list[Expr]:
    return [system.leave(system.add(system.enter(x), system.enter(y)))]


def _difference(system: System, x: Expr, y: Expr) -> list[Expr]:
    return [system.leave(system.subtract(system.enter(x), system.enter(y)))]


def _product(system: System, x: Expr, y: Expr) -> list[Expr]:
    return [system.leave(system.multiply(x, y))]


def _residue(system: Words, x: Expr) -> list[Expr]:
    return [system.leave(system.reduce(x))]


def _signed_residue(system: Words, x: Expr) -> list[Expr]:
    return [system.leave(system.reduce_signed(x))]


def _binary(
    formula: _Formula, in_floats: bool, a: Array, b: Array | int, q: int, out: Array | None
) -> Array:
    operands = np.asarray(a, UINT64), np.asarray(b, UINT64)
    return _run(formula, in_floats, operands, q, () if out is None else (out,))[0]


def _run(
    formula: _Formula, in_floats: bool, inputs: tuple[Array, ...], q: int, out: tuple[Array, ...]
) -> tuple[Array, ...]:
    call, shape, copies = _plan(formula, in_floats, len(inputs), *map(_form, inputs + out))
    out = out or (np.empty(shape, UINT64),)
    if call:
        call.run(inputs + (constants(q),) * copies + out)
    return out


class _Plan(NamedTuple):
    call: ArrayCall | None  # None if there are no elements.
    shape: Shape
    constants: int  # Each that the trees use is an operand, so that a plan serves every modulus.


@functools.lru_cache(maxsize=_REMEMBERED)
def _plan(formula: _Formula, in_floats: bool, inputs: int, *forms: tuple[Shape, Shape]) -> _Plan:
    processor, shape = this_processor(), np.broadcast_shapes(*(form[0] for form in forms))
    if 0 in shape:
        return _Plan(None, shape, 0)
    trees = formula(best_system(processor, in_floats), *map(load, range(inputs)))
    used = [node for node in in_order(trees) if node.op == "of_modulus"]
    trees = substituted(trees, {x: load(inputs + k, x.dtype) for k, x in enumerate(used)})
    layouts = [layout_of((UINT64, *form), shape) for form in forms]
    if len(forms) == inputs:
        layouts.append(Layout(8, dense_strides(UINT64, shape, "C")))
    layouts[inputs:inputs] = [Layout(8, (0,) * len(shape), 8 * x.value) for x in used]
    return _Plan(ArrayCall(walk(processor, trees, shape, layouts), len(layouts)), shape, len(used))


@functools.lru_cache(maxsize=_REMEMBERED)
def _dot_call(is_narrow: bool, shape: Shape) -> ArrayCall:
    processor = this_processor()
    return ArrayCall(llvm_dot.native(processor, best_system(processor, is_narrow), shape), 4)
