"""One tree over strided views of clear arrays."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.expr import reference
from tercet.expr.loop import Operand, Sink, linearise
from tercet.expr.strided import Layout, walk
from tercet.expr.tree import Expr
from tercet.ir.types import Array, Shape
from tercet.ir.views import View
from tercet.kernels.base import Extent, Kernel
from tercet.native.processor import Processor
from tercet.native.threads import Native


@dataclass(frozen=True)
class Mapped(Kernel):
    """Slot k of the tree is `views[k]` of operand k. The last operand takes the dense result."""

    tree: Expr
    shape: Shape
    views: tuple[View, ...] = field(repr=False)
    dtypes: tuple[np.dtype[Any], ...] = field(repr=False)

    overreach = 0

    @functools.cached_property
    def extents(self) -> Sequence[Extent]:
        read = [Extent(view.reach[1] + 1, size) for view, size in self._operands[:-1]]
        return [*read, Extent(math.prod(self.shape), self.tree.dtype.itemsize, True)]

    @property
    def _operands(self) -> list[tuple[View, int]]:
        sizes = (dtype.itemsize for dtype in (*self.dtypes, self.tree.dtype))
        return list(zip((*self.views, View.of(self.shape)), sizes, strict=True))

    def reference(self, operands: Sequence[Array]) -> None:
        dense = [
            data.reshape(-1, size)[view.positions()].reshape(-1)
            for data, (view, size) in zip(operands[:-1], self._operands, strict=False)
        ]
        slots = [Operand("dense", size) for _, size in self._operands]
        code, arguments = linearise(slots, [Sink("store", len(dense), (self.tree,))])
        reference.run(code, arguments, math.prod(self.shape), [*dense, operands[-1]])

    def tuned(self, processor: Processor) -> Native:
        layouts = [
            Layout(size, tuple(step * size for step in view.strides), view.offset * size)
            for view, size in self._operands
        ]
        return walk(processor, [self.tree], self.shape, layouts)
