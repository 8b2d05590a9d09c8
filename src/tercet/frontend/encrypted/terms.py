"""Sums of products of the owner's values with the evaluator's, and linear ops on them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.frontend.encrypted.folding import as_matmul, folded, sum_of_products
from tercet.frontend.primitives import as_tensor, reshaped
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.types import Array, Literal, Shape
from tercet.ir.views import View

_ONE = np.ones((), np.uint8)
_LARGEST_SIDE = 2**25  # Elements to which a side may grow. Encoded, they take gigabytes.


@dataclass(frozen=True, eq=False)
class Term:
    """`(left * right).sum(-1)`, broadcast to `shape`, and read in C order as the value's shape.

    So a reshape changes nothing, and neither side is ever stored with the other's axes unless a
    later op mixes them. `right` is None while it is 1. With `places`, the value's elements are
    those at these flat positions, or zero for -1.
    """

    left: Tensor
    right: Tensor | None
    shape: Shape
    is_left_derived: bool = False  # Whether it was multiplied or divided in the clear.
    is_right_derived: bool = False
    places: Array | None = None

    @property
    def factor(self) -> Tensor:
        return as_tensor(_ONE.reshape([1] * self.left.ndim)) if self.right is None else self.right

    def gathered(self, positions: Array) -> Term:
        """The elements at flat positions. They are picked last, if the sides would grow much."""
        places = positions if self.places is None else self.places[positions]
        picks, sides = self._picks(places), (self.left, self.factor)
        size = sum(each.size * x.shape[-1] for each, x in zip(picks, sides, strict=True))
        if np.min(places) < 0 or not self._is_near(size):
            return replace(self, places=np.ravel(places))
        return self._picked(np.shape(places), picks)

    def _is_near(self, size: int) -> bool:
        """Whether sides of this many elements cost little more than the term does now."""
        return size <= 2 * (self.left.size + self.factor.size + math.prod(self.shape))

    def _picks(self, places: Array) -> list[Array]:
        """Each side's rows at these places, without the axes along which they are the same."""
        found = []
        for x in self.left, self.factor:
            numbers = np.arange(math.prod(x.shape[:-1])).reshape(x.shape[:-1])
            picks = np.asarray(np.broadcast_to(numbers, self.shape).flat[places])
            for axis in range(picks.ndim):
                if (picks == (first := picks.take([0], axis))).all():
                    picks = first
            found.append(picks)
        return found

    def _picked(self, shape: Shape, picks: Sequence[Array]) -> Term:
        def side(x: Tensor, picks: Array) -> Tensor:
            _require_room(picks.size * x.shape[-1], x)
            rows: Any = reshaped(x, (-1, x.shape[-1]))
            if not np.array_equal(picks.ravel(), np.arange(len(rows))):
                rows = rows[picks.ravel()]
            return reshaped(rows, (*picks.shape, x.shape[-1]))

        left, right = map(side, (self.left, self.factor), picks, strict=True)
        return replace(self, left=left, right=right, shape=shape, places=None)

    def _arranged(self, own: Shape) -> Term:
        """With the axes of `own`, whatever that costs."""
        places = _numbered(own) if self.places is None else self.places.reshape(own)
        term = self._picked(own, self._picks(np.maximum(places, 0)))
        if places.min() >= 0:
            return term
        return term.contracted(own, as_tensor((places >= 0).astype(np.uint8)), [], False)

    def _steps(self, own: Shape) -> list[tuple[int, int]] | None:
        """The axes that fit both shapes, if any do, each by the sizes outside and inside it."""
        sizes = sorted({*_tail_sizes(self.shape), *_tail_sizes(own)}, reverse=True)
        steps = list(itertools.pairwise(sizes))
        return None if self.places is not None or any(a % b for a, b in steps) else steps

    def broadcast(self, own: Shape, target: Shape) -> Term:
        if own == target:
            return self
        if self._steps(own) is None:
            return self.gathered(np.broadcast_to(_numbered(own), target))
        return self.spread(own, target)[0]

    def spread(self, own: Shape, target: Shape) -> tuple[Term, list[int]]:
        """Read as `own` and broadcast to `target`. Also the target's axis that each axis is in."""
        if (steps := self._steps(own)) is None:
            return self._arranged(own).spread(own, target)
        sizes, own_sizes = (_tail_sizes(shape) for shape in (self.shape, own))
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
        term = replace(self, left=side(self.left), right=right, shape=tuple(shape))
        return term, [axis for axis, _, _ in axes]

    def contracted(
        self, own: Shape, factor: Tensor | None, summed: Sequence[int], is_derived: bool
    ) -> Term:
        """Read as `own`, times a factor of that rank, summed over some axes."""
        is_derived |= self.is_right_derived or (factor is not None and self.right is not None)
        if all(own[k] == 1 for k in summed) and (factor is None or factor.size == 1):
            scalar = None if factor is None else reshaped(factor, [1] * self.left.ndim)
            scaled = sum_of_products(self.right, scalar, [])
            return replace(self, right=scaled, is_right_derived=is_derived)
        term, parents = self.spread(own, np.broadcast_shapes(own, getattr(factor, "shape", ())))
        left, shape = term.left, term.shape
        right = term.factor if factor is None else term.right
        if factor is not None:
            lengths = (min(n, factor.shape[k]) for n, k in zip(shape, parents, strict=True))
            factor = reshaped(factor, (*lengths, 1))
        axes = [k for k, parent in enumerate(parents) if parent in summed]
        theirs = [k for k in axes if left.shape[k] == 1]
        if right is not None and theirs:  # What is constant along them still counts each time.
            right = _stretched(right, {k: shape[k] for k in theirs})
        if right is not None and factor is not None:
            full = np.broadcast_shapes(right.shape, factor.shape)
            _require_room(math.prod(full) // math.prod(full[k] for k in theirs), right, factor)
        right = sum_of_products(right, factor, theirs)
        left = sum_of_products(left, None, [k for k in axes if right.shape[k] == 1 < left.shape[k]])
        joint = [k for k in axes if left.shape[k] > 1]

        def side(x: Any) -> Tensor:
            moved = np.moveaxis(x, joint, range(-len(joint), 0))
            return reshaped(moved, (*(n for k, n in enumerate(x.shape[:-1]) if k not in axes), -1))

        kept = tuple(n for k, n in enumerate(shape) if k not in axes)
        return Term(side(left), side(right), kept, self.is_left_derived, is_derived)

    def negated(self) -> Term:
        return replace(self, right=folded(np.negative, self.factor))

    def padded(self, own: Shape, axis: int, before: int, after: int) -> Term:
        """Read as `own`, with zeros on either side along an axis."""
        term = self.gathered(_numbered(own))
        widths = [(before, after) if k == axis else (0, 0) for k in range(len(own))]
        shape = (*own[:axis], before + own[axis] + after, *own[axis + 1 :])
        size = term.factor.size // term.factor.shape[axis] * shape[axis]
        if term.places is not None or term.left.shape[axis] > 1 or not term._is_near(size):
            places = _numbered(own) if term.places is None else term.places.reshape(own)
            return replace(term, places=np.pad(places, widths, constant_values=-1).ravel())
        right: Any = _stretched(term.factor, {axis: own[axis]})  # The left is shared, as it was.
        return replace(term, right=as_tensor(np.pad(right, [*widths, (0, 0)])), shape=shape)

    def as_product(self) -> tuple[Tensor, Tensor, View | Literal]:
        """A batch of matrix products, and where the elements lie in its result."""
        left, right, restore = as_matmul(self.left, self.factor, [len(self.shape)])
        view = View.of((left.shape[0], left.shape[1], right.shape[2]), restore)
        view = view.then(lambda array: np.broadcast_to(array, (*self.shape, 1)))
        if self.places is None:
            return left, right, view
        return left, right, Literal(np.append(view.positions(), -1)[self.places])


def merged(terms: Sequence[Term]) -> list[Term]:
    """Terms with the same left side become one, which is encrypted once."""
    found: dict[Any, Term] = {}
    for term in terms:
        places = None if term.places is None else term.places.tobytes()
        if (earlier := found.get(key := (term.left.node, term.shape, places))) is not None:
            right = folded(np.add, earlier.factor, term.factor)
            is_derived = term.is_right_derived or earlier.is_right_derived
            term = replace(term, right=right, is_right_derived=is_derived)
        found[key] = term
    return list(found.values())


def _require_room(size: int, *sources: Tensor) -> None:
    if size > max(_LARGEST_SIDE, *(x.size for x in sources)):
        raise TraceError(
            f"as one encrypted product, this needs a factor of {size:,} elements, and the limit is "
            f"{_LARGEST_SIDE:,}; reveal the earlier product to the owner and go on from there, "
            "take fewer rows at a time, or use tc.replicated"
        )


def _numbered(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _tail_sizes(shape: Shape) -> list[int]:
    return [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]


def _stretched(x: Any, lengths: dict[int, int]) -> Tensor:
    return as_tensor(np.broadcast_to(x, [lengths.get(k, n) for k, n in enumerate(x.shape)]))
