"""The stages of a transform, as trees.

The factors form a binary heap: the whole polynomial is node 1, and the halves of node k are 2k and
2k + 1. A stage pairs each element in the first half of a node with its like in the second.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tercet.expr.tree import Expr
from tercet.lattice.residues import Factor, Lazy, System


class Butterflies(NamedTuple):
    system: System
    is_inverse: bool

    @property
    def resting(self) -> float:
        """The bound of the values that one pass leaves for the next."""
        return self.system.resting[self.is_inverse]

    def one(self, x: Lazy, y: Lazy, w: Factor, *, is_shared: bool = True) -> tuple[Lazy, Lazy]:
        """Cooley and Tukey's butterfly, or Gentleman and Sande's, which undoes it but doubles."""
        system = self.system
        scale = system.scale if is_shared else system.scale_once
        if self.is_inverse:
            return system.add(x, y), scale(system.subtract(x, y), w)
        y = scale(y, w)
        return system.add(x, y), system.subtract(x, y)

    def stages(
        self,
        values: Sequence[Lazy],
        factor: Callable[[int, int], Factor],
        one_nth: Factor | None = None,
    ) -> list[Lazy]:
        """All the stages among 2^k values that are evenly spaced over one node.

        `factor(depth, k)` belongs to the node's descendant k at that depth. The root of an inverse
        transform also gets `one_nth`: its own factor includes that, but its sums lack it.
        """
        values, depths = list(values), range(len(values).bit_length() - 1)
        if not self.is_inverse:  # Every result is this value plus products, which are small.
            values[0] = self.system.within(values[0], 2)
        for depth in reversed(depths) if self.is_inverse else depths:
            half = len(values) >> depth + 1
            for k in (k for k in range(len(values)) if not k & half):
                w = factor(depth, k // (2 * half))
                values[k], values[k + half] = self.one(values[k], values[k + half], w)
        if one_nth is not None:
            values[:half] = [self.system.scale(x, one_nth) for x in values[:half]]
        return values

    def stored(self, values: Sequence[Lazy], is_last: bool) -> list[Expr]:
        """What a pass writes: reduced words if it is the last."""
        if is_last:
            return [self.system.leave(x) for x in values]
        return [self.system.within(x, self.resting).tree for x in values]
