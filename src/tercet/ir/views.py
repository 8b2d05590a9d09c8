"""Strided views: one description for slicing, transposing, flipping and broadcasting."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tercet.ir.types import Array, Shape


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class View(NamedTuple):
    """Element i of the view is flat element offset + i . strides of its base."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(shape: Shape, rearrange: Callable[[Array], Array] = lambda x: x) -> View:
        """A view of a dense array of this shape."""
        return View(shape, dense_strides(shape)).then(rearrange)

    def then(self, rearrange: Callable[[Array], Array]) -> View:
        """Let NumPy work out a view. The stand-in array has no memory and is never read."""
        base = as_strided(np.zeros(1, np.uint8), self.shape, self.strides, writeable=False)
        view = rearrange(base)
        offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        return View(view.shape, view.strides, self.offset + offset if view.size else 0)

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in another shape, if strides can describe them."""
        if self.size <= 1:
            return View(shape, dense_strides(shape), self.offset)
        axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        (left, stride), strides = axes.pop(), []
        for length in reversed(shape):
            while left % length:
                outer, outer_stride = axes.pop()
                if left == 1:
                    stride = outer_stride
                elif outer_stride != left * stride:
                    return None
                left *= outer
            strides.append(stride)
            left, stride = left // length, stride * length
        return View(shape, tuple(reversed(strides)), self.offset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(length == 1 or stride == dense for length, stride, dense in axes)

    @property
    def reach(self) -> tuple[int, int]:
        """The first and last element of the base that the view can touch."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return (
            self.offset + sum(span for span in spans if span < 0),
            self.offset + sum(span for span in spans if span > 0),
        )

    def positions(self) -> Array:
        axes = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.broadcast_to(self.offset + sum(i * stride for i, stride in axes), self.shape)
