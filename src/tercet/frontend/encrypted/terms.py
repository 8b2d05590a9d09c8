"""Sums of products of the owner's values with the evaluator's, and linear ops on them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.frontend.encrypted.folding import as_matmul, folded, sum_of_products
from tercet.frontend.primitives import as_tensor, reshaped
from tercet.frontend.tensor import Tensor
from tercet.ir.types import Array, Shape
from tercet.ir.views import View

_ONE = np.ones((), np.uint8)


@dataclass(frozen=True, eq=False)
class Term:
    """`(left * right).sum(-1)`, broadcast to `shape`, and read in C order as the value's shape.

    So a reshape changes nothing, and neither side is ever stored with the other's axes unless a
    later op mixes them. `right` is None while it is 1.
    """

    left: Tensor
    right: Tensor | None
    shape: Shape
    is_derived: bool = False  # Whether `right` was multiplied or divided in the clear.

    @property
    def factor(self) -> Tensor:
        return as_tensor(_ONE.reshape([1] * self.left.ndim)) if self.right is None else self.right

    def gathered(self, positions: Array) -> Term:
        """The elements at flat positions."""

        def side(x: Tensor) -> Tensor:
            numbers = np.arange(math.prod(x.shape[:-1])).reshape(x.shape[:-1])
            picks = np.asarray(np.broadcast_to(numbers, self.shape).flat[positions])
            for axis in range(picks.ndim):
                if (picks == (first := picks.take([0], axis))).all():
                    picks = first
            rows: Any = reshaped(x, (numbers.size, x.shape[-1]))
            if not np.array_equal(picks.ravel(), numbers.ravel()):
                rows = rows[picks.ravel()]
            return reshaped(rows, (*picks.shape, x.shape[-1]))

        return Term(side(self.left), side(self.factor), positions.shape, self.is_derived)

    def spread(self, own: Shape, target: Shape) -> tuple[Term, list[int]]:
        """Read as `own` and broadcast to `target`. Also the target's axis that each axis is in."""
        sizes, own_sizes = (_tail_sizes(shape) for shape in (self.shape, own))
        steps = list(itertools.pairwise(sorted({*sizes, *own_sizes}, reverse=True)))
        if any(outer % inner for outer, inner in steps):  # No axes fit both shapes.
            return self.gathered(np.arange(sizes[0]).reshape(own)).spread(own, target)
        axes: list[tuple[int, int, int | None]] = []  # The target's axis, a length, our own axis.
        for axis, length in enumerate(target):
            if own[axis] != length:
                axes.append((axis, length, None))
            for outer, inner in steps:
                if own_sizes[axis] >= outer > own_sizes[axis + 1]:
                    axes.append((axis, outer // inner, sum(n >= outer for n in sizes) - 1))

        def side(x: Tensor) -> Tensor:
            lengths = [1 if k is None or x.shape[k] == 1 else n for _, n, k in axes]
            return reshaped(x, (*lengths, x.shape[-1]))

        right, shape = None if self.right is None else side(self.right), [n for _, n, _ in axes]
        return Term(side(self.left), right, tuple(shape), self.is_derived), [x[0] for x in axes]

    def contracted(
        self, own: Shape, factor: Tensor | None, summed: Sequence[int], is_derived: bool
    ) -> Term:
        """Read as `own`, times a factor of that rank, summed over some axes."""
        term, parents = self.spread(own, np.broadcast_shapes(own, getattr(factor, "shape", ())))
        left, right, shape = term.left, term.right, term.shape
        if factor is not None:
            lengths = (min(n, factor.shape[k]) for n, k in zip(shape, parents, strict=True))
            factor = reshaped(factor, (*lengths, 1))
            is_derived |= self.is_derived or right is not None
        else:
            right, is_derived = term.factor, self.is_derived
        axes = [k for k, parent in enumerate(parents) if parent in summed]
        theirs = [k for k in axes if left.shape[k] == 1]
        if right is not None and theirs:  # What is constant along them still counts each time.
            right = _stretched(right, {k: shape[k] for k in theirs})
        right = sum_of_products(right, factor, theirs)
        left = sum_of_products(left, None, [k for k in axes if right.shape[k] == 1 < left.shape[k]])
        joint = [k for k in axes if left.shape[k] > 1]

        def side(x: Any) -> Tensor:
            moved = np.moveaxis(x, joint, range(-len(joint), 0))
            return reshaped(moved, (*(n for k, n in enumerate(x.shape[:-1]) if k not in axes), -1))

        kept = tuple(n for k, n in enumerate(shape) if k not in axes)
        return Term(side(left), side(right), kept, is_derived)

    def negated(self) -> Term:
        return replace(self, right=folded(np.negative, self.factor))

    def padded(self, own: Shape, axis: int, before: int, after: int) -> Term:
        """Read as `own`, with zeros on either side along an axis."""
        term = self.gathered(np.arange(math.prod(own)).reshape(own))
        left: Any = term.left
        right: Any = term.factor
        widths = [(before, after) if k == axis else (0, 0) for k in range(left.ndim)]
        if right.shape[axis] > 1 or left.shape[axis] == 1:
            right = np.pad(_stretched(right, {axis: own[axis]}), widths)
        if left.shape[axis] > 1:
            left = np.pad(left, widths)
        shape = (*own[:axis], before + own[axis] + after, *own[axis + 1 :])
        return Term(left, right, shape, self.is_derived)

    def as_product(self) -> tuple[Tensor, Tensor, View]:
        """A batch of matrix products, and where the elements lie in its result."""
        left, right, restore = as_matmul(self.left, self.factor, [len(self.shape)])
        view = View.of((left.shape[0], left.shape[1], right.shape[2]), restore)
        return left, right, view.then(lambda array: np.broadcast_to(array, (*self.shape, 1)))


def merged(terms: Sequence[Term]) -> list[Term]:
    """Terms with the same left side become one, which is encrypted once."""
    found: dict[Any, Term] = {}
    for term in terms:
        if (earlier := found.get(key := (term.left.node, term.shape))) is not None:
            right = folded(np.add, earlier.factor, term.factor)
            term = Term(term.left, right, term.shape, term.is_derived or earlier.is_derived)
        found[key] = term
    return list(found.values())


def _tail_sizes(shape: Shape) -> list[int]:
    return [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]


def _stretched(x: Any, lengths: dict[int, int]) -> Tensor:
    return as_tensor(np.broadcast_to(x, [lengths.get(k, n) for k, n in enumerate(x.shape)]))
