"""A party's fused element-wise work as a kernel: one compiled loop, or one op after another."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tercet.expr import stepwise
from tercet.expr.items import Blank, Recipe
from tercet.expr.loop import blocks_used
from tercet.ir.types import Array
from tercet.kernels.base import Extent, Kernel, PythonKernel
from tercet.kernels.loops import Loop, extents_of
from tercet.native.processor import Processor
from tercet.native.routine import LANES
from tercet.native.threads import Native


@dataclass(frozen=True)
class Elementwise(Kernel):
    recipe: Recipe
    numbers: tuple[int, ...]
    count: int

    @property
    def extents(self) -> Sequence[Extent]:
        return _extents(self.recipe, self.count)

    @property
    def overreach(self) -> int:
        return 16 * (-self.count % LANES)

    @property
    def counters(self) -> list[tuple[int, int, int, bool]]:
        """For each stream and digest: its counter's slot, the blocks after it, and its kind."""
        return [
            (slot, start := self.numbers[k], start + blocks_used(self.count, is_digest), is_digest)
            for slot, k, is_digest in self.recipe.counters
        ]

    @property
    def loop(self) -> Loop:
        code, template = self.recipe.code
        arguments = (self.numbers[x.position] if isinstance(x, Blank) else x for x in template)
        return Loop(code, tuple(arguments), self.count)

    def reference(self, operands: Sequence[Array]) -> None:
        self.loop.reference(operands)

    def tuned(self, processor: Processor, *, by_steps: bool = False) -> Native | PythonKernel:
        if not by_steps or processor.aes == "openssl":
            return self.loop.tuned(processor)
        address, table = stepwise.plan(processor, self.recipe)
        cost = self.count * (0.2 * len(self.recipe.items) + 0.4 * len(self.recipe.counters))
        scalars = (table.ctypes.data, self.count, *self.numbers)
        return Native(address, scalars, -(-self.count // LANES), cost, True, (table,))


@functools.lru_cache(maxsize=4096)
def _extents(recipe: Recipe, count: int) -> Sequence[Extent]:
    return extents_of(recipe.operands, {*recipe.stores, *recipe.folds}, count)
